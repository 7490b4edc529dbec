"""Sums, products and powers, with broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...ir.shapes import common_shape
from ..builder import has_layer, layer, primitive
from ..value import Value, as_value
from .layout import compact, expand, reshape, with_rank


@primitive(lambda x, scale, shift, verbatim=False: x * scale + shift)
def affine(x: Value, scale: float, shift: float, verbatim: bool = False) -> Value:
    return layer("Power", x, scale=float(scale), shift=float(shift), verbatim=verbatim)


def duplicate(x: Value) -> Value:
    """The same values in a blob of their own."""
    return affine(x, 1.0, 0.0, verbatim=True)


@primitive(torch.pow)
def power(x: Value, exponent: float) -> Value:
    if exponent == 2:  # far quicker than Caffe's pow()
        return x * x
    return x if exponent == 1 else layer("Power", x, power=float(exponent))


@primitive(torch.abs)
def absolute(x: Value) -> Value:
    return layer("AbsVal", x)


@primitive(torch.exp)
def exp(x: Value) -> Value:
    return layer("Exp", x)


@primitive(torch.log)
def log(x: Value) -> Value:
    return layer("Log", x)


@primitive(lambda a, b, weight: a + weight * b)
def add(a: Value, b: Value, weight: float) -> Value:
    """``a + weight * b``"""
    shape = common_shape(a.shape, b.shape)
    if b.is_constant:
        return scale_shift(expand(a, shape), None, compact(b).tensor.float() * weight)
    if a.is_constant:
        return scale_shift(expand(b, shape), None if weight == 1 else weight, a.tensor)
    if a.size == b.size and a.size == torch.Size(shape).numel():
        return weighted_sum([expand(a, shape), expand(b, shape)], [1.0, weight])
    return _broadcast("Bias", a, b if weight == 1 else b * weight)


@primitive()
def weighted_sum(terms: Sequence[Value], weights: Sequence[float]) -> Value:
    coeff = [float(weight) for weight in weights] if set(weights) != {1} else []
    return layer("Eltwise", *terms, operation="SUM", coeff=coeff)


@primitive(torch.mul)
def multiply(a: Value, b: Value) -> Value:
    if a.is_constant or b.is_constant:
        x, factor = (b, a) if a.is_constant else (a, b)
        return scale_shift(expand(x, common_shape(a.shape, b.shape)), factor.tensor, None)
    return _broadcast("Scale", a, b)


@primitive(torch.div)
def divide(a: Value, b: Value) -> Value:
    inverse = compact(b) ** -1
    if not b.is_constant and a.number == 1 and a.ndim <= b.ndim and a.size == 1:
        return inverse
    return replace(expand(a * inverse, common_shape(a.shape, b.shape)), ratio=(a, b))


def scale_shift(x: Value, scale: Tensor | float | None, shift: Tensor | float | None) -> Value:
    """``x * scale + shift``, for constants that broadcast to ``x``."""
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

    return scale_layer(
        x,
        first,
        None if scale is None else over_span(factor),
        None if shift is None else over_span(offset),
    )


@primitive()
def scale_layer(x: Value, axis: int, scale: Tensor | None, shift: Tensor | None) -> Value:
    """The constants match ``x``'s axes from ``axis`` on."""
    if scale is None:
        assert shift is not None
        if has_layer("Bias"):
            return layer("Bias", x, weights=[shift], axis=axis, num_axes=shift.ndim)
        scale = torch.ones(shift.shape)
    weights, biased = [scale, shift], shift is not None
    return layer("Scale", x, weights=weights, axis=axis, num_axes=scale.ndim, bias_term=biased)


def _broadcast(type: str, a: Value, b: Value) -> Value:
    """Scale and Bias repeat their second bottom before and after one run of axes."""
    shape = common_shape(a.shape, b.shape)
    large, small = (a, b) if a.size >= b.size else (b, a)
    large, small = expand(large, shape), with_rank(small, len(shape))
    varying = [axis for axis, size in enumerate(small.shape) if size > 1] or [0]
    # Starting at axis 0 where possible leaves the batch size free.
    first, end = 0 if small.shape[:1] == shape[:1] else varying[0], varying[-1] + 1
    span = (*small.shape[:first], *shape[first:end], *small.shape[end:])
    if span == shape or small.size == large.size or not has_layer(type):
        operation = "PROD" if type == "Scale" else "SUM"
        return layer("Eltwise", large, expand(small, shape), operation=operation)
    if small.size == 1 and small.shape[0] != shape[0]:
        return layer(type, large, reshape(small, ()), axis=0)
    return layer(type, large, reshape(expand(small, span), shape[first:end]), axis=first)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """``c0 + c1 x + c2 x² + ...`` by Horner's rule, which keeps its sign when it overflows."""
    result = affine(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result
