"""Activations that Caffe must compose from other layers."""

from __future__ import annotations

import math

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import ALWAYS, FALLBACKS

# The normal distribution is sigmoid(x * P(x²)) to within 7e-8, on the whole line: a minimax fit,
# whose positive last term makes it saturate the right way.
_NORMAL_LOGIT = (
    *(1.59576899, 0.0726678227, -6.59094928e-5, -1.10555892e-4),
    *(7.94622759e-6, -2.6729381e-7, 3.61872824e-9),
)


@ALWAYS.exact(ops.ReLU)
def relu_of_infinity(op: ops.ReLU, x: Value) -> Value | None:
    """Avoid Caffe's ReLU, which adds 0 * min(x, 0) and so gives NaN at minus infinity."""
    return p.maximum(x, 0.0) if x.infinite else None


@ALWAYS.exact(ops.PReLU)
def prelu_of_high_rank(op: ops.PReLU, x: Value) -> Value | None:
    """Merge the last axes, because Caffe's PReLU aborts on more than four."""
    return p.reshape(apply(op, p.reshape(x, (*x.shape[:3], -1))), x.shape) if x.ndim > 4 else None


@FALLBACKS.exact(ops.PReLU)
def prelu_by_relus(op: ops.PReLU, x: Value) -> Value:
    slopes = op.slopes.tensor.reshape(-1, *[1] * (x.ndim - 2))
    return p.relu(x) + p.relu(-x) * -slopes


@FALLBACKS.exact(ops.Abs)
def absolute_by_relus(op: ops.Abs, x: Value) -> Value:
    return p.relu(x) + p.relu(-x)


@FALLBACKS.exact(ops.Clamp)
def clamp(op: ops.Clamp, x: Value) -> Value:
    """Clamp by maxima. Shifted ReLUs would round small values away beside a large bound."""
    if op.high is not None:
        x = p.minimum(x, op.high)
    if op.low is None:
        return x
    low = op.low if op.high is None else min(op.low, op.high)
    return p.relu(x) if low == 0 else p.maximum(x, low)


@FALLBACKS.exact(ops.Dropout)
def dropout(op: ops.Dropout, x: Value) -> Value:
    return x


@FALLBACKS.exact(ops.Softplus)
def softplus(op: ops.Softplus, x: Value) -> Value:
    return p.relu(x) + p.log(p.exp(-abs(x)) + 1)


@FALLBACKS.exact(ops.Swish)
def swish(op: ops.Swish, x: Value) -> Value:
    return x * p.sigmoid(x)


@FALLBACKS.exact(ops.Mish)
def mish(op: ops.Mish, x: Value) -> Value:
    return x * p.tanh(p.softplus(x))


@FALLBACKS.exact(ops.HardSigmoid)
def hardsigmoid(op: ops.HardSigmoid, x: Value) -> Value:
    if has_layer(ops.ReLU6):
        return apply(ops.ReLU6(), x + 3) / 6
    return p.clamp(x / 6 + 0.5, 0, 1) if x.infinite else p.relu(1 - p.relu(0.5 - x / 6))


@FALLBACKS.exact(ops.HardSwish)
def hardswish(op: ops.HardSwish, x: Value) -> Value:
    return x * p.hardsigmoid(x)


@FALLBACKS.exact(ops.TanhGelu)
def tanh_gelu(op: ops.TanhGelu, x: Value) -> Value:
    slope = 2 * math.sqrt(2 / math.pi)
    return x * p.sigmoid(x * p.polynomial(x * x, [slope, slope * 0.044715]))


@FALLBACKS.needs_float32(ops.Gelu)
def gelu(op: ops.Gelu, x: Value) -> Value:
    return x * p.sigmoid(x * p.polynomial(x * x, _NORMAL_LOGIT))


@FALLBACKS.needs_float32(ops.Erf)
def erf(op: ops.Erf, x: Value) -> Value:
    coefficients = [c * 2**power / math.sqrt(2) for power, c in enumerate(_NORMAL_LOGIT)]
    return p.tanh(x * p.polynomial(x * x, coefficients))
