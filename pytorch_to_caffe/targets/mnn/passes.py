"""Passes that keep a net clear of what MNN's converter simplifies wrongly."""

from __future__ import annotations

from ...ir import Graph, Node, ops
from ...passes.legalize import rewrite
from ..plain_forms import product_as_convolution


def keep_rows_apart(graph: Graph) -> None:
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
    rewrite(graph, filter(follows_reshape, products), product_as_convolution)
