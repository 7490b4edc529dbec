"""Layers that work element by element."""

from __future__ import annotations

import functools
import math
from enum import Enum

import torch
import torch.nn.functional as F
from torch import Tensor

from .layer import ANY, Layer, Shapes, aligned

EltwiseOp = Enum("EltwiseOp", "PROD SUM MAX", start=0)


class ReLU(Layer):
    negative_slope: float = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.negative_slope) if self.negative_slope else F.relu(x)


class PReLU(Layer):
    channel_shared: bool = False

    def weight_shapes(self, rank: int) -> Shapes:
        return {"weight": (1 if self.channel_shared else ANY,)}

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.weight)


class ELU(Layer):
    alpha: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha)


class Sigmoid(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()


class TanH(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.tanh()


class BNLL(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x)


class AbsVal(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.abs()


class Threshold(Layer):
    threshold: float = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return (x > self.threshold).to(x.dtype)


class Dropout(Layer):
    only = {"scale_train": True}  # Faster R-CNN's fork can scale at test time instead
    dropout_ratio: float = 0.5

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.dropout_ratio, self.training)


class _OfAffine(Layer):
    scale: float = 1.0
    shift: float = 0.0

    def affine(self, x: Tensor) -> Tensor:
        scaled = _times(x, self.scale)
        return scaled + self.shift if self.shift else scaled


class Power(_OfAffine):
    power: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        if self.power * self.scale == 0:  # Caffe then does not read its input
            return torch.full_like(x, self.shift) ** self.power
        return self.affine(x) if self.power == 1 else self.affine(x) ** self.power


class Exp(_OfAffine):
    base: float = -1.0

    def forward(self, x: Tensor) -> Tensor:
        return _times(self.affine(x), _log_of_base(self.base)).exp()


class Log(_OfAffine):
    base: float = -1.0

    def forward(self, x: Tensor) -> Tensor:
        return _times(self.affine(x).log(), 1 / _log_of_base(self.base))


class Eltwise(Layer):
    operation: EltwiseOp = EltwiseOp.SUM
    coeff: tuple[float, ...] = ()

    def forward(self, first: Tensor, *others: Tensor) -> Tensor:
        if self.operation is EltwiseOp.PROD:
            return functools.reduce(torch.mul, others, first)
        if self.operation is EltwiseOp.MAX:  # with a NaN, Caffe takes the second
            return functools.reduce(lambda a, b: torch.where(a > b, a, b), others, first)
        pairs = zip((first, *others), self.coeff or [1] * self.bottoms, strict=True)
        return functools.reduce(torch.add, [_times(x, c) for x, c in pairs if c] or [first * 0])


class _Aligned(Layer):
    """Its operand is a weight or a second bottom, and matches the input from ``axis`` on."""

    axis: int = 1
    num_axes: int = 1

    def operand_shape(self, rank: int) -> tuple[int, ...]:
        return (ANY,) * (self.num_axes if self.num_axes >= 0 and self.bottoms == 1 else rank)


class Scale(_Aligned):
    bias_term: bool = False

    def weight_shapes(self, rank: int) -> Shapes:
        shape = self.operand_shape(rank)
        weight = shape if self.bottoms == 1 else None
        return {"weight": weight, "bias": shape if self.bias_term else None}

    def forward(self, x: Tensor, factors: Tensor | None = None) -> Tensor:
        y = x * aligned(self.weight if factors is None else factors, x, self.axis)
        return y if self.bias is None else y + aligned(self.bias, x, self.axis)


class Bias(_Aligned):
    def weight_shapes(self, rank: int) -> Shapes:
        return {"weight": self.operand_shape(rank) if self.bottoms == 1 else None}

    def forward(self, x: Tensor, shifts: Tensor | None = None) -> Tensor:
        return x + aligned(self.weight if shifts is None else shifts, x, self.axis)


def _times(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def _log_of_base(base: float) -> float:
    return 1.0 if base == -1 else math.log(base)  # -1 stands for e
