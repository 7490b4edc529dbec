"""Gives fully connected layers back their own type, where no feature map follows them."""

from __future__ import annotations

from ...ir import Blob, Editor, Graph, Node, Weight, ops
from ...ir.op import Elementwise
from ...passes.optimize.layout import drop_flattening
from .op_types import Dense


def as_inner_products(graph: Graph) -> None:
    """Turn each ``Dense`` into an InnerProduct if only vectors follow it, else a Convolution."""
    readers, outputs = graph.readers(), set(graph.outputs)
    in_tail: set[Node] = set()
    for node in reversed(graph.nodes):
        if _flattens(node) or (
            _works_on_vectors(node)
            and node.output not in outputs
            and in_tail.issuperset(readers[node.output])
        ):
            in_tail.add(node)
    vectors: set[Blob] = set()
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Dense) and node in in_tail:
            node.op = ops.InnerProduct(Weight(op.weight.tensor.flatten(1)), op.bias)
        elif isinstance(op, Dense):
            node.op = ops.Convolution(op.weight, op.bias, op.window)
        if node in in_tail and (isinstance(op, Dense) or node.inputs[0] in vectors):
            node.output.shape = node.output.shape[:2]
            vectors.add(node.output)
    editor = Editor(graph)
    for node in editor:
        if _flattens(node) and node.inputs[0] in vectors and editor.private_writer(node):
            editor.bypass(node)
    drop_flattening(graph)


def _flattens(node: Node) -> bool:
    return isinstance(node.op, ops.Reshape) and len(node.output.shape) == 2


def _works_on_vectors(node: Node) -> bool:
    op = node.op
    per_channel = isinstance(op, (ops.Scale, ops.Bias, ops.Softmax)) and op.axis == 1
    is_dense = isinstance(op, Dense) and op.covers(node.inputs[0].shape)
    fits = per_channel or is_dense or isinstance(op, Elementwise)
    return fits and node.output.shape[2:] == (1, 1)
