"""Op types that only move, repeat or pad data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bounds import ZERO, Bounds
from ..op import AlongAxis, Fields, PerSample, Unweighted
from ..shapes import Shape, require, resized

Margins = tuple[tuple[int, int], ...]
"""``(before, after)`` for each axis."""


class _Layout(Unweighted):
    is_continuous = True
    naming_rank = 1

    def bounds(self, *inputs: Any, **_: Any) -> Bounds:
        return Bounds.including(*inputs)


class Reshape(PerSample, _Layout):
    layer = "Reshape"
    shape: Shape
    any_batch: bool = False
    """The first size is written so that it follows the batch. Otherwise Caffe refuses another."""
    no_fold: bool = False

    @property
    def is_editable(self) -> bool:
        return not self.no_fold

    def infer(self, x: Shape) -> Shape:
        require(math.prod(x) == math.prod(self.shape), x, self.shape)
        return self.shape

    def run(self, x: Tensor) -> Tensor:
        return x.reshape(self.shape and (-1, *self.shape[1:]))

    def fields(self, x: Shape) -> Fields:
        sizes = list(self.shape)
        if self.any_batch and sizes:
            sizes[0] = 0 if x[:1] == self.shape[:1] else -1
        return {"reshape_param": {"shape": {"dim": sizes}}}


class Flatten(PerSample, _Layout):
    """Merges all axes but the first."""

    layer = "Flatten"

    def infer(self, x: Shape) -> Shape:
        return x[0], math.prod(x[1:])

    def run(self, x: Tensor) -> Tensor:
        return x.flatten(1)


class Transpose(_Layout):
    layer = "Permute"
    order: Shape

    def infer(self, x: Shape) -> Shape:
        require(sorted(self.order) == list(range(len(x))), x)
        return tuple(x[axis] for axis in self.order)

    def run(self, x: Tensor) -> Tensor:
        return x.permute(self.order)

    def keeps_samples_apart(self, x: Shape) -> bool:
        return self.order[0] == 0

    def fields(self, x: Shape) -> Fields:
        return {"permute_param": {"order": self.order}}


class Concat(AlongAxis, _Layout):
    layer = "Concat"

    def infer(self, *parts: Shape) -> Shape:
        require(len({resized(part, self.axis, 0) for part in parts}) == 1, *parts)
        return resized(parts[0], self.axis, sum(part[self.axis] for part in parts))

    def run(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.axis)

    def fields(self, *parts: Shape) -> Fields:
        return {"concat_param": {"axis": self.axis}}


class Slice(AlongAxis, _Layout):
    """Splits an axis into parts of these sizes."""

    layer = "Slice"
    sizes: tuple[int, ...]

    def infer(self, x: Shape) -> list[Shape]:
        require(sum(self.sizes) == x[self.axis], x)
        return [resized(x, self.axis, size) for size in self.sizes]

    def run(self, x: Tensor) -> list[Tensor]:
        return list(x.split(list(self.sizes), self.axis))

    def fields(self, x: Shape) -> Fields:
        points = list(itertools.accumulate(self.sizes[:-1]))
        return {"slice_param": {"axis": self.axis, "slice_point": points}}


class Narrow(AlongAxis, _Layout):
    """Keeps one range of an axis."""

    start: int
    length: int

    def infer(self, x: Shape) -> Shape:
        require(0 <= self.start <= x[self.axis] - self.length, x)
        return resized(x, self.axis, self.length)

    def run(self, x: Tensor) -> Tensor:
        return x.narrow(self.axis, self.start, self.length)


class Tile(AlongAxis, _Layout):
    """Lays ``count`` copies end to end."""

    layer = "Tile"
    count: int

    def infer(self, x: Shape) -> Shape:
        return resized(x, self.axis, x[self.axis] * self.count)

    def run(self, x: Tensor) -> Tensor:
        return x.repeat(resized((1,) * x.ndim, self.axis, self.count))

    def fields(self, x: Shape) -> Fields:
        return {"tile_param": {"axis": self.axis, "tiles": self.count}}


class _Margined(_Layout):
    margins: Margins
    """For the last axes. A negative margin cuts."""

    def infer(self, x: Shape) -> Shape:
        first = len(x) - len(self.margins)
        return (*x[:first], *(n + sum(m) for n, m in zip(x[first:], self.margins, strict=True)))

    def run(self, x: Tensor) -> Tensor:
        return F.pad(x, flat_margins(self.margins))

    def keeps_samples_apart(self, x: Shape) -> bool:
        return len(self.margins) < len(x) or not any(self.margins[0])


class Pad(_Margined):
    """Pads or cuts every axis, and fills with ``value``."""

    value: float = 0.0

    def run(self, x: Tensor) -> Tensor:
        return F.pad(x, flat_margins(self.margins), value=self.value)

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return given_infinity or not math.isfinite(self.value)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.including(Bounds.between(self.value))


class ZeroPad(_Margined):
    """Widens the height and width of a feature map with zeros."""

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.including(ZERO)


class Crop(_Margined):
    """Cuts the height and width of a feature map, by margins that are negative or zero."""


class DepthToSpace(PerSample, _Layout):
    """``F.pixel_shuffle`` of a feature map."""

    factor: int

    def infer(self, x: Shape) -> Shape:
        batch, channels, height, width = x
        return batch, channels // self.factor**2, height * self.factor, width * self.factor

    def run(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self.factor)


def flat_margins(margins: Sequence[tuple[int, int]]) -> list[int]:
    """Put margins into the order that ``F.pad`` takes."""
    return [amount for margin in reversed(margins) for amount in margin]
