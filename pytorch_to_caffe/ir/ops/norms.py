"""Normalisation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from caffe_proto import Array

from ..bounds import ZERO_TO_ONE, Bounds
from ..op import AlongAxis, Elementwise, Fields, Finite, PerSample, Unweighted
from ..shapes import Shape
from ..weight import Weight


class BatchNorm(Finite, Elementwise):
    """Normalises each channel by stored statistics."""

    is_continuous = True
    layer, naming_rank = "BatchNorm", 7
    mean: Weight
    variance: Weight
    eps: float

    def run(self, x: Tensor) -> Tensor:
        mean, variance = (w.tensor.reshape(-1, *[1] * (x.ndim - 2)) for w in self.weights)
        return (x - mean) / (variance + self.eps).sqrt()

    def fields(self, x: Shape) -> Fields:
        return {"batch_norm_param": {"use_global_stats": True, "eps": self.eps}}

    def stored_weights(self) -> list[Array]:
        return [*super().stored_weights(), np.ones(1, np.float32)]  # Caffe divides by the third

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        scale = (self.variance.tensor.double() + self.eps).rsqrt()
        return x.affine(scale, -self.mean.tensor * scale)


class _SameShape(Finite, Unweighted):
    is_continuous = True

    def infer(self, x: Shape) -> Shape:
        return x


class BatchStatisticsNorm(_SameShape):
    """Caffe's BatchNorm, set to normalise each channel by the statistics of its input."""

    layer, naming_rank = "BatchNorm", 7
    channels: int
    eps: float

    def run(self, x: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0, keepdim=True)
        return (x - mean) / (variance + self.eps).sqrt()

    def fields(self, x: Shape) -> Fields:
        return {"batch_norm_param": {"use_global_stats": False, "eps": self.eps}}

    def stored_weights(self) -> list[Array]:
        """Give zeros. Caffe needs the three blobs even though it does not use them."""
        return [np.zeros(size, np.float32) for size in (self.channels, self.channels, 1)]

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return Bounds.around_zero(math.sqrt(math.prod(shapes[0]) / self.channels))


class Normalize(AlongAxis, _SameShape):
    """Gives zero mean and unit variance over all axes from ``axis`` on."""

    eps: float

    def run(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[self.axis :], eps=self.eps)

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return Bounds.around_zero(math.sqrt(math.prod(shapes[0][self.axis :])))


class RMSNormalize(AlongAxis, _SameShape):
    """Gives a unit mean square over all axes from ``axis`` on."""

    eps: float

    def run(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(list(range(self.axis, x.ndim)), True) + self.eps).rsqrt()

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return Bounds.around_zero(math.sqrt(math.prod(shapes[0][self.axis :])))


class Softmax(AlongAxis, _SameShape):
    layer = "Softmax"

    def run(self, x: Tensor) -> Tensor:
        return x.softmax(self.axis)

    def fields(self, x: Shape) -> Fields:
        return {"softmax_param": {"axis": self.axis}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return ZERO_TO_ONE


class LogSoftmax(AlongAxis, _SameShape):
    def run(self, x: Tensor) -> Tensor:
        return x.log_softmax(self.axis)

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return True

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return Bounds(x.low - x.high - math.log(shapes[0][self.axis]), 0.0)


class LRN(PerSample, Unweighted):
    """Local response normalisation across channels. As a layer, ``k`` is 1."""

    is_continuous = True
    layer = "LRN"
    size: int
    alpha: float
    beta: float
    k: float = 1.0

    def infer(self, x: Shape) -> Shape:
        return x

    def run(self, x: Tensor) -> Tensor:
        return F.local_response_norm(x, self.size, self.alpha, self.beta, self.k)

    def fields(self, x: Shape) -> Fields:
        return {"lrn_param": {"local_size": self.size, "alpha": self.alpha, "beta": self.beta}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        if self.k <= 0 or self.alpha < 0 or self.beta < 0:
            return Bounds()
        return x.times(Bounds(0.0, self.k**-self.beta))
