"""Holds a finished graph to a target's layer types and limits."""

from __future__ import annotations

from collections.abc import Iterator

from ..diagnostics import THE_INPUT, THE_OUTPUT, USUAL_REMEDIES, Blocker, Code, Origin, StopAt
from ..ir import Blob, Graph, Node, ops
from .target import Target

_NO_SILENCE = "it has no Silence layer, for a blob that nothing reads"


def check(graph: Graph, target: Target) -> Iterator[Blocker]:
    """Give one blocker for each call that made a node which the target cannot take."""
    for blob in graph.inputs:
        if len(blob.shape) not in target.input_ranks:
            ranks = " or ".join(map(str, target.input_ranks))
            reason = f"{target.name} takes inputs of rank {ranks}, and this is {blob.shape}"
            remedy = "take an (N, C, H, W) input and reshape it in forward"
            yield Blocker(THE_INPUT, reason, remedy, Code.TARGET_LIMIT)
    found: dict[Origin, tuple[Node, dict[str, None]]] = {}
    for node in graph.nodes:
        for problem in node_problems(node, target):
            found.setdefault(node.origin, (node, {}))[1][problem] = None
    if "Silence" not in target.layer_types:
        for node in _with_unread_outputs(graph):
            found.setdefault(node.origin, (node, {}))[1][_NO_SILENCE] = None
        if not _read_blobs(graph).issuperset(graph.inputs):
            reason = f"{target.name} cannot take it: {_NO_SILENCE}"
            yield Blocker(THE_INPUT, reason, "leave out the unused input", Code.TARGET_LIMIT)
    stops = _stops(graph) if found else {}
    for origin, (node, problems) in found.items():
        reason = f"{target.name} cannot take it: {'; '.join(problems)}"
        stop = StopAt((place.origins[-1].module,) if (place := stops[node]) else ())
        remedies = [stop if isinstance(usual, StopAt) else usual for usual in USUAL_REMEDIES]
        yield Blocker(origin, reason, remedies, Code.TARGET_LIMIT)
    if target.max_outputs and len(graph.outputs) > target.max_outputs:
        reason = f"{target.name} allows {target.max_outputs} outputs, not {len(graph.outputs)}"
        remedy = "return fewer tensors, or join some with torch.cat"
        yield Blocker(THE_OUTPUT, reason, remedy, Code.TARGET_LIMIT)


def node_problems(node: Node, target: Target) -> Iterator[str]:
    """Say why a target cannot take one node."""
    if isinstance(node.op, ops.Opaque):  # listed already, or the user's own
        return
    if node.op.layer in target.layer_types:
        yield from target.problems(node)
    else:
        yield f"it has no {node.op.type} layer"


def _read_blobs(graph: Graph) -> set[Blob]:
    return {*graph.outputs, *(blob for node in graph.nodes for blob in node.inputs)}


def _with_unread_outputs(graph: Graph) -> list[Node]:
    read = _read_blobs(graph)
    known = (node for node in graph.nodes if not isinstance(node.op, ops.Refused))
    return [node for node in known if not read.issuperset(node.outputs)]


def _stops(graph: Graph) -> dict[Node, Node | None]:
    """Find, for each node, the nearest before it that another leaf module made."""
    writers = graph.writers()
    stops: dict[Node, Node | None] = {}
    for node in graph.nodes:
        earlier = next((writers[blob] for blob in node.inputs if blob in writers), None)
        while earlier and (
            earlier.origin.module == node.origin.module or not earlier.origin.in_leaf
        ):
            earlier = stops[earlier]
        stops[node] = earlier
    return stops
