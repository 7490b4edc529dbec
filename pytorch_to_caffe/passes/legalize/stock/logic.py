"""Comparisons, selection and rounding. Most rely on how float32 rounds or overflows."""

from __future__ import annotations

import math
import operator

import torch

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.primitives.arithmetic import affine, weighted_sum
from ....ir.primitives.layout import expand_in_net
from ....ir.primitives.logic import above, is_number
from ....ir.shapes import common_shape
from ....ir.value import Value, as_value
from .sets import FALLBACKS

_TINY = torch.finfo(torch.float32).tiny
_NO_FRACTION = 1.5 * 2**23  # a float32 this large has no bits left after the point


@FALLBACKS.needs_float32(ops.AtLeast)
def above_the_previous_float(op: ops.AtLeast, x: Value) -> Value:
    threshold = torch.tensor(op.threshold, dtype=torch.float32)
    below = float(threshold.nextafter(threshold.new_tensor(-math.inf)))
    return above(x, below if op.threshold else -_TINY)  # some runtimes read a subnormal as zero


@FALLBACKS.exact(ops.AtLeast)
def not_below(op: ops.AtLeast, x: Value) -> Value:
    return is_number(x) - above(-x, -op.threshold)


@FALLBACKS.needs_float32(ops.IsZero)
def below_the_smallest_float(op: ops.IsZero, x: Value) -> Value:
    return above(-abs(x), -_TINY)


@FALLBACKS.exact(ops.IsZero)
def not_above_zero(op: ops.IsZero, x: Value) -> Value:
    return is_number(x) - above(abs(x), 0.0)


@FALLBACKS.exact(ops.Select)
def select_finite(op: ops.Select, condition: Value, *choices: Value) -> Value | None:
    """Select by multiplying with the booleans, which is right only for finite choices."""
    if condition.number is not None:
        shape = common_shape(*(x.shape for x in (condition, *choices)))
        return p.expand(choices[0 if condition.number else 1], shape)
    return select(op, condition, *choices) if all(op.known_finite) else None


@FALLBACKS.needs_float32(ops.Select)
def select(op: ops.Select, condition: Value, chosen: Value, otherwise: Value) -> Value:
    shape = common_shape(condition.shape, chosen.shape, otherwise.shape)
    first, second = (operator.mul if finite else _gate for finite in op.known_finite)
    if otherwise.number == 0:
        return p.expand(first(chosen, condition), shape)
    if chosen.number == 0:
        return p.expand(second(otherwise, 1 - condition), shape)
    return p.expand(first(chosen, condition) + second(otherwise, 1 - condition), shape)


def _gate(x: Value, keep: Value) -> Value:
    """Give ``x`` where ``keep`` is one, and zero elsewhere, even if ``x`` is not finite there."""
    if x.is_constant and keep.is_constant:
        return as_value(torch.where(keep.tensor != 0, x.tensor, 0.0))
    bound = p.log(1 - keep)  # minus infinity to keep, zero to drop
    if x.number is not None and math.isinf(x.number):
        return bound if x.number < 0 else -bound
    shape = common_shape(x.shape, keep.shape)
    x, bound = expand_in_net(x, shape), expand_in_net(bound, shape)
    # Each half clamps x to ±bound. They send a kept NaN to opposite infinities, which restores it.
    halves = [p.maximum(-p.maximum(signed, bound), bound) for signed in (-x, x)]
    return weighted_sum(halves, [0.5, -0.5])


@FALLBACKS.needs_float32(ops.Round)
def round_by_shifting(op: ops.Round, x: Value) -> Value:
    """Round in two steps, since one shift holds only below 2^22: to fours, and then the rest."""
    fours = _through(x, 4 * _NO_FRACTION)
    lowest = affine(x, 0.0, -(2.0**30), no_fold=True)
    rest = apply(ops.EltwiseMax(), x - fours, lowest)  # for an infinite x, this drops the NaN
    return fours + _through(rest, _NO_FRACTION)


def _through(x: Value, large: float) -> Value:
    """Add and subtract a number so large that the low bits of ``x`` are lost."""
    return affine(affine(x, 1.0, large, no_fold=True), 1.0, -large, no_fold=True)


@FALLBACKS.exact(ops.Floor)
def floor(op: ops.Floor, x: Value) -> Value:
    rounded = p.nearest(x)
    return rounded - p.greater(rounded, x)


@FALLBACKS.needs_float32(ops.FakeQuantize)
def fake_quantize(op: ops.FakeQuantize, x: Value) -> Value:
    scale, zero = as_value(op.scale.tensor), as_value(op.zero.tensor)
    inverse = as_value(1 / scale.tensor)  # rounded as PyTorch rounds it
    steps = x * inverse if inverse.number is None else affine(x, inverse.number, 0, no_fold=True)
    levels = p.nearest(steps + zero) if op.shifts_first else p.nearest(steps) + zero
    return (p.clamp(levels, op.low, op.high) - zero) * scale
