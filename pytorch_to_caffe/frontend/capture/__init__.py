"""Stage 1: run the model once, and record what ran, on what, in which module and source line."""

from .program import Program, unwrapped
from .trace import READ_VIEW, WRITE_VIEW, Constant, Layout, Node, Symbol, Trace
from .wrappers import Rp
