"""Folds BatchNorm layers away, as a quantizer does first."""

from __future__ import annotations

from ..ir import Editor, Graph, Node, Weight, ops
from .linear import Linear


def fold_norms(net: Graph) -> None:
    """Join each BatchNorm with the Scale behind it, and fold both into the layer before them.

    A Scale with no BatchNorm stays a layer of its own.
    """
    norms = set()
    for node in net.nodes:
        if isinstance(node.op, ops.BatchNorm):
            scale = (node.op.variance.tensor.double() + node.op.eps).rsqrt()
            node.op = ops.Scale(1, Weight(scale), Weight(-node.op.mean.tensor * scale))
            norms.add(node)
    editor, unpaired = Editor(net), set(norms)
    for node in editor:
        writer = editor.private_writer(node)
        if writer and writer in unpaired and node not in norms:
            unpaired.remove(writer)
            _fold(editor, writer, node)
    editor = Editor(net)
    for node in editor:
        writer = editor.private_writer(node)
        if writer and node in norms and isinstance(writer.op, ops.Weighted):
            _fold(editor, writer, node)


def _fold(editor: Editor, writer: Node, node: Node) -> None:
    layer, after = Linear.of(writer), Linear.of(node)
    if layer and after and isinstance(after.op, ops.Scale):
        scale = after.op.scale.tensor
        biases = [layer.bias * scale] if layer.bias is not None else []
        bias = sum(biases, 0 * scale if after.bias is None else after.bias)
        matrix = layer.matrix * scale.reshape(layer.groups, -1, 1)
        editor.merge_into_writer(node, layer.with_values(matrix, bias))
