"""Finds out whether a graph would treat each sample of a larger batch on its own."""

from __future__ import annotations

from ..diagnostics import THE_INPUT, THE_OUTPUT, Origin
from .graph import Graph
from .node import Blob, Node


def what_fixes_batch(graph: Graph) -> Origin | None:
    """Find the first call after which axis 0 no longer holds the samples, one after the other."""
    sizes = {blob.shape[:1] for blob in graph.inputs}
    if len(sizes) > 1 or () in sizes:
        return THE_INPUT
    batch, batched = graph.inputs[0].shape[0], set(graph.inputs)
    for node in graph.nodes:
        if not batched.isdisjoint(node.inputs):
            if not _keeps_samples_apart(node, batch, batched):
                return node.origin
            batched.update(node.outputs)
    whole = all(blob in batched and blob.shape[:1] == (batch,) for blob in graph.outputs)
    return None if whole else THE_OUTPUT


def _keeps_samples_apart(node: Node, batch: int, batched: set[Blob]) -> bool:
    shape = node.outputs[0].shape
    if not shape or shape[0] % batch:
        return False
    if node.op.broadcasts:
        firsts = ((blob.shape[0] if len(blob.shape) == len(shape) else 0) for blob in node.inputs)
        pairs = zip(node.inputs, firsts, strict=True)
        return all(size == shape[0] if blob in batched else size <= 1 for blob, size in pairs)
    return batched.issuperset(node.inputs) and node.op.keeps_samples_apart(*node.input_shapes)
