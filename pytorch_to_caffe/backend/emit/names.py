"""Names for layers and blobs, and the map from modules to layers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...diagnostics import ExportError, Message, Origin, Setting
from ...ir import Blob, Graph
from .layers import Layer

NameHints = dict[Layer | Blob, str]
Style = Callable[[Graph, Sequence[Layer]], NameHints]
"""Proposes names for the inputs, for each call's main layer, and for whatever else it likes."""


class NameRules(NamedTuple):
    """What a target allows in the names of layers and blobs."""

    max_length: int | None = None
    reserved_suffixes: tuple[str, ...] = ()
    fetches_by_layer: bool = False
    """Outputs are asked for by layer name, so an output's name goes to its layer too."""
    endings: tuple[tuple[str, str], ...] = ()
    """Layers that the user marks for the vendor's tool, each with the ending that does so."""

    def require_marked_layers(self, graphs: Sequence[Graph]) -> None:
        """Refuse a mark for a layer that none of these named graphs has."""
        names = {node.name for graph in graphs for node in graph.nodes}
        for layer, ending in self.endings:
            if _Names(self._replace(reserved_suffixes=())).fresh(layer + ending) not in names:
                raise ExportError(f"There is no layer {layer!r} to mark. The report lists them.")


def calls(layers: Sequence[Layer]) -> dict[Origin, list[Layer]]:
    """Group layers by the call that made them."""
    found = defaultdict(list)
    for layer in layers:
        found[layer.origin].append(layer)
    return found


def main_layer(layers: Sequence[Layer]) -> Layer:
    """Pick the one of a call's layers that does what the call is named for."""
    return max(reversed(layers), key=lambda layer: layer.node.op.naming_rank)


def module_names(graph: Graph, layers: Sequence[Layer]) -> NameHints:
    """Propose ``layer1.0.conv1`` for a module's own work, and ``layer1.0.add`` for a call in it."""
    hints: NameHints = dict.fromkeys(graph.inputs, "data")
    operators = defaultdict(set)
    by_call = calls(layers)
    for origin in by_call:
        operators[origin.module].add(origin.operator)
    for origin, made in by_call.items():
        alone = origin.in_leaf and len(operators[origin.module]) == 1
        path = origin.module if alone else f"{origin.module}.{origin.operator.strip('_')}"
        hints[main_layer(made)] = path.lstrip(".")
    return hints


def assign_names(
    graph: Graph,
    layers: Sequence[Layer],
    style: Style,
    rules: NameRules,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    *,
    keys: Sequence[str | None] = (),
) -> None:
    """Name every layer and blob. No two get one name, except that a top may have its layer's.

    ``keys`` suggests a name for each input and then each output, where the user gave none.
    """
    names, hints = _Names(rules), style(graph, layers)
    for side, blobs, given in [
        ("input", graph.inputs, input_names),
        ("output", graph.outputs, output_names),
    ]:
        if given is not None:
            if len(given) != len(blobs):
                counts = f"has {len(given)} names, and the model has {len(blobs)} {side} tensors"
                setting = Setting(f"{side}_names")
                raise ExportError(Message(setting, f" {counts}. Give one name for each."))
            for blob, name in zip(blobs, given, strict=True):
                blob.name = names.claim(name)
    for blob, key in zip([*graph.inputs, *graph.outputs], keys, strict=False):
        if key and not blob.name:
            blob.name = names.fresh(key)
    for blob in graph.inputs:
        blob.name = blob.name or names.fresh(hints[blob])
    for layer in layers:
        top = layer.tops[0].name if layer.tops else ""
        if top and (rules.fetches_by_layer or top == hints.get(layer)):
            layer.node.name = top
        elif layer in hints:
            layer.node.name = names.fresh(hints[layer])
    for made in calls(layers).values():
        stem = main_layer(made).name
        for layer in made:
            layer.node.name = layer.name or names.fresh(f"{stem}_{layer.type.lower()}")
    for layer in layers:
        for position, blob in enumerate(layer.tops):
            if layer.in_place:
                blob.name = layer.bottoms[0].name
            elif blob in hints:
                blob.name = blob.name or names.fresh(hints[blob])
            else:
                blob.name = blob.name or (names.fresh(layer.name) if position else layer.name)
    endings, marked = dict(rules.endings), _Names(rules._replace(reserved_suffixes=()))
    for layer in layers:
        if layer.name in endings:
            layer.node.name = marked.fresh(layer.name + endings[layer.name])


def name_map(graph: Graph) -> dict[str, str]:
    """Map each module's path to the last layer that it made, or that absorbed its work."""
    origins = ((origin, node) for node in graph.nodes for origin in node.origins)
    return {origin.module: node.name for origin, node in origins if origin.is_call}


class _Names:
    def __init__(self, rules: NameRules) -> None:
        self._rules = rules
        self._taken: set[str] = set()
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))

    def claim(self, name: str) -> str:
        """Take a name that the user chose, as it is, or refuse it."""
        limit = self._rules.max_length
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ExportError(f"{name!r} cannot name a blob. Use printable text.")
        if name in self._taken:
            raise ExportError(f"{name!r} is given to two blobs. Use a different name for each.")
        refused = f"{name!r} cannot name a blob on this target."
        if limit and len(name.encode()) > limit:
            raise ExportError(f"{refused} Use at most {limit} characters.")
        if name.endswith(reserved := self._rules.reserved_suffixes):
            raise ExportError(f"{refused} Use no ending {' or '.join(reserved)}.")
        self._taken.add(name)
        return name

    def fresh(self, hint: str) -> str:
        printable = "".join(c if c.isprintable() and c != " " else "_" for c in hint)
        name = stem = self._fitted(printable)
        while name in self._taken or name.endswith(self._rules.reserved_suffixes):
            name = self._fitted(f"{stem}_{next(self._numbers[stem])}")
        self._taken.add(name)
        return name

    def _fitted(self, name: str) -> str:
        """Shorten a name to the limit. Its end is kept, because that says the most."""
        limit = self._rules.max_length
        if not limit or len(name.encode()) <= limit:
            return name
        return name.encode()[-limit:].decode(errors="ignore").lstrip("._") or "layer"
