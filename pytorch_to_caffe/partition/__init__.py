"""Splits a graph between a chip and its host, and knows no vendor."""

from .plan import HostStep, NetStep, Plan, Port, Step
from .probe import Probe
from .splitter import Part, Split
from .steps import split

__all__ = ["HostStep", "NetStep", "Part", "Plan", "Port", "Probe", "Split", "Step", "split"]
