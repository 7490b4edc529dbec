"""Turns what lowering left open into layers of the target."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

from ..convert.builder import builder
from ..convert.primitives.arithmetic import duplicate
from ..convert.primitives.layout import transposition
from ..convert.primitives.padding import zero_padding
from ..convert.value import Value
from ..diagnostics import THE_OUTPUT, Blocker, Unsupported
from ..ir.graph import Blob, Graph, Layer

Spelling = Callable[[Value], Value]

_SPELLINGS: dict[str, Callable[..., Value]] = {"Transpose": transposition, "Pad": zero_padding}


def spell_out(graph: Graph) -> list[Blocker]:
    """Replace the Transpose and Pad layers that no other pass took up."""
    open_layers = (layer for layer in graph.layers if layer.type in _SPELLINGS and not layer.block)
    return respell(graph, {layer: functools.partial(_spelled, layer) for layer in open_layers})


def _spelled(layer: Layer, x: Value) -> Value:
    params = dict(layer.params)
    x = replace(x, infinite=params.pop("infinite", False))
    return _SPELLINGS[layer.type](x, *params.values())


def respell(graph: Graph, spellings: Mapping[Layer, Spelling]) -> list[Blocker]:
    """Replace each of these layers with those that its function makes from its one bottom."""
    blockers = []
    renamed: dict[Blob, Blob] = {}
    layers = builder().layers = []
    for layer in graph.layers:
        layer.bottoms = [renamed.get(blob, blob) for blob in layer.bottoms]
        if layer not in spellings:
            layers.append(layer)
            continue
        try:
            renamed[layer.tops[0]] = _new_top(layer, spellings[layer])
        except Unsupported as error:
            blockers.append(error.at(layer.origin))
    graph.layers = layers
    graph.outputs = [renamed.get(blob, blob) for blob in graph.outputs]
    return blockers


def _new_top(layer: Layer, spell: Spelling) -> Blob:
    builder().start(layer.origin)
    builder().forget()
    source = layer.bottoms[0]
    blob = builder().blob(spell(Value(source.shape, blob=source)))
    if blob is not source:
        blob.symbol = layer.tops[0].symbol
        builder().layers[-1].absorbed += layer.absorbed
    return blob


def isolate_outputs(graph: Graph) -> None:
    """Caffe returns only blobs that nothing reads, and some runtimes only one a layer."""
    readers, writers = graph.readers(), graph.writers()
    builder().layers = graph.layers
    for position, blob in enumerate(graph.outputs):
        writer = writers.get(blob)
        if (
            not writer
            or not writer.bottoms
            or writer.tops[1:]
            or readers[blob]
            or graph.outputs.count(blob) > 1
        ):
            builder().start(THE_OUTPUT)
            copy = builder().blob(duplicate(Value(blob.shape, blob=blob)))
            graph.outputs[position], copy.symbol = copy, blob.symbol
            readers[blob].append(builder().layers[-1])


def spell_reshapes(graph: Graph, any_batch: bool) -> None:
    """A net with a fixed batch spells every size out, so that Caffe refuses another batch."""
    for layer in graph.layers:
        if layer.type == "Reshape" and not layer.block:
            before, after = layer.bottoms[0].shape, layer.tops[0].shape
            same_batch = before[:1] == after[:1]
            if same_batch and len(after) == 2 and len(before) >= 2:
                layer.type = "Flatten"
            elif any_batch and after:
                layer.params = {"shape": {"dim": [0 if same_batch else -1, *after[1:]]}}
            else:
                layer.params = {"shape": {"dim": list(after)}}
