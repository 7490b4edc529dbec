"""Holds a finished graph to a target's layer types and limits."""

from __future__ import annotations

from collections.abc import Iterator

from ..diagnostics import THE_INPUT, THE_OUTPUT, USUAL_REMEDIES, Blocker, Origin, Remedy, StopAt
from ..ir.graph import REFUSED, Graph, Layer
from .target import Target


def check(graph: Graph, target: Target) -> Iterator[Blocker]:
    """One blocker for each call that made a layer which the target cannot take."""
    for blob in graph.inputs:
        if len(blob.shape) not in target.input_ranks:
            ranks = " or ".join(map(str, target.input_ranks))
            reason = f"{target.name} takes inputs of rank {ranks}, and this is {blob.shape}"
            yield Blocker(THE_INPUT, reason, "take an (N, C, H, W) input and reshape it in forward")
    found: dict[Origin, tuple[Layer, dict[str, None]]] = {}
    for layer in graph.layers:
        for problem in _problems(layer, target):
            found.setdefault(layer.origin, (layer, {}))[1][problem] = None
    stops = _stops(graph) if found else {}
    for origin, (layer, problems) in found.items():
        reason = f"{target.name} cannot take it: {'; '.join(problems)}"
        yield Blocker(origin, reason, _remedy(stops[layer]))
    if target.max_outputs and len(graph.outputs) > target.max_outputs:
        reason = f"{target.name} allows {target.max_outputs} outputs, not {len(graph.outputs)}"
        yield Blocker(THE_OUTPUT, reason, "return fewer tensors, or join some with torch.cat")


def _problems(layer: Layer, target: Target) -> Iterator[str]:
    if layer.type == REFUSED or layer.block:  # listed already, or the user's own
        return
    if layer.type in target.layer_types:
        yield from target.problems(layer)
    else:
        yield f"it has no {layer.type} layer"


def _stops(graph: Graph) -> dict[Layer, Layer | None]:
    """For each layer, the nearest before it that another leaf module made."""
    writers = graph.writers()
    stops: dict[Layer, Layer | None] = {}
    for layer in graph.layers:
        earlier = next((writers[blob] for blob in layer.bottoms if blob in writers), None)
        while earlier and (
            earlier.origin.module == layer.origin.module or not earlier.origin.in_leaf
        ):
            earlier = stops[earlier]
        stops[layer] = earlier
    return stops


def _remedy(stop: Layer | None) -> list[Remedy]:
    return [StopAt((stop.origins[-1].module,) if stop else ()), *USUAL_REMEDIES[1:]]
