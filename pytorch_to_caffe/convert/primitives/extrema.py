"""The larger or smaller of two values."""

from __future__ import annotations

import torch

from ...ir.shapes import common_shape
from ..builder import layer, primitive
from ..value import Operand, Value, as_value
from .arithmetic import affine
from .layout import expand, expand_in_net


@primitive(torch.relu)
def relu(x: Value) -> Value:
    # Caffe's ReLU adds 0 * min(x, 0), which is NaN at minus infinity.
    return maximum(x, 0.0) if x.infinite else layer("ReLU", x)


def maximum(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    return larger(b, a) if b.is_constant else larger(a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return -maximum(-as_value(a), -as_value(b))


@primitive(torch.maximum)
def larger(a: Value, b: Value) -> Value:
    """``a if a > b else b``, so ``b`` wherever either is NaN."""
    shape = common_shape(a.shape, b.shape)
    if a.number is not None:
        b = expand(b, shape)
        filled = affine(b, 0.0, a.number, verbatim=True)  # with scale 0, Power ignores its input
        return layer("Eltwise", filled, b, operation="MAX")
    return layer("Eltwise", expand_in_net(a, shape), expand_in_net(b, shape), operation="MAX")


@primitive(torch.clamp)
def clamp(x: Value, low: float | None, high: float | None) -> Value:
    """Not as shifted ReLUs, which would round small values away beside a large bound."""
    if high is not None:
        x = minimum(x, high)
    if low is None:
        return x
    low = low if high is None else min(low, high)
    return relu(x) if low == 0 else maximum(x, low)
