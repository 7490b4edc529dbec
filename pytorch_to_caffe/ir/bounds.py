"""Ranges of values, and arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .weight import Weight, without_repeats


class Bounds(NamedTuple):
    """A range that holds each element of a tensor, apart from NaN and from float32's rounding."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, values: Tensor) -> Bounds:
        """Find the smallest range that holds these values. A NaN makes it unbounded."""
        if not values.numel():
            return cls(0.0, 0.0)
        return cls.between(*map(float, without_repeats(values).aminmax()))

    @classmethod
    def between(cls, *numbers: float) -> Bounds:
        return cls() if any(map(math.isnan, numbers)) else cls(min(numbers), max(numbers))

    @classmethod
    def around_zero(cls, largest: float) -> Bounds:
        return cls(-largest, largest)

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high)

    @property
    def is_finite(self) -> bool:
        return self.largest < math.inf

    def including(self, *others: Bounds) -> Bounds:
        return Bounds.between(*self, *(end for other in others for end in other))

    def clamped(self, limits: Bounds) -> Bounds:
        """Give the range after each value is moved into ``limits``."""
        return Bounds(*(min(max(end, limits.low), limits.high) for end in self))

    def plus(self, other: Bounds) -> Bounds:
        return Bounds.between(self.low + other.low, self.high + other.high)

    def times(self, other: Bounds) -> Bounds:
        return Bounds.between(*(a * b if a and b else 0.0 for a in self for b in other))

    def scaled(self, factor: float, shift: float = 0.0) -> Bounds:
        return self.times(Bounds(factor, factor)).plus(Bounds(shift, shift))

    def affine(self, scale: Tensor, shift: Tensor | float) -> Bounds:
        """Give the range of ``x * scale + shift``, for tensors that broadcast."""
        products = (torch.where(scale == 0, 0.0, scale.double() * end) for end in self)
        return Bounds.of(torch.stack([product + shift for product in products]))

    def through(self, function: Callable[[Tensor], Tensor], *turns: float) -> Bounds:
        """Give the range of a function that is monotonic between its ``turns``."""
        points = [*self, *(turn for turn in turns if self.low < turn < self.high)]
        return Bounds.of(function(torch.tensor(points, dtype=torch.float64, device="cpu")))

    def weighted(self, weight: Weight, bias: Weight | None = None) -> Bounds:
        """Give the range of ``weight.flatten(1) @ x + bias``, for a vector ``x`` in this range."""
        if not self.is_finite:
            return Bounds()
        rows, shift = weight.tensor.flatten(1), 0.0 if bias is None else bias.tensor
        middle = rows.sum(1).double() * (self.low + self.high) / 2 + shift
        radius = torch.linalg.vector_norm(rows, 1, 1).double() * (self.high - self.low) / 2
        return Bounds.of(torch.cat([middle - radius, middle + radius]))


ZERO = Bounds(0.0, 0.0)
ZERO_TO_ONE = Bounds(0.0, 1.0)
NOT_NEGATIVE = Bounds(0.0, math.inf)
