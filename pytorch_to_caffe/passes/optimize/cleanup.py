"""Nodes that do nothing."""

from __future__ import annotations

from ...ir import Editor, Graph, Op, ops


def drop_identities(graph: Graph) -> None:
    """Remove each node that gives its input unchanged."""
    editor = Editor(graph)
    for node in editor:
        if _is_identity(node.op):
            editor.bypass(node)


def _is_identity(op: Op) -> bool:
    match op:
        case ops.Dropout() | ops.Affine(scale=1, shift=0):
            return True
        case ops.Pooling(kernel=(1, 1), stride=(1, 1), pad=(0, 0)):
            return True
    return False
