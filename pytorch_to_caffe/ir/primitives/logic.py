"""Comparisons, selection and rounding. A boolean tensor is a blob of zeros and ones."""

from __future__ import annotations

import math

import torch

from .. import ops
from ..builder import apply
from ..shapes import common_shape
from ..value import Operand, Value, as_value
from .layout import expand


def above(x: Value, threshold: float) -> Value:
    return apply(ops.Threshold(float(threshold)), x).typed(torch.bool)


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
        return expand(apply(ops.AtLeast(b.number), a).typed(torch.bool), shape)
    if a.number is not None and math.isfinite(a.number):
        return expand(apply(ops.AtLeast(-a.number), -b).typed(torch.bool), shape)
    return (_comparable(a, b) - greater(b, a)).typed(torch.bool)


def equal(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    if all(_is_finite(x) or not x.is_float for x in (a, b)) or _is_finite(a) or _is_finite(b):
        return apply(ops.IsZero(), a - b).typed(torch.bool)
    return (_comparable(a, b) - greater(a, b) - greater(b, a)).typed(torch.bool)


def is_nan(x: Value) -> Value:
    return (1 - is_number(x)).typed(torch.bool)


def sign(x: Value) -> Value:
    return above(x, 0.0) - above(-x, 0.0)


def _is_finite(x: Value) -> bool:
    return x.is_constant and not x.infinite


def is_number(x: Value) -> Value:
    """Mark the elements that are not NaN."""
    return above(abs(x), -1.0)


def _comparable(a: Value, b: Value) -> Value:
    """Mark the elements at which neither is NaN."""
    return above(abs(a) + abs(b), -1.0) if a.is_float or b.is_float else as_value(1.0)


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """Compute ``torch.where``."""
    first, second = as_value(chosen), as_value(otherwise)
    finite = [_is_finite(x) or not x.is_float for x in (first, second)]
    return apply(ops.Select((finite[0], finite[1])), condition, first, second)


def nearest(x: Value) -> Value:
    """Round to the nearest integer, ties to even."""
    return apply(ops.Round(), x)


def floor(x: Value) -> Value:
    return apply(ops.Floor(), x)
