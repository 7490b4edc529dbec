"""Pooling over the height and width of a feature map."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bounds import ZERO, Bounds
from ..op import Fields, Finite, PerSample, Unweighted
from ..shapes import Shape, convolved, on_each_axis, pooled
from .convolution import window_field


class _Windows(PerSample, Finite, Unweighted):
    is_continuous = True
    naming_rank = 8
    method: str
    """MAX, or AVE, whose divisor counts the padding but not what overhangs it."""
    kernel: Shape
    stride: Shape
    pad: Shape

    def sizes(self, x: Shape) -> Shape:
        """Count the windows along each axis, as Caffe does."""
        axes = zip(x[2:], self.kernel, self.stride, self.pad, strict=True)
        return tuple(pooled(*axis, any(self.pad)) for axis in axes)

    def _axes(self, x: Shape) -> Iterator[tuple[int, int, int, int, int]]:
        return zip(x[2:], self.kernel, self.stride, self.pad, self.sizes(x), strict=True)

    def _padded(self, x: Tensor, value: float) -> Tensor:
        """Pad or cut ``x`` so that exactly the wanted windows fit."""
        margins = [(p, (count - 1) * s + k - n - p) for n, k, s, p, count in self._axes(x.shape)]
        amounts = [*margins[1], *margins[0]]
        return F.pad(x, amounts, value=value) if any(amounts) else x

    def _window_fields(self) -> Fields:
        return {
            "pool": self.method,
            **window_field("kernel_size", self.kernel, repeated=False),
            **window_field("stride", self.stride, repeated=False),
            **(window_field("pad", self.pad, repeated=False) if any(self.pad) else {}),
        }


class _Pooled(_Windows):
    """An op type that gives one number for each window."""

    def infer(self, x: Shape) -> Shape:
        return (*x[:2], *self.sizes(x))

    def run(self, x: Tensor) -> Tensor:
        if self.method == "MAX":
            return F.max_pool2d(self._padded(x, -math.inf), self.kernel, self.stride)
        return self.sums(x) / self.areas(x.shape)

    def sums(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(self._padded(x, 0.0), self.kernel, self.stride, divisor_override=1)

    def areas(self, x: Shape) -> Tensor:
        """Count the elements that each window's average divides by."""
        axes = self._axes(x)
        lengths = [(n + 2 * p - s * torch.arange(count)).clamp(max=k) for n, k, s, p, count in axes]
        return torch.outer(*lengths)

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        axes = self._axes(shapes[0])
        if any(p >= k or (count - 1) * s >= n + p for n, k, s, p, count in axes):
            return Bounds()  # a window holds no element
        return x.including(ZERO) if self.method == "AVE" and any(self.pad) else x


class Pool(_Pooled):
    """Pools the first ``size`` windows, however the model rounded to get that many."""

    size: Shape

    def sizes(self, x: Shape) -> Shape:
        return self.size


class Pooling(_Pooled):
    """Caffe's layer, which pools every window that its own rounding gives."""

    layer = "Pooling"

    def is_global(self, x: Shape) -> bool:
        return self.kernel == x[2:] and not any(self.pad)

    def fields(self, x: Shape) -> Fields:
        whole = {"pool": self.method, "global_pooling": True}
        return {"pooling_param": whole if self.is_global(x) else self._window_fields()}


class FloorPooling(Pooling):
    """The Pooling of the forks that have ``ceil_mode``, set to round down."""

    def sizes(self, x: Shape) -> Shape:
        return on_each_axis(convolved, x[2:], self.kernel, self.stride, self.pad, (1, 1))

    def fields(self, x: Shape) -> Fields:
        return {"pooling_param": self._window_fields() | {"ceil_mode": False}}


class PoolingWithIndices(_Windows):
    """Max pooling that also gives the place of each window's first maximum in its plane."""

    layer = "Pooling"

    def infer(self, x: Shape) -> list[Shape]:
        return [(*x[:2], *self.sizes(x))] * 2

    def run(self, x: Tensor) -> list[Tensor]:
        padded = self._padded(x, -math.inf)
        maxima, places = F.max_pool2d_with_indices(padded, self.kernel, self.stride)
        rows, columns = places // padded.shape[3], places % padded.shape[3]
        return [maxima, ((rows - self.pad[0]) * x.shape[3] + columns - self.pad[1]).float()]

    def fields(self, x: Shape) -> Fields:
        return {"pooling_param": self._window_fields()}

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> list[Bounds]:
        return [x, Bounds(0, math.prod(shapes[0][2:]) - 1)]
