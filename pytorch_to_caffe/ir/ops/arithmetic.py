"""Sums, products and powers, element by element."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..bounds import NOT_NEGATIVE, Bounds
from ..op import AlongAxis, Elementwise, Fields, PerSample, Unweighted
from ..shapes import Shape, common_shape, require
from ..weight import Weight

_LARGE_GAIN = 2**10


class Affine(Elementwise):
    """``x * scale + shift``, for two numbers. With scale 0 the input is ignored."""

    layer, can_run_in_place, owns_output = "Power", True, True
    scale: float
    shift: float
    no_fold: bool = False

    @property
    def is_editable(self) -> bool:
        return not self.no_fold

    @property
    def magnifies_rounding(self) -> bool:
        return abs(self.scale) > _LARGE_GAIN

    def run(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift if self.scale else torch.full_like(x, self.shift)

    def fields(self, x: Shape) -> Fields:
        return {"power_param": {"scale": self.scale, "shift": self.shift}}

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return given_infinity or not (math.isfinite(self.scale) and math.isfinite(self.shift))

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.scaled(self.scale, self.shift)


class Power(Elementwise):
    layer, can_run_in_place, owns_output = "Power", True, True
    exponent: float

    @property
    def magnifies_rounding(self) -> bool:
        return self.exponent < 1 or not self.exponent.is_integer()  # at zero

    def run(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def fields(self, x: Shape) -> Fields:
        return {"power_param": {"power": self.exponent}}

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return given_infinity or not math.isfinite(self.exponent)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        if not self.exponent.is_integer():
            return x.clamped(NOT_NEGATIVE).through(self.run)
        has_pole = self.exponent < 0 and x.low <= 0 <= x.high
        return Bounds() if has_pole else x.through(self.run, 0.0)


class _Aligned(AlongAxis, Unweighted):
    """An op type whose other operand matches the axes of ``x`` from ``axis`` on."""

    is_continuous = True

    def _check(self, x: Shape, operand: Shape) -> Shape:
        require(x[self.axis : self.axis + len(operand)] == operand, x, operand)
        return x

    def _aligned(self, operand: Tensor, x: Tensor) -> Tensor:
        return operand[(..., *[None] * (x.ndim - self.axis - operand.ndim))]

    def _span(self, operand: Weight) -> Fields:
        return {"axis": self.axis} | ({} if operand.ndim == 1 else {"num_axes": operand.ndim})

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return given_infinity or not all(weight.is_finite for weight in self.weights)


class Scale(_Aligned):
    """``x * scale + shift``, for constant tensors."""

    layer, owns_output = "Scale", True
    scale: Weight
    shift: Weight | None = None
    no_fold: bool = False
    is_norm: bool = False
    """It stands for a BatchNorm."""

    @property
    def is_editable(self) -> bool:
        return not self.no_fold

    @property
    def is_per_channel(self) -> bool:
        return (self.axis, self.scale.ndim) == (1, 1)

    def infer(self, x: Shape) -> Shape:
        return self._check(x, self.scale.shape)

    def run(self, x: Tensor) -> Tensor:
        scaled = x * self._aligned(self.scale.tensor, x)
        return scaled if self.shift is None else scaled + self._aligned(self.shift.tensor, x)

    def fields(self, x: Shape) -> Fields:
        return {"scale_param": self._span(self.scale) | {"bias_term": self.shift is not None}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        shift = 0.0 if self.shift is None else self.shift.tensor
        return x.affine(self.scale.tensor, shift)


class Bias(_Aligned):
    """``x + shift``, for a constant tensor."""

    layer = "Bias"
    shift: Weight

    @property
    def is_per_channel(self) -> bool:
        return (self.axis, self.shift.ndim) == (1, 1)

    def infer(self, x: Shape) -> Shape:
        return self._check(x, self.shift.shape)

    def run(self, x: Tensor) -> Tensor:
        return x + self._aligned(self.shift.tensor, x)

    def fields(self, x: Shape) -> Fields:
        return {"bias_param": self._span(self.shift)}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.plus(Bounds.of(self.shift.tensor))


class _TwoBottoms(_Aligned):
    def infer(self, x: Shape, operand: Shape) -> Shape:
        return self._check(x, operand)

    def keeps_samples_apart(self, x: Shape, operand: Shape) -> bool:
        return self.axis == 0 and operand != ()


class ScaleBy(_TwoBottoms):
    """A Scale layer whose factors are its second input."""

    layer, owns_output = "Scale", True

    def run(self, x: Tensor, factors: Tensor) -> Tensor:
        return x * self._aligned(factors, x)

    def fields(self, x: Shape, factors: Shape) -> Fields:
        return {"scale_param": {"axis": self.axis}}

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return a.times(b)


class BiasBy(_TwoBottoms):
    """A Bias layer whose shifts are its second input."""

    layer = "Bias"

    def run(self, x: Tensor, shifts: Tensor) -> Tensor:
        return x + self._aligned(shifts, x)

    def fields(self, x: Shape, shifts: Shape) -> Fields:
        return {"bias_param": {"axis": self.axis}}

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return a.plus(b)


class Eltwise(PerSample, Unweighted):
    """Caffe's layer for inputs of one shape. Each of its operations is an op type."""

    is_continuous = True
    layer, owns_output = "Eltwise", True
    operation: ClassVar[str]

    def infer(self, *shapes: Shape) -> Shape:
        require(len(set(shapes)) == 1, *shapes)
        return shapes[0]

    def fields(self, *shapes: Shape) -> Fields:
        return {"eltwise_param": {"operation": self.operation}}


class EltwiseSum(Eltwise):
    operation = "SUM"
    coefficients: tuple[float, ...] = ()
    """One per input. Empty if all are 1."""

    def run(self, *terms: Tensor) -> Tensor:
        if self.coefficients:
            terms = tuple(c * x for c, x in zip(self.coefficients, terms, strict=True))
        return functools.reduce(torch.add, terms)

    def fields(self, *shapes: Shape) -> Fields:
        return {"eltwise_param": {"operation": self.operation, "coeff": self.coefficients}}

    def bounds(self, *terms: Bounds, **_: Any) -> Bounds:
        scaled = map(Bounds.scaled, terms, self.coefficients or [1.0] * len(terms))
        return functools.reduce(Bounds.plus, scaled)


class EltwiseProduct(Eltwise):
    operation = "PROD"

    def run(self, *factors: Tensor) -> Tensor:
        return functools.reduce(torch.mul, factors)

    def bounds(self, *factors: Bounds, **_: Any) -> Bounds:
        return functools.reduce(Bounds.times, factors)


class EltwiseMax(Eltwise):
    """``a if a > b else b``, so ``b`` wherever either is NaN."""

    operation = "MAX"

    def run(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.where(a > b, a, b)

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return Bounds(b.low, max(a.high, b.high))  # where a is NaN, it does not lift b


class Broadcasting(PerSample, Unweighted):
    """An op type whose inputs broadcast as in NumPy."""

    broadcasts = True

    def infer(self, *shapes: Shape) -> Shape:
        shape = common_shape(*shapes)
        sizes = (pair for s in shapes for pair in zip(s[::-1], shape[::-1], strict=False))
        require(all(size in (1, common) for size, common in sizes), *shapes)
        return shape


class Add(Broadcasting):
    """``a + alpha * b``"""

    is_continuous = True
    alpha: float = 1.0

    def run(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b if self.alpha == 1 else a + self.alpha * b

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return a.plus(b.scaled(self.alpha))


class Multiply(Broadcasting):
    is_continuous = True

    def run(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return a.times(b)


class Maximum(Broadcasting):
    """The larger of two. Where one is NaN, a target may give the second."""

    is_continuous = True

    def run(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)

    def bounds(self, a: Bounds, b: Bounds, **_: Any) -> Bounds:
        return Bounds(max(a.low, b.low), max(a.high, b.high))
