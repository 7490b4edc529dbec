"""A net in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"

MAX_FILE_BYTES = 2**31 - 1  # the most that Caffe reads

_ALWAYS_WEIGHTED = {
    *("Convolution", "Deconvolution", "InnerProduct", "BatchNorm"),
    *("PReLU", "Embed", "LSTM", "Parameter", "Const"),
}
_WEIGHTED_WITH_ONE_BOTTOM = {"Scale", "Bias"}


class FormatError(ValueError):
    """A file is not a whole prototxt or caffemodel."""


@dataclass
class Net:
    """A ``NetParameter`` without weights, and the weights by layer name.

    Weights stay outside the message because protobuf is slow to fill and to copy with them.
    Their keys are the names that the layers had at first: see ``weight_keys``.
    """

    message: Any
    weights: dict[str, list[Array]]
    _first: dict[str, tuple[Any, Hashable]] = field(init=False, repr=False, compare=False)
    """Each layer with weights, and the wiring that it had at first."""

    def __post_init__(self) -> None:
        layers = (layer for layer in self.message.layer if layer.name in self.weights)
        self._first = {layer.name: (layer, _wiring(layer)) for layer in layers}

    def weight_keys(self) -> list[str | None]:
        """Give each layer's key in ``weights``, whatever edits the message has had.

        A renamed layer keeps its weights. A copy that took a layer's place is known by its name
        or by its wiring.

        Raises:
            FormatError: If those clues point to different weights.
        """
        layers = list(self.message.layer)
        first = {key: found for key, found in self._first.items() if key in self.weights}
        by_identity = {id(layer): key for key, (layer, _) in first.items()}
        free = self.weights.keys() - {by_identity.get(id(layer)) for layer in layers}
        alike = Counter(wiring for _, wiring in first.values())  # as two in-place Scales are
        by_wiring = {wiring: key for key, (_, wiring) in first.items() if alike[wiring] == 1}
        keys = []
        for layer in layers:
            own, wired = by_identity.get(id(layer)), by_wiring.get(_wiring(layer))
            if own is None:
                clues = {key for key in (layer.name, wired) if key in free}
            else:  # CopyFrom turns one layer into another
                clues = {own, layer.name} if wired == layer.name else {own}
            if len(clues) > 1:
                raise FormatError(
                    f"The layer {layer.name!r} may own the weights of either of "
                    f"{sorted(clues)}. Edit the layers themselves, and not copies of them."
                )
            keys.append(next(iter(clues), None))
        return keys

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The shape of each input blob, in whichever of Caffe's three ways it is declared."""
        message = self.message
        dims = tuple(message.input_dim)
        shapes = [tuple(shape.dim) for shape in message.input_shape]
        shapes = shapes or [dims[start : start + 4] for start in range(0, len(dims), 4)]
        found = dict(zip(message.input, shapes, strict=False))
        for layer in message.layer:
            if layer.type == "Input":
                shapes = [tuple(shape.dim) for shape in layer.input_param.shape]
                found.update(zip(layer.top, shapes * len(layer.top), strict=False))
        return found

    @property
    def outputs(self) -> list[str]:
        """The blobs that no layer reads, in the order that they are written."""
        unread = dict.fromkeys(self.message.input)
        for layer in self.message.layer:
            for name in layer.bottom:
                unread.pop(name, None)
            unread.update(dict.fromkeys(layer.top))
        return list(unread)

    def layers_lacking_weights(self, keys: Iterable[str | None] | None = None) -> list[str]:
        """Name the layers that Caffe would run with zeros, without a word.

        ``keys`` are those of ``weight_keys``. By default each layer's name is its key.
        """
        layers = self.message.layer
        keys = (layer.name for layer in layers) if keys is None else keys
        shared: set[str] = set()
        lacking = []
        for layer, key in zip(layers, keys, strict=True):
            names = {spec.name for spec in layer.param if spec.name}
            # A shared Parameter may start empty: its top is its weights, so the net can fill them.
            if layer.blobs or key in self.weights or (names and layer.type == "Parameter"):
                shared |= names
            elif _needs_weights(layer) and not (names and names <= shared):
                lacking.append(layer.name)
        return lacking


def _wiring(layer: Any) -> Hashable:
    return layer.type, tuple(layer.bottom), tuple(layer.top)


def _needs_weights(layer: Any) -> bool:
    if layer.type in _WEIGHTED_WITH_ONE_BOTTOM:
        return len(layer.bottom) == 1
    return layer.type in _ALWAYS_WEIGHTED
