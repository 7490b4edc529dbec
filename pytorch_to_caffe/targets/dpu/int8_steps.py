"""The DPU's numbers: integers from -128 to 127, times a power of two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...ir import Grid
from .int8_positions import ALL_ZERO

_FINEST = 126  # the last position whose step is a normal float32


@dataclass(frozen=True)
class Steps(Grid):
    """The grid of an activation, which rounds a half up."""

    position: int

    @property
    def step_position(self) -> int:
        return self.position

    @property
    def limit(self) -> float:
        return 127 * 2.0**-self.position

    def round(self, x: Tensor) -> Tensor:
        if self.position > _FINEST:
            return torch.zeros_like(x)
        return self.whole(x * 2.0**self.position).mul_(2.0**-self.position)

    def formula(self) -> tuple[str, Sequence[float]]:
        factor = 0.0 if self.position > _FINEST else 2.0**self.position
        return "clamp(floor({0} * {1} + 0.5), -128.0, 127.0) * {2}", [factor, factor and 1 / factor]

    def whole(self, steps: Tensor) -> Tensor:
        return steps.add_(0.5).floor_().clamp_(-128, 127)


class WeightSteps(Steps):
    """Rounds a half away from zero, as is done to weights."""

    def whole(self, steps: Tensor) -> Tensor:
        whole = steps.trunc()  # adding a half first would round the float just below it up
        return whole.add_(steps.sub_(whole).mul_(2).trunc_()).clamp_(-128, 127)


def widest_position(x: Tensor) -> int:
    """Find the finest position at which nothing overflows. This is the quantizer's method 0."""
    low, high = (np.float32(end.item()) for end in x.aminmax())
    step = max(low / np.float32(-128.5), high / np.float32(127.5))
    return math.floor(np.log2(np.float32(1) / step)) if step > 2.0**-_FINEST else ALL_ZERO


def closest_position(x: Tensor) -> int:
    """Find the position with the least squared error. This is the quantizer's method 1."""
    best = widest = widest_position(x)
    least, x = math.inf, x.reshape(-1)
    for position in range(widest, min(widest + 5, _FINEST + 1)):
        steps = x * 2.0**position
        kept, unit = steps.clamp(-128, 127), 4.0 ** (widest - position)
        if position > widest and _squared(kept - steps) * unit >= least:
            break  # saturation alone costs more, and it only grows from here
        if (error := _squared(kept.round_().sub_(steps)) * unit) < least:
            best, least = position, error
    return best


def _squared(x: Tensor) -> float:
    return float(x @ x)


def position_of(grid: Grid | None) -> int:
    assert isinstance(grid, Steps)
    return grid.position
