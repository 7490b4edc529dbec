"""Takes a fake-quantised model back to its float net, for a chip that rounds in its own way."""

from __future__ import annotations

from ...ir import Editor, Graph, Substitution, ops

DROP_FAKE_QUANTIZATION = "drop_fake_quantization"


def drop_fake_quantization(graph: Graph) -> list[Substitution]:
    """Remove the rounding of activations, and keep the ranges that it had learnt.

    Weights were rounded already, when they were computed as constants.
    """
    dropped = []
    editor = Editor(graph)
    for node in editor:
        if isinstance(op := node.op, ops.FakeQuantize):
            low, high = ((level - op.zero.tensor) * op.scale.tensor for level in (op.low, op.high))
            for blob in (*node.inputs, node.output):
                if blob.symbol is not None:
                    graph.learnt_ranges[blob.symbol] = float(low.min()), float(high.max())
            dropped.append(Substitution(DROP_FAKE_QUANTIZATION, node.origin))
            node.op = ops.Affine(1.0, 0.0)  # it stays only if it is the whole graph
            editor.bypass(node)
    return dropped
