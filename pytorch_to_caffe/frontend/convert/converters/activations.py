"""Activation functions and dropout."""

from __future__ import annotations

from typing import Any

from ....diagnostics import Code, Unsupported
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.value import Value
from ..registry import RANDOM, converts

converts("relu")(p.relu)
converts("sigmoid")(p.sigmoid)
converts("tanh")(p.tanh)
converts("silu")(p.silu)
converts("mish")(p.mish)
converts("hardsigmoid")(p.hardsigmoid)
converts("hardswish")(p.hardswish)
converts("log_sigmoid")(lambda x: -p.softplus(-x))


@converts("leaky_relu")
def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    return p.leaky_relu(x, negative_slope)


@converts("rrelu")
def rrelu(x: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Value:
    refuse_training(training)
    return p.leaky_relu(x, (lower + upper) / 2)


@converts("hardtanh")
def hardtanh(x: Value, low: float = -1.0, high: float = 1.0) -> Value:
    return p.clamp(x, low, high)


@converts("prelu")
def prelu(x: Value, weight: Value) -> Value:
    if weight.is_constant and x.ndim >= 2:
        return p.prelu(x, weight.tensor)
    slopes = p.reshape(weight, (-1, *[1] * (x.ndim - 2)) if x.ndim else ())
    return p.relu(x) - slopes * p.relu(-x)


@converts("threshold")
def threshold(x: Value, threshold: float, value: float) -> Value:
    if threshold == value:
        return p.clamp(x, value, None)
    return p.select(p.at_least(threshold, x), value, x)


@converts("elu")
def elu(x: Value, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Value:
    if input_scale <= 0:
        return scale * (p.relu(x) + alpha * (p.exp(-input_scale * p.relu(-x)) - 1))
    result = p.elu(x if input_scale == 1 else x * input_scale, alpha * input_scale)
    return result if scale == input_scale else result * (scale / input_scale)


@converts("celu")
def celu(x: Value, alpha: float = 1.0) -> Value:
    return elu(x, alpha, 1.0, 1 / alpha)


@converts("gelu", note="a polynomial; within 1e-6 of max(1, x)")
def gelu(x: Value, approximate: str = "none") -> Value:
    return p.gelu(x) if approximate == "none" else apply(ops.TanhGelu(), x)


@converts("softplus")
def softplus(x: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    smooth = p.softplus(x) if beta == 1 else p.softplus(x * beta) / beta
    # From 15 on, float32 cannot tell the two branches apart.
    return smooth if threshold >= 15 else p.select(p.greater(x * beta, threshold), x, smooth)


@converts("softmax", "_softmax")
def softmax(x: Value, dim: int, *_: Any) -> Value:
    return p.softmax(x, x.axis(dim)) if x.ndim else x * 0 + 1


@converts("log_softmax", "_log_softmax")
def log_softmax(x: Value, dim: int, *_: Any) -> Value:
    return apply(ops.LogSoftmax(x.axis(dim)), x) if x.ndim else x * 0


@converts("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(x: Value, ratio: float, train: bool) -> Value:
    refuse_training(train and ratio > 0)
    return apply(ops.Dropout(ratio if 0 < ratio < 1 else 0.5), x)


def refuse_training(training: bool) -> None:
    if training:
        raise Unsupported(RANDOM, "call it with training=self.training", Code.RANDOM)
