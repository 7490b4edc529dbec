"""Each kind of node in the operations of a ``Writer``, once for both languages."""

from . import elementwise, layout, products, reductions  # noqa: F401  (each adds to the table)
from .table import KINDS, check_kinds, write_graph

__all__ = ["KINDS", "check_kinds", "write_graph"]
