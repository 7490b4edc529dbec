"""Activations. Some runtimes have a layer for one that stock Caffe must compose."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..builder import has_layer, layer, primitive
from ..value import Value
from .arithmetic import absolute, exp, log, polynomial
from .extrema import clamp, relu
from .layout import reshape

# The normal distribution is sigmoid(x * P(x²)) to within 7e-8, on the whole line: a minimax fit,
# whose positive last term makes it saturate the right way.
_NORMAL_LOGIT = (
    *(1.59576899, 0.0726678227, -6.59094928e-5, -1.10555892e-4),
    *(7.94622759e-6, -2.6729381e-7, 3.61872824e-9),
)


@primitive(torch.sigmoid)
def sigmoid(x: Value) -> Value:
    return layer("Sigmoid", x)


@primitive(torch.tanh)
def tanh(x: Value) -> Value:
    return layer("TanH", x)


@primitive()
def leaky_relu(x: Value, slope: float) -> Value:
    return layer("ReLU", x, negative_slope=float(slope)) if slope else relu(x)


@primitive()
def prelu(x: Value, slopes: Tensor) -> Value:
    """One slope, or one for each channel."""
    if x.ndim > 4:  # Caffe's layer aborts on these
        return reshape(prelu(reshape(x, (*x.shape[:3], -1)), slopes), x.shape)
    if slopes.numel() == 1:
        return layer("PReLU", x, weights=[slopes.reshape(())], channel_shared=True)
    return layer("PReLU", x, weights=[slopes])


@primitive()
def elu(x: Value, alpha: float) -> Value:
    return layer("ELU", x, alpha=float(alpha))


@primitive()
def softplus(x: Value) -> Value:
    return layer("BNLL", x) if has_layer("BNLL") else relu(x) + log(exp(-absolute(x)) + 1)


@primitive()
def silu(x: Value) -> Value:
    return x * sigmoid(x)


@primitive()
def mish(x: Value) -> Value:
    return x * tanh(softplus(x))


@primitive()
def hardsigmoid(x: Value) -> Value:
    return relu(1 - relu(0.5 - x / 6)) if not x.infinite else clamp(x / 6 + 0.5, 0, 1)


@primitive()
def hardswish(x: Value) -> Value:
    return x * hardsigmoid(x)


@primitive()
def gelu(x: Value) -> Value:
    return x * sigmoid(x * polynomial(x * x, _NORMAL_LOGIT))


@primitive(torch.erf)
def erf(x: Value) -> Value:
    coefficients = [c * 2**power / math.sqrt(2) for power, c in enumerate(_NORMAL_LOGIT)]
    return tanh(x * polynomial(x * x, coefficients))


@primitive(torch.softmax)
def softmax(x: Value, axis: int) -> Value:
    return layer("Softmax", x, axis=axis)
