"""Finds out whether a net would treat each sample of a larger batch on its own."""

from __future__ import annotations

from ..diagnostics import THE_INPUT, THE_OUTPUT, Origin
from ..ir.graph import Blob, Graph, Layer


def what_fixes_batch(graph: Graph) -> Origin | None:
    """The first call after which axis 0 no longer holds the samples, one after the other."""
    sizes = {blob.shape[:1] for blob in graph.inputs}
    if len(sizes) > 1 or () in sizes:
        return THE_INPUT
    batch, batched = graph.inputs[0].shape[0], set(graph.inputs)
    for layer in graph.layers:
        if layer.tops and not batched.isdisjoint(layer.bottoms):
            if not _keeps_samples_apart(layer, batch, batched):
                return layer.origin
            batched.update(layer.tops)
    whole = all(blob in batched and blob.shape[0] == batch for blob in graph.outputs)
    return None if whole else THE_OUTPUT


def _keeps_samples_apart(layer: Layer, batch: int, batched: set[Blob]) -> bool:
    params, shape = layer.params, layer.tops[0].shape
    if not shape or shape[0] % batch or layer.block:
        return False
    if layer.type == "NaryEltwise":  # it broadcasts
        return all(b.shape[0] == (shape[0] if b in batched else 1) for b in layer.bottoms)
    if not batched.issuperset(layer.bottoms) or layer.type in ("BatchReindex", "LSTM"):
        return False
    if layer.type in ("Scale", "Bias") and not layer.weights:
        return params["axis"] == 0 and layer.bottoms[1].shape != ()
    return (
        params.get("axis") != 0
        and params.get("order", (0,))[0] == 0
        and params.get("use_global_stats", True)
    )
