"""Sums, products and powers, with broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from .. import ops
from ..builder import apply, optional_weight, weight_of
from ..shapes import common_shape
from ..value import OPERATORS, Value, as_value
from .layout import compact, expand, with_rank


def affine(x: Value, scale: float, shift: float, no_fold: bool = False) -> Value:
    """Compute ``x * scale + shift``. With ``no_fold``, no pass changes how that rounds."""
    return apply(ops.Affine(float(scale), float(shift), no_fold), x)


def duplicate(x: Value) -> Value:
    """Copy the values into a blob of their own."""
    return affine(x, 1.0, 0.0, no_fold=True)


def power(x: Value, exponent: float) -> Value:
    if exponent == 2:  # far quicker than Caffe's pow()
        return x * x
    return x if exponent == 1 else apply(ops.Power(float(exponent)), x)


def absolute(x: Value) -> Value:
    return apply(ops.Abs(), x)


def exp(x: Value) -> Value:
    return apply(ops.Exp(), x)


def log(x: Value) -> Value:
    return apply(ops.Log(), x)


def add(a: Value, b: Value, alpha: float) -> Value:
    """Compute ``a + alpha * b``."""
    if a.is_constant == b.is_constant:
        return apply(ops.Add(alpha), a, b)
    shape = common_shape(a.shape, b.shape)
    if b.is_constant:
        return scale_shift(expand(a, shape), None, compact(b).tensor.float() * alpha)
    return scale_shift(expand(b, shape), None if alpha == 1 else alpha, a.tensor)


def weighted_sum(terms: Sequence[Value], factors: Sequence[float]) -> Value:
    """Add terms of one shape, each times its factor."""
    coefficients = tuple(map(float, factors)) if set(factors) != {1} else ()
    return apply(ops.EltwiseSum(coefficients), *terms)


def multiply(a: Value, b: Value) -> Value:
    if a.is_constant == b.is_constant:
        return apply(ops.Multiply(), a, b)
    x, factor = (b, a) if a.is_constant else (a, b)
    return scale_shift(expand(x, common_shape(a.shape, b.shape)), factor.tensor, None)


def divide(a: Value, b: Value) -> Value:
    if a.is_constant and b.is_constant:
        return as_value(a.tensor.float() / b.tensor.float())
    inverse = compact(b) ** -1
    if not b.is_constant and a.number == 1 and a.ndim <= b.ndim and a.size == 1:
        return inverse
    return replace(expand(a * inverse, common_shape(a.shape, b.shape)), ratio=(a, b))


OPERATORS.update(add=add, multiply=multiply, divide=divide, power=power, absolute=absolute)


def scale_shift(x: Value, scale: Tensor | float | None, shift: Tensor | float | None) -> Value:
    """Compute ``x * scale + shift``, for constants that broadcast to ``x``."""
    factor, offset = (
        with_rank(compact(as_value(default if given is None else given)), x.ndim)
        for given, default in [(scale, 1.0), (shift, 0.0)]
    )
    if x.is_constant:
        return x * factor + offset
    if factor.number is not None and offset.number is not None:
        return affine(x, factor.number, offset.number)
    shape = common_shape(factor.shape, offset.shape)
    varying = [axis for axis, size in enumerate(shape) if size > 1]
    first, end = varying[0], varying[-1] + 1

    def over_span(constant: Value) -> Tensor:
        return constant.tensor.reshape(constant.shape[first:end]).expand(x.shape[first:end])

    return scale_from_axis(
        x,
        first,
        None if scale is None else over_span(factor),
        None if shift is None else over_span(offset),
    )


def scale_from_axis(x: Value, axis: int, scale: Tensor | None, shift: Tensor | None) -> Value:
    """Scale and shift by constants that match the axes of ``x`` from ``axis`` on."""
    if scale is not None:
        return apply(ops.Scale(axis, weight_of(scale), optional_weight(shift)), x)
    return x if shift is None else apply(ops.Bias(axis, weight_of(shift)), x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Compute ``c0 + c1 x + c2 x² + ...`` by Horner's rule, which keeps its sign on overflow."""
    result = affine(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result
