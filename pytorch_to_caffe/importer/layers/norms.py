"""Layers that normalise or reduce."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from caffe_proto import Array

from ...ir import ops
from .layer import ANY, Layer, Shapes

NormRegion = Enum("NormRegion", "ACROSS_CHANNELS WITHIN_CHANNEL", start=0)
ReductionOp = Enum("ReductionOp", "SUM ASUM SUMSQ MEAN")


class BatchNorm(Layer):
    learns = False
    use_global_stats: bool | None = None
    moving_average_fraction: float = 0.999
    eps: float = 1e-5
    running_mean: Tensor
    running_var: Tensor

    def weight_shapes(self, rank: int) -> Shapes:
        return {"running_mean": (ANY,), "running_var": (ANY,), "count": (1,)}

    def fitted(self, blobs: Sequence[Array]) -> dict[str, Array | None]:
        """Caffe stores two sums, and the number to divide them by."""
        sums: dict[str, Any] = super().fitted(blobs)
        count = sums.pop("count")[0]
        return {name: total / count if count else total * 0 for name, total in sums.items()}

    def forward(self, x: Tensor) -> Tensor:
        stored = not self.training if self.use_global_stats is None else self.use_global_stats
        mean, variance = (
            (self.running_mean, self.running_var) if stored or self.training else (None, None)
        )
        if not stored and x.numel() == x.shape[1]:  # which PyTorch refuses
            return x * 0
        momentum = 1 - self.moving_average_fraction
        return F.batch_norm(x, mean, variance, None, None, not stored, momentum, self.eps)


class LRN(Layer):
    local_size: int = 5
    alpha: float = 1.0
    beta: float = 0.75
    k: float = 1.0
    norm_region: NormRegion = NormRegion.ACROSS_CHANNELS

    def forward(self, x: Tensor) -> Tensor:
        if self.norm_region is NormRegion.ACROSS_CHANNELS:
            return F.local_response_norm(x, self.local_size, self.alpha, self.beta, self.k)
        squares = F.avg_pool2d(x * x, self.local_size, 1, self.local_size // 2)
        return x * (self.alpha * squares + 1) ** -self.beta  # Caffe ignores k here


class MVN(Layer):
    normalize_variance: bool = True
    across_channels: bool = False
    eps: float = 1e-9

    def deviation(self, variance: Tensor) -> Tensor:
        return variance.sqrt() + self.eps

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(*x.shape, *[1] * (4 - x.ndim))
        axes = (1, 2, 3) if self.across_channels else (2, 3)
        x = x - x.mean(axes, True)
        return x / self.deviation((x * x).mean(axes, True)) if self.normalize_variance else x


class Softmax(Layer):
    axis: int = 1

    def forward(self, x: Tensor) -> Tensor:
        return x.softmax(self.axis)


class Reduction(Layer):
    operation: ReductionOp = ReductionOp.SUM
    axis: int = 0
    coeff: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        name, axes = self.operation.name, list(range(x.ndim))[self.axis :]
        terms = x.abs() if name == "ASUM" else x * x if name == "SUMSQ" else x
        y = terms.mean(axes) if name == "MEAN" else terms.sum(axes)
        return y if self.coeff == 1 else y * self.coeff


class ArgMax(Layer):
    out_max_val: bool = False
    top_k: int = 1
    axis: int | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.axis is not None:
            return ops.TopK(self.axis % x.ndim, self.top_k, self.out_max_val).run(x)
        rows = x.reshape(len(x), 1, -1, *[1] * (x.ndim - 3))
        kinds = [False, True] if self.out_max_val else [False]
        return torch.cat([ops.TopK(2, self.top_k, values).run(rows) for values in kinds], 1)
