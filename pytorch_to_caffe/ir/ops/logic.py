"""Comparisons and selection. A boolean tensor is a blob of zeros and ones."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..bounds import ZERO_TO_ONE, Bounds
from ..op import Elementwise, Fields, Finite
from ..shapes import Shape
from .arithmetic import Broadcasting


class _Test(Finite, Elementwise):
    """An op type that gives 1 where an element passes a test, and 0 elsewhere."""

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return ZERO_TO_ONE


class Threshold(_Test):
    """``x > threshold``"""

    layer = "Threshold"
    threshold: float

    def run(self, x: Tensor) -> Tensor:
        return (x > self.threshold).float()

    def fields(self, x: Shape) -> Fields:
        return {"threshold_param": {"threshold": self.threshold}}


class AtLeast(_Test):
    """``x >= threshold``, for a finite threshold."""

    threshold: float

    def run(self, x: Tensor) -> Tensor:
        return (x >= self.threshold).float()


class IsZero(_Test):
    def run(self, x: Tensor) -> Tensor:
        return (x == 0).float()


class Select(Broadcasting):
    """``torch.where``"""

    known_finite: tuple[bool, bool] = (False, False)
    """For each of the two choices, whether it can never hold a NaN or an infinity."""

    def run(self, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
        return torch.where(condition != 0, chosen, otherwise)

    def bounds(self, condition: Bounds, chosen: Bounds, otherwise: Bounds, **_: Any) -> Bounds:
        return chosen.including(otherwise)
