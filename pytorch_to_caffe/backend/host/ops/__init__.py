"""Each op type in the operations of a ``Writer``, once for both languages."""

from . import elementwise, layout, products, reductions
from .table import WRITERS, check_op_types, write_graph, writer_of
