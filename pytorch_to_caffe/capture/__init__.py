"""Stage 1: run the model once, and record what ran, on what, in which module and source line."""

from .ambient import float32_defaults
from .program import Program, unwrapped
from .trace import READ_VIEW, WRITE_VIEW, Constant, Layout, Node, Symbol, Trace
from .wrappers import Rp

__all__ = [
    "READ_VIEW",
    "WRITE_VIEW",
    "Constant",
    "Layout",
    "Node",
    "Program",
    "Rp",
    "Symbol",
    "Trace",
    "float32_defaults",
    "unwrapped",
]
