"""The layer graph: what lowering builds, passes rewrite, and the files are written from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from caffe_proto import Array

from ..diagnostics import Origin
from .shapes import Shape

REFUSED = "(refused)"  # the type of a layer that stands in for a call that has a blocker


@dataclass(eq=False)
class Blob:
    shape: Shape
    symbol: int | None = None
    """Which traced tensor it stands for. None for a helper."""
    name: str = ""


@dataclass(eq=False)
class Layer:
    """Until names are given, every blob has one writer, even where the file will reuse it."""

    type: str
    bottoms: list[Blob]
    tops: list[Blob]
    origin: Origin
    params: dict[str, Any] = field(default_factory=dict)
    """The fields of its parameter block. Window sizes are tuples, one number an axis."""
    weights: list[Array] = field(default_factory=list)
    """A read-only array is also another layer's, or still the model's."""
    absorbed: list[Origin] = field(default_factory=list)
    """Calls whose own layers were folded into this one."""
    verbatim: bool = False
    """Its rounding or its wiring is the point, so no pass may touch it."""
    in_place: bool = False
    lends: bool = False
    """Other layers use its weights."""
    lender: Layer | None = None
    """The layer that owns the weights which this one uses."""
    block: str | None = None
    """The name of its parameter block, for a user's own layer type."""
    name: str = ""

    @property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys([self.origin, *self.absorbed]))


@dataclass
class Graph:
    inputs: list[Blob]
    layers: list[Layer]
    outputs: list[Blob]

    def readers(self) -> defaultdict[Blob, list[Layer]]:
        found: defaultdict[Blob, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for blob in layer.bottoms:
                found[blob].append(layer)
        return found

    def writers(self) -> dict[Blob, Layer]:
        return {blob: layer for layer in self.layers for blob in layer.tops}

    def blobs(self) -> Iterator[Blob]:
        yield from self.inputs
        for layer in self.layers:
            yield from layer.tops

    def weight_bytes(self) -> int:
        return sum(4 * weight.size for layer in self.layers for weight in layer.weights)


def memory_of(array: Array) -> Hashable:
    """Equal for two arrays that are the same view of the same memory."""
    return array.ctypes.data, array.shape, array.strides
