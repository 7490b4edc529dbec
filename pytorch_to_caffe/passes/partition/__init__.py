"""Splits a graph between a chip and its host, and knows no vendor."""

from .probe import Prober
from .ranges import MIXED, mixing_nodes
from .splitter import Part, Split
from .steps import split
