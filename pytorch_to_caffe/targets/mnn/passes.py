"""Passes that keep a net clear of what MNN's converter simplifies wrongly."""

from __future__ import annotations

from ...convert import primitives as p
from ...convert.value import Value
from ...ir import Graph, Node, ops
from ...ir.weight import optional_tensor
from ...legalize import Legalizer, Lowering


def keep_rows_apart(lowering: Lowering, graph: Graph) -> None:
    """Use a Convolution for an InnerProduct that follows a Reshape of the first axis.

    MNN removes any Reshape before an InnerProduct, as if it only flattened.
    """
    writers = graph.writers()

    def follows_reshape(node: Node) -> bool:
        rows = node.inputs[0].shape[:1]
        while (writer := writers.get(node.inputs[0])) and isinstance(writer.op, ops.Reshape):
            if writer.inputs[0].shape[:1] != rows:
                return True
            node = writer
        return False

    products = (node for node in graph.nodes if isinstance(node.op, ops.InnerProduct))
    if found := list(filter(follows_reshape, products)):
        Legalizer(graph, lowering).replace(dict.fromkeys(found, _as_convolution))


def _as_convolution(op: ops.InnerProduct, x: Value) -> Value:
    points, kernel = p.reshape(x, (x.shape[0], -1, 1, 1)), op.weight.tensor[:, :, None, None]
    return p.reshape(p.convolve(points, kernel, optional_tensor(op.bias)), op.infer(x.shape))
