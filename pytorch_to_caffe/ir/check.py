"""The conditions that hold for a graph before and after every pass."""

from __future__ import annotations

from collections.abc import Sequence

from .node import Blob, Node


class InvalidGraphError(Exception):
    """A graph breaks its own rules. That is a fault of this package, never of a model."""


def check_graph(inputs: Sequence[Blob], nodes: Sequence[Node], outputs: Sequence[Blob]) -> None:
    """Check that each blob is written once, before it is read, in the shape that its op gives."""
    written = set(inputs)
    if len(written) < len(inputs):
        raise InvalidGraphError("One blob is listed as two inputs.")
    for position, node in enumerate(nodes):
        if problem := _problem(node, written):
            raise InvalidGraphError(f"Node {position}, {node.op} from {node.origin}: {problem}.")
        written.update(node.outputs)
    if not written.issuperset(outputs):
        raise InvalidGraphError("Nothing writes one of the outputs.")


def _problem(node: Node, written: set[Blob]) -> str | None:
    if not written.issuperset(node.inputs):
        return "it reads a blob that nothing has written"
    if not written.isdisjoint(node.outputs):
        return "it writes a blob that is written already"
    try:
        inferred = node.op.output_shapes(*node.input_shapes)
    except (ValueError, TypeError, IndexError) as error:
        return str(error)
    declared = [blob.shape for blob in node.outputs]
    return None if declared == inferred else f"it gives {inferred}, and its blobs are {declared}"
