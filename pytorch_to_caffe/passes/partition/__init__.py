"""Splits a graph between a chip and its host, and knows no vendor."""

from .probe import Prober
from .splitter import Part, Split
from .steps import split
