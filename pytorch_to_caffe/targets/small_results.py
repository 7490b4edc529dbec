"""Other forms of the activations whose small results a runtime rounds away.

Such a layer is precise in absolute terms, which is enough in most places. These forms take more
layers, so a target uses them only where a small result counts, as before a logarithm.
"""

from __future__ import annotations

from collections.abc import Collection

from ..ir import Blob, Graph, Op, ops
from ..ir import primitives as p
from ..ir.value import Value
from ..passes.legalize import keep, rewrite
from ..passes.optimize.regrouping import delicate_blobs

_TANH_SERIES_BELOW = 0.05


def _sigmoid(op: Op, x: Value) -> Value:
    return (p.exp(-x) + 1) ** -1


def _tanh(op: Op, x: Value) -> Value:
    square = x * x
    series = x * p.polynomial(square, [1, -1 / 3, 2 / 15])
    return p.select(p.greater(square, _TANH_SERIES_BELOW**2), keep(op, x), series)


_FORMS = {ops.Sigmoid: _sigmoid, ops.TanH: _tanh}


def keep_small_results(graph: Graph, *op_types: type[Op], also: Collection[Blob] = ()) -> None:
    """Rewrite the activations of these types that write a delicate blob, or one in ``also``."""
    blobs = delicate_blobs(graph).union(also)
    nodes = [n for n in graph.nodes if type(n.op) in op_types and n.output in blobs]
    rewrite(graph, nodes, lambda op, x: _FORMS[type(op)](op, x))
