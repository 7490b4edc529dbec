"""Comparisons, selection and rounding. A flag is a blob of zeros and ones."""

from __future__ import annotations

import math

import torch

from ...ir.shapes import common_shape
from ..builder import layer, may_be_infinite, primitive
from ..value import Operand, Value, as_value
from .arithmetic import affine, log, weighted_sum
from .extrema import larger
from .layout import expand, expand_in_net

_TINY = torch.finfo(torch.float32).tiny
_NO_FRACTION = 1.5 * 2**23  # a float32 this large has no bits left after the point


@primitive(torch.gt)
def above(x: Value, threshold: float) -> Value:
    return layer("Threshold", x, threshold=float(threshold)).typed(torch.bool)


def greater(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    shape = common_shape(a.shape, b.shape)
    if b.number is not None:
        return expand(above(a, b.number), shape)
    if a.number is not None:
        return expand(above(-b, -a.number), shape)
    return above(a - b, 0.0)


def at_least(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    shape = common_shape(a.shape, b.shape)
    if b.number is not None and math.isfinite(b.number):
        return expand(above(a, _just_below(b.number)), shape)
    if a.number is not None and math.isfinite(a.number):
        return expand(above(-b, _just_below(-a.number)), shape)
    return (_comparable(a, b) - greater(b, a)).typed(torch.bool)


def equal(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    if all(_is_finite(x) or not x.is_float for x in (a, b)) or _is_finite(a) or _is_finite(b):
        return above(-abs(a - b), -_TINY)
    return (_comparable(a, b) - greater(a, b) - greater(b, a)).typed(torch.bool)


def is_nan(x: Value) -> Value:
    return (1 - above(abs(x), -1.0)).typed(torch.bool)


def sign(x: Value) -> Value:
    return above(x, 0.0) - above(-x, 0.0)


def _is_finite(x: Value) -> bool:
    return x.is_constant and not may_be_infinite(x)


def _just_below(number: float) -> float:
    """Never a subnormal, which some runtimes read as zero."""
    return (
        float(torch.tensor(number, dtype=torch.float32).nextafter(torch.tensor(-math.inf)))
        if number
        else -_TINY
    )


def _comparable(a: Value, b: Value) -> Value:
    """One wherever neither is NaN."""
    return above(abs(a) + abs(b), -1.0) if a.is_float or b.is_float else as_value(1.0)


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """``torch.where``"""
    return selection(condition, as_value(chosen), as_value(otherwise))


@primitive(lambda condition, chosen, otherwise: torch.where(condition != 0, chosen, otherwise))
def selection(condition: Value, chosen: Value, otherwise: Value) -> Value:
    shape = common_shape(condition.shape, chosen.shape, otherwise.shape)
    if condition.number is not None:
        return expand(chosen if condition.number else otherwise, shape)
    if otherwise.number == 0:
        return expand(_gate(chosen, condition), shape)
    if chosen.number == 0:
        return expand(_gate(otherwise, 1 - condition), shape)
    return expand(_gate(chosen, condition) + _gate(otherwise, 1 - condition), shape)


def _gate(x: Value, keep: Value) -> Value:
    """``x`` where ``keep`` is one, and zero elsewhere even if ``x`` is NaN or infinite there."""
    if _is_finite(x) or not x.is_float:
        return x * keep
    if x.is_constant and keep.is_constant:
        return as_value(torch.where(keep.tensor != 0, x.tensor, 0.0))
    bound = log(1 - keep)  # minus infinity to keep, zero to drop
    if x.number is not None and math.isinf(x.number):
        return bound if x.number < 0 else -bound
    shape = common_shape(x.shape, keep.shape)
    x, bound = expand_in_net(x, shape), expand_in_net(bound, shape)
    # Each half clamps x to ±bound. They send a kept NaN to opposite infinities, which restores it.
    halves = [larger(-larger(signed, bound), bound) for signed in (-x, x)]
    return weighted_sum(halves, [0.5, -0.5])


@primitive(torch.round)
def nearest(x: Value) -> Value:
    """The nearest whole number, ties to even. Exact below 2^22."""
    return affine(affine(x, 1.0, _NO_FRACTION, verbatim=True), 1.0, -_NO_FRACTION, verbatim=True)


@primitive(torch.floor)
def floor(x: Value) -> Value:
    rounded = nearest(x)
    return rounded - greater(rounded, x)
