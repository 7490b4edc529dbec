"""Layers that do nothing, and blobs that nothing reads."""

from __future__ import annotations

from ..diagnostics import THE_INPUT, Origin
from ..ir.graph import Graph, Layer
from .editor import Editor


def drop_dead_layers(graph: Graph) -> None:
    needed, live = set(graph.outputs), []
    owners: set[Layer | None] = set()
    writers = graph.writers()
    for layer in reversed(graph.layers):
        # A Silence that is here already ends an in-place write to another layer's weights.
        writes_weights = not layer.tops and writers[writers[layer.bottoms[0]].bottoms[0]] in owners
        if writes_weights or not needed.isdisjoint(layer.tops):
            needed.update(layer.bottoms)
            owners.add(layer.lender)
            live.append(layer)
    graph.layers = live[::-1]


def drop_identities(graph: Graph) -> None:
    editor = Editor(graph)
    for layer in editor:
        if _is_identity(layer):
            editor.bypass(layer)


def _is_identity(layer: Layer) -> bool:
    params = layer.params
    match layer.type:
        case "Dropout":
            return True
        case "Power":
            return params.get("power", 1) == params.get("scale", 1) == 1 and not params.get("shift")
        case "Pooling":
            single = params.get("kernel_size", layer.bottoms[0].shape[2:]) == (1, 1)
            return single and layer.bottoms[0].shape == layer.tops[0].shape and _unstrided(layer)
    return False


def _unstrided(layer: Layer) -> bool:
    return set(layer.params.get("stride", (1,))) == {1}


def silence_unread_blobs(graph: Graph) -> None:
    """Caffe takes every unread blob for an output. One Silence a call reads the others."""
    read = {*graph.outputs, *(blob for layer in graph.layers for blob in layer.bottoms)}
    last = {layer.origin: layer for layer in graph.layers}
    silences: dict[Origin, Layer] = {}
    unused = [blob for blob in graph.inputs if blob not in read]
    layers = [Layer("Silence", unused, [], THE_INPUT)] if unused else []
    for layer in graph.layers:
        layers.append(layer)
        if unread := [blob for blob in layer.tops if blob not in read]:
            silence = silences.setdefault(layer.origin, Layer("Silence", [], [], layer.origin))
            silence.bottoms += unread
        if last[layer.origin] is layer and layer.origin in silences:
            layers.append(silences[layer.origin])
    graph.layers = layers
