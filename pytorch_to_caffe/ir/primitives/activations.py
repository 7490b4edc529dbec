"""Activations, and the larger or smaller of two values."""

from __future__ import annotations

from torch import Tensor

from .. import ops
from ..builder import apply, weight_of
from ..value import Operand, Value, as_value


def relu(x: Value) -> Value:
    return apply(ops.ReLU(), x)


def leaky_relu(x: Value, slope: float) -> Value:
    return apply(ops.LeakyReLU(float(slope)), x) if slope else relu(x)


def prelu(x: Value, slopes: Tensor) -> Value:
    """Apply a leaky ReLU with one slope, or with one per channel."""
    return apply(ops.PReLU(weight_of(slopes.reshape(()) if slopes.numel() == 1 else slopes)), x)


def elu(x: Value, alpha: float) -> Value:
    return apply(ops.ELU(float(alpha)), x)


def sigmoid(x: Value) -> Value:
    return apply(ops.Sigmoid(), x)


def tanh(x: Value) -> Value:
    return apply(ops.TanH(), x)


def softplus(x: Value) -> Value:
    return apply(ops.Softplus(), x)


def silu(x: Value) -> Value:
    return apply(ops.Swish(), x)


def mish(x: Value) -> Value:
    return apply(ops.Mish(), x)


def hardsigmoid(x: Value) -> Value:
    return apply(ops.HardSigmoid(), x)


def hardswish(x: Value) -> Value:
    return apply(ops.HardSwish(), x)


def gelu(x: Value) -> Value:
    return apply(ops.Gelu(), x)


def erf(x: Value) -> Value:
    return apply(ops.Erf(), x)


def softmax(x: Value, axis: int) -> Value:
    return apply(ops.Softmax(x.axis(axis)), x)


def clamp(x: Value, low: float | None, high: float | None) -> Value:
    return apply(ops.Clamp(low, high), x)


def maximum(a: Operand, b: Operand) -> Value:
    """Take the larger of two. A constant goes first, so that a NaN in the other is kept."""
    a, b = as_value(a), as_value(b)
    return apply(ops.Maximum(), *((b, a) if b.is_constant else (a, b)))


def minimum(a: Operand, b: Operand) -> Value:
    return -maximum(-as_value(a), -as_value(b))
