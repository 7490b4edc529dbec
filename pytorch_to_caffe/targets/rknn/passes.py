"""Passes that keep a net clear of what the toolkit's optimiser gets wrong."""

from __future__ import annotations

from ...ir import Editor, Graph, ops


def avoid_root_of_square(graph: Graph) -> None:
    """Write an absolute value. The toolkit gets a norm over one element wrong."""
    editor = Editor(graph)
    for node in editor:
        writer = editor.writer(node)
        match writer and writer.op, node.op:
            case ops.Power(exponent=2), ops.Power(exponent=0.5):
                editor.absorb_writer(node, ops.LeakyReLU(-1.0))


def shield_unchanged_parts(graph: Graph) -> None:
    """Put two leaky ReLUs, which cancel, between an uneven Slice and a Concat.

    The toolkit fails on such a Concat if another of its parts was scaled or shifted.
    """
    writers, editor = graph.writers(), Editor(graph)
    for node in graph.nodes:
        made = [writers[blob].op if blob in writers else None for blob in node.inputs]
        if isinstance(node.op, ops.Concat) and any(
            isinstance(op, (ops.Affine, ops.Scale)) for op in made
        ):
            for position, op in enumerate(made):
                if isinstance(op, ops.Slice) and len(set(op.sizes)) > 1:
                    editor.insert(ops.LeakyReLU(0.5), node, position)
                    editor.insert(ops.LeakyReLU(2.0), node, position)
    editor.commit()
