"""Passes that keep a net clear of what the toolkit's optimiser gets wrong."""

from __future__ import annotations

from dataclasses import replace

from ...ir import Editor, Graph, Op, ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.value import Value
from ...passes.legalize import rewrite


def avoid_root_of_square(graph: Graph) -> None:
    """Write an absolute value. The toolkit gets a norm over one element wrong."""
    editor = Editor(graph)
    for node in editor:
        writer = editor.writer(node)
        match writer and writer.op, node.op:
            case ops.Power(exponent=2), ops.Power(exponent=0.5):
                editor.absorb_writer(node, ops.LeakyReLU(-1.0))


def pad_first(graph: Graph) -> None:
    """Pad before a convolution if some of its windows hold only padding. Those can abort it."""

    def is_wide(op: Op) -> bool:
        if not isinstance(op, ops.Convolution):
            return False
        sizes = zip(op.window.pad, op.window.dilation, op.kernel, strict=True)
        return any(pad > dilation * (kernel - 1) for pad, dilation, kernel in sizes)

    def padded(op: ops.Convolution, x: Value) -> Value:
        margins = [(pad, pad) for pad in (0, 0, *op.window.pad)]
        return apply(replace(op, window=op.window.unpadded()), p.pad(x, margins))

    rewrite(graph, (node for node in graph.nodes if is_wide(node.op)), padded)
