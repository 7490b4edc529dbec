"""Activation functions, and other functions of one element."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..op import Elementwise, Fields, Finite
from ..shapes import Shape
from ..weight import Weight


class _Function(Elementwise):
    """An op type with no settings, which one PyTorch function computes."""

    is_continuous = True
    function: ClassVar[Any]

    def run(self, x: Tensor) -> Tensor:
        return self.function(x)


class ReLU(_Function):
    layer, function, can_run_in_place = "ReLU", staticmethod(torch.relu), True


class ReLU6(_Function):
    layer, function, can_run_in_place = "ReLU6", staticmethod(F.relu6), True


class Sigmoid(Finite, _Function):
    layer, function, can_run_in_place = "Sigmoid", staticmethod(torch.sigmoid), True


class TanH(Finite, _Function):
    layer, function, can_run_in_place = "TanH", staticmethod(torch.tanh), True


class Softplus(_Function):
    layer, function = "BNLL", staticmethod(F.softplus)


class Swish(_Function):
    layer, function = "Swish", staticmethod(F.silu)


class Mish(_Function):
    layer, function = "Mish", staticmethod(F.mish)


class HardSwish(_Function):
    layer, function = "HardSwish", staticmethod(F.hardswish)


class HardSigmoid(_Function):
    layer, function = "HardSigmoid", staticmethod(F.hardsigmoid)

    def fields(self, x: Shape) -> Fields:
        return {"hardsigmoid_param": {"alpha": 1 / 6, "beta": 0.5}}


class Gelu(_Function):
    layer, function = "Gelu", staticmethod(F.gelu)


class TanhGelu(_Function):
    """GELU with ``approximate="tanh"``."""

    function = staticmethod(functools.partial(F.gelu, approximate="tanh"))


class Erf(Finite, _Function):
    function = staticmethod(torch.erf)


class Abs(_Function):
    layer, function = "AbsVal", staticmethod(torch.abs)


class Exp(Finite, _Function):
    """``exp(x)``. An overflow is not an infinity made on purpose, so it is not tracked."""

    layer, function = "Exp", staticmethod(torch.exp)


class Log(_Function):
    layer, function, is_continuous = "Log", staticmethod(torch.log), False

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return True


class Round(_Function):
    """The nearest integer, with ties to the even one."""

    layer, function, is_continuous = "Round", staticmethod(torch.round), False


class Floor(_Function):
    layer, function, is_continuous = "Floor", staticmethod(torch.floor), False


class LeakyReLU(Elementwise):
    is_continuous = True
    layer, can_run_in_place = "ReLU", True
    slope: float

    def run(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.slope)

    def fields(self, x: Shape) -> Fields:
        return {"relu_param": {"negative_slope": self.slope}}


class PReLU(Elementwise):
    is_continuous = True
    layer = "PReLU"
    slopes: Weight
    """One per channel, or a scalar for all."""

    def run(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.slopes.tensor)

    def fields(self, x: Shape) -> Fields:
        return {} if self.slopes.ndim else {"prelu_param": {"channel_shared": True}}


class ELU(Elementwise):
    is_continuous = True
    layer, can_run_in_place = "ELU", True
    alpha: float

    def run(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha)

    def fields(self, x: Shape) -> Fields:
        return {"elu_param": {"alpha": self.alpha}}


class Clamp(Elementwise):
    is_continuous = True
    low: float | None
    high: float | None

    def run(self, x: Tensor) -> Tensor:
        return x if self.low is None and self.high is None else x.clamp(self.low, self.high)


class Dropout(Elementwise):
    """Dropout at test time, which changes nothing."""

    is_continuous = True
    layer = "Dropout"
    ratio: float

    def run(self, x: Tensor) -> Tensor:
        return x

    def fields(self, x: Shape) -> Fields:
        return {"dropout_param": {"dropout_ratio": self.ratio}}


class FakeQuantize(Elementwise):
    """Rounds to the levels ``low`` to ``high``, as quantisation-aware training does."""

    scale: Weight
    zero: Weight
    """``scale`` and the zero point broadcast to the input."""
    low: int
    high: int
    shifts_first: bool = False
    """The zero point is added before rounding, as PyTorch does if it is a float."""

    def run(self, x: Tensor) -> Tensor:
        scale, zero = self.scale.tensor, self.zero.tensor
        steps = x * (1 / scale)
        levels = (steps + zero).round() if self.shifts_first else steps.round() + zero
        return (levels.clamp(self.low, self.high) - zero) * scale
