"""Names for layers and blobs, and the map from modules to layers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from ..diagnostics import ExportError, Message, Origin, Setting
from ..ir.graph import Blob, Graph, Layer
from ..targets import Target

Wishes = dict[Layer | Blob, str]
Style = Callable[[Graph], Wishes]
"""Proposes names for the inputs, for each call's main layer, and for whatever else it likes."""

_PLUMBING = {
    *("Reshape", "Flatten", "Slice", "Concat", "Tile", "Im2col", "Permute", "Parameter", "Const")
}
_TELLING = ("Convolution", "InnerProduct", "Deconvolution", "LSTM", "BatchNorm", "Pooling")


def calls(graph: Graph) -> dict[Origin, list[Layer]]:
    found = defaultdict(list)
    for layer in graph.layers:
        found[layer.origin].append(layer)
    return found


def main_layer(layers: Sequence[Layer]) -> Layer:
    """The one of a call's layers that does what the call is named for."""

    def weight(layer: Layer) -> int:
        if layer.type in _TELLING:
            return 3 + _TELLING.index(layer.type)
        return 0 if layer.type == "Silence" else 1 if layer.type in _PLUMBING else 2

    return max(reversed(layers), key=weight)


def module_names(graph: Graph) -> Wishes:
    """``layer1.0.conv1`` for a module's own work, ``layer1.0.add`` for a call inside it."""
    wishes: Wishes = dict.fromkeys(graph.inputs, "data")
    operators = defaultdict(set)
    by_call = calls(graph)
    for origin in by_call:
        operators[origin.module].add(origin.operator)
    for origin, layers in by_call.items():
        alone = origin.in_leaf and len(operators[origin.module]) == 1
        path = origin.module if alone else f"{origin.module}.{origin.operator.strip('_')}"
        wishes[main_layer(layers)] = path.lstrip(".")
    return wishes


def assign_names(
    graph: Graph,
    style: Style,
    target: Target,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
) -> None:
    """Layers and blobs draw on one stock of names, so only a top shares its layer's."""
    names, wishes = _Names(target), style(graph)
    for kind, blobs, given in [
        ("input", graph.inputs, input_names),
        ("output", graph.outputs, output_names),
    ]:
        if given is not None:
            if len(given) != len(blobs):
                raise ExportError(
                    Message(
                        Setting(f"{kind}_names"),
                        f" has {len(given)} names, and the model has {len(blobs)} {kind} "
                        "tensors. Give one name for each.",
                    )
                )
            for blob, name in zip(blobs, given, strict=True):
                blob.name = names.claim(name)
    for blob in graph.inputs:
        blob.name = blob.name or names.fresh(wishes[blob])
    for layer in graph.layers:
        if target.fetches_by_layer and layer.tops and layer.tops[0].name:
            layer.name = layer.tops[0].name
        elif layer in wishes:
            layer.name = names.fresh(wishes[layer])
    for layers in calls(graph).values():
        stem = main_layer(layers).name
        for layer in layers:
            layer.name = layer.name or names.fresh(f"{stem}_{layer.type.lower()}")
    for layer in graph.layers:
        for position, blob in enumerate(layer.tops):
            if layer.in_place:
                blob.name = layer.bottoms[0].name
            elif blob in wishes:
                blob.name = blob.name or names.fresh(wishes[blob])
            else:
                blob.name = blob.name or (names.fresh(layer.name) if position else layer.name)


def name_map(graph: Graph) -> dict[str, str]:
    """Module path to the last layer that it made, or that absorbed its work."""
    return {
        origin.module: layer.name
        for layer in graph.layers
        if layer.type != "Silence"
        for origin in layer.origins
        if origin.is_call
    }


class _Names:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._taken: set[str] = set()
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))

    def claim(self, name: str) -> str:
        """A name that the user chose is kept as it is, or refused."""
        limit = self._target.max_name_length
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ExportError(f"{name!r} cannot name a blob. Use printable text.")
        if name in self._taken:
            raise ExportError(f"{name!r} is given to two blobs. Use a different name for each.")
        if (limit and len(name.encode()) > limit) or name.endswith(self._target.reserved_suffixes):
            raise ExportError(
                f"{name!r} cannot name a blob on {self._target.name}. Use at most {limit} "
                f"characters, and no ending {' or '.join(self._target.reserved_suffixes)}."
            )
        self._taken.add(name)
        return name

    def fresh(self, wish: str) -> str:
        name = stem = self._fitted(
            "".join(c if c.isprintable() and c != " " else "_" for c in wish)
        )
        while name in self._taken or name.endswith(self._target.reserved_suffixes):
            name = self._fitted(f"{stem}_{next(self._numbers[stem])}")
        self._taken.add(name)
        return name

    def _fitted(self, name: str) -> str:
        """The end of a long name says the most."""
        limit = self._target.max_name_length
        if not limit or len(name.encode()) <= limit:
            return name
        return name.encode()[-limit:].decode(errors="ignore").lstrip("._") or "layer"
