"""Each kind of node in the operations of a ``Writer``, once for both languages."""

from . import elementwise, layout, products, reductions
from .table import KINDS, check_kinds, write_graph
