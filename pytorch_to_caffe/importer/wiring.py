"""Finds the net that computes predictions: no data, no labels and no losses."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from caffe_proto import Block, FormatError

from .entries import Entry
from .sources import as_constants, filled, is_source

_MEASURES = ("Loss", "Accuracy", "DetectionEvaluate", "HDF5Output")


class Wiring(NamedTuple):
    inputs: dict[str, Entry]
    """Each input blob, with the layer that gave it."""
    layers: list[Entry]
    outputs: list[str]


def wiring_of(every: list[Entry], state: Block, weighted: Collection[str]) -> Wiring:
    """Pick the layers of the phase TEST that the outputs need. ``weighted`` have stored weights."""
    entries = [entry for entry in every if entry.is_included(state)]
    if any(is_source(e) and e.tops and e.type != "DummyData" for e in entries):
        entries = [c for e in entries for c in (as_constants(e) if e.type == "DummyData" else [e])]
    written = {top for entry in entries for top in entry.tops}
    # A file may have its data layer only for training, or only in some stage.
    spare = [e for e in every if is_source(e) and not written.intersection(e.tops)]
    sources = [*filter(is_source, entries), *spare]
    inputs: dict[str, Entry] = {}
    for source in sources:
        inputs |= {top: source for top in source.tops if top not in inputs}
    layers = list(_with_written_kernels([e for e in entries if not is_source(e)], weighted))
    _note_aliases(layers, inputs)
    outputs = _outputs(layers, weighted)
    needed, kept = set(outputs), list[Entry]()
    for layer in reversed(layers):
        if not _is_measure(layer) and needed.intersection(layer.tops + layer.aliases):
            needed.update(layer.bottoms, layer.aliases)
            kept.insert(0, layer)
    if not any(map(_is_measure, layers)):  # then no declared input is a label
        needed.update(top for e in entries if e.type == "Input" for top in e.tops)
    if not outputs:
        raise FormatError("no layer gives an output in the phase TEST")
    return Wiring({name: e for name, e in inputs.items() if name in needed}, kept, outputs)


def _is_measure(entry: Entry) -> bool:
    is_own_loss = entry.type == "Python" and "loss_weight" in entry.fields
    return is_own_loss or entry.type.endswith(_MEASURES)


def _outputs(layers: list[Entry], weighted: Collection[str]) -> list[str]:
    """List the blobs that nothing reads, and the predictions that losses read."""
    unread: dict[str, None] = {}
    predictions: list[str] = []
    learnt: set[str] = set()
    for layer in layers:
        for name in layer.bottoms:
            unread.pop(name, None)
        if _is_measure(layer):
            predictions += [name for name in layer.bottoms if name in learnt] or layer.bottoms[:1]
            continue
        unread |= dict.fromkeys(layer.tops)
        has_weights = layer.name in weighted or any(layer.shared_names)
        if has_weights or (learnt.intersection(layer.bottoms) and layer.type != "PriorBox"):
            learnt.update(layer.tops)
    order = dict.fromkeys(top for layer in layers for top in layer.tops)
    return [name for name in order if name in unread or name in predictions]


def _note_aliases(layers: list[Entry], inputs: Collection[str]) -> None:
    """Check the wiring, and note where a layer in place also changes other blobs.

    In Caffe the top of a layer that only reshapes is the memory of its bottom.
    """
    memory = {name: name for name in inputs}
    for layer in layers:
        if missing := [name for name in layer.bottoms if name not in memory]:
            raise FormatError(f"{layer.name!r} reads {missing[0]!r}, which nothing writes")
        is_whole = layer.type in ("Concat", "Slice") and len(layer.bottoms) == len(layer.tops)
        shares = bool(layer.bottoms) and (is_whole or layer.type in ("Split", "Flatten", "Reshape"))
        if layer.tops and layer.tops[:1] == layer.bottoms[:1] and not shares:
            top = layer.tops[0]
            layer.aliases = [b for b, owner in memory.items() if owner == memory[top] and b != top]
        for top in layer.tops:
            memory.setdefault(top, memory[layer.bottoms[0]] if shares else top)


def _with_written_kernels(layers: list[Entry], weighted: Collection[str]) -> Iterator[Entry]:
    """Make a bottom of the kernels that a Convolution shares with an empty Parameter layer.

    That layer's top is its weights, so the layers that overwrite it write the kernels.
    """
    overwritten = {e.tops[0] for e in layers if e.tops and e.tops[:1] == e.bottoms[:1]}
    slots: dict[str, str] = {}
    for layer in layers:
        shared = next(iter(layer.shared_names), "")
        is_empty = layer.type == "Parameter" and layer.name not in weighted
        if is_empty and shared and overwritten.intersection(layer.tops):
            slots[shared] = layer.tops[0]
            shape = layer.fields.block("parameter_param").block("shape").every("dim", int)
            yield filled(layer.tops[0], tuple(shape), 0.0)
        elif layer.type == "Convolution" and shared in slots:
            fields = Block(layer.fields | {"param": []})
            bottoms = [*layer.bottoms, slots[shared]]
            yield replace(layer, type="_WrittenConvolution", bottoms=bottoms, fields=fields)
        else:
            yield layer
