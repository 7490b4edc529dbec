"""Activation functions, and other functions of one element."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..bounds import NOT_NEGATIVE, Bounds
from ..op import Elementwise, Fields, Finite
from ..shapes import Shape
from ..weight import Weight

_FAR = 100.0


class _Function(Elementwise):
    """An op type with no settings, which one PyTorch function computes."""

    is_continuous = True
    function: ClassVar[Any]
    turns: ClassVar[tuple[float, ...]] = ()
    """Where the function stops falling and starts to rise."""

    def run(self, x: Tensor) -> Tensor:
        return self.function(x)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.through(self.function, *self.turns)


class _Gated(_Function):
    """``x`` times a gate that rises from 0 to 1. The result dips below zero once."""

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        # Far out the gate is shut or open. At an infinity, PyTorch would give NaN.
        near_zero = super().bounds(x.clamped(Bounds.around_zero(_FAR)))
        return near_zero if x.high < _FAR else Bounds(near_zero.low, x.high)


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


class Swish(_Gated):
    layer, function = "Swish", staticmethod(F.silu)
    turns = (-1.2784645,)


class Mish(_Gated):
    layer, function = "Mish", staticmethod(F.mish)
    turns = (-1.1924312,)


class HardSwish(_Gated):
    layer, function = "HardSwish", staticmethod(F.hardswish)
    turns = (-1.5,)


class HardSigmoid(_Function):
    layer, function = "HardSigmoid", staticmethod(F.hardsigmoid)

    def fields(self, x: Shape) -> Fields:
        return {"hardsigmoid_param": {"alpha": 1 / 6, "beta": 0.5}}


class Gelu(_Gated):
    layer, function = "Gelu", staticmethod(F.gelu)
    turns = (-0.7517915,)


class TanhGelu(_Gated):
    """GELU with ``approximate="tanh"``."""

    function = staticmethod(functools.partial(F.gelu, approximate="tanh"))
    turns = (-0.7524614,)


class Erf(Finite, _Function):
    function = staticmethod(torch.erf)


class Abs(_Function):
    layer, function = "AbsVal", staticmethod(torch.abs)
    turns = (0.0,)


class Exp(Finite, _Function):
    """``exp(x)``. An overflow is not an infinity made on purpose, so it is not tracked."""

    layer, function = "Exp", staticmethod(torch.exp)


class Log(_Function):
    layer, function, is_continuous = "Log", staticmethod(torch.log), False

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return True

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return super().bounds(x.clamped(NOT_NEGATIVE))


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

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.through(self.run, 0.0)


class PReLU(Elementwise):
    is_continuous = True
    layer = "PReLU"
    slopes: Weight
    """One per channel, or a scalar for all."""

    def run(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.slopes.tensor)

    def fields(self, x: Shape) -> Fields:
        return {} if self.slopes.ndim else {"prelu_param": {"channel_shared": True}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        below = x.clamped(Bounds(-math.inf, 0.0)).times(Bounds.of(self.slopes.tensor))
        return below.including(x.clamped(NOT_NEGATIVE))


class ELU(Elementwise):
    is_continuous = True
    layer, can_run_in_place = "ELU", True
    alpha: float

    def run(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha)

    def fields(self, x: Shape) -> Fields:
        return {"elu_param": {"alpha": self.alpha}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.through(self.run, 0.0)


class Clamp(Elementwise):
    is_continuous = True
    low: float | None
    high: float | None

    def run(self, x: Tensor) -> Tensor:
        return x if self.low is None and self.high is None else x.clamp(self.low, self.high)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.through(self.run)


class Dropout(Elementwise):
    """Dropout at test time, which changes nothing."""

    is_continuous = True
    layer = "Dropout"
    ratio: float

    def run(self, x: Tensor) -> Tensor:
        return x

    def fields(self, x: Shape) -> Fields:
        return {"dropout_param": {"dropout_ratio": self.ratio}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x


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

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        ends = [self.run(torch.tensor(end)) for end in x]
        return Bounds.of(torch.stack(ends))
