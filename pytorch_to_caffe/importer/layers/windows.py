"""Convolutions and pools."""

from __future__ import annotations

import math
from enum import Enum

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ir import Shape, ops
from .layer import ANY, Layer, Shapes

PoolMethod = Enum("PoolMethod", "MAX AVE", start=0)
RoundMode = Enum("RoundMode", "CEIL FLOOR", start=0)


class _Window(Layer):
    kernel_size: tuple[int, ...] = ()
    kernel_h: int | None = None
    kernel_w: int | None = None
    stride: tuple[int, ...] = ()
    stride_h: int | None = None
    stride_w: int | None = None
    pad: tuple[int, ...] = ()
    pad_h: int | None = None
    pad_w: int | None = None

    def sizes(self, name: str, rank: int, default: int) -> Shape:
        """Give one size for each axis, in whichever of Caffe's three ways the file has them."""
        sides = [getattr(self, f"{name.removesuffix('_size')}_{side}", None) for side in "hw"]
        if sides != [None, None]:
            return tuple(size or 0 for size in sides)
        given = getattr(self, name) or (default,)
        return given * rank if len(given) == 1 else given


class _Sliding(_Window):
    block, only = "convolution_param", {"axis": 1}
    dilation: tuple[int, ...] = ()
    num_output: int = 0
    group: int = 1
    bias_term: bool = True

    def window(self, rank: int) -> dict[str, Shape]:
        return {
            "stride": self.sizes("stride", rank, 1),
            "padding": self.sizes("pad", rank, 0),
            "dilation": self.sizes("dilation", rank, 1),
        }


class Convolution(_Sliding):
    function = "conv"

    def channels(self) -> Shape:
        return self.num_output, ANY

    def weight_shapes(self, rank: int) -> Shapes:
        kernels = (*self.channels(), *self.sizes("kernel_size", rank - 2, 0))
        return {"weight": kernels, "bias": (self.num_output,) if self.bias_term else None}

    def convolve(self, x: Tensor, kernels: Tensor) -> Tensor:
        rank = x.ndim - 2
        function = getattr(F, f"{self.function}{rank}d")
        return function(x, kernels, self.bias, groups=self.group, **self.window(rank))

    def forward(self, *bottoms: Tensor) -> Tensor | list[Tensor]:
        tops = [self.convolve(x, self.weight) for x in bottoms]
        return tops[0] if len(tops) == 1 else tops


class Deconvolution(Convolution):
    function = "conv_transpose"

    def channels(self) -> Shape:
        return ANY, self.num_output // max(self.group, 1)


class _WrittenConvolution(Convolution):
    """Its kernels are a blob, which other layers write in each pass."""

    def weight_shapes(self, rank: int) -> Shapes:
        return {"bias": (self.num_output,) if self.bias_term else None}

    def forward(self, *bottoms: Tensor) -> Tensor:
        return self.convolve(*bottoms)


class Im2col(_Sliding):
    def forward(self, x: Tensor) -> Tensor:
        kernel, window = self.sizes("kernel_size", 2, 0), self.window(2)
        shape = ops.Im2col(
            kernel, ops.Window(window["stride"], window["padding"], window["dilation"])
        ).infer(x.shape)
        return F.unfold(x, kernel, **window).reshape(shape)


class Pooling(_Window):
    pool: PoolMethod = PoolMethod.MAX
    global_pooling: bool = False
    round_mode: RoundMode = RoundMode.CEIL  # in Caffe after 1.0
    ceil_mode: bool = True  # in the forks

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        kernel = tuple(x.shape[2:]) if self.global_pooling else self.sizes("kernel_size", 2, 0)
        window = kernel, self.sizes("stride", 2, 1), self.sizes("pad", 2, 0)
        rounds_up = self.ceil_mode and self.round_mode is RoundMode.CEIL
        if self.tops == 1:
            return _pooled(
                x, (ops.Pooling if rounds_up else ops.FloorPooling)(self.pool.name, *window)
            )
        if not _suits_pytorch(op := ops.PoolingWithIndices(self.pool.name, *window), x):
            return op.run(x)
        maxima, places = F.max_pool2d_with_indices(x, *window, ceil_mode=rounds_up)
        return [maxima, places.to(x.dtype)]


class SPP(Layer):
    pyramid_height: int
    pool: PoolMethod = PoolMethod.MAX

    def forward(self, x: Tensor) -> Tensor:
        levels = [self._level(x, 2**level) for level in range(self.pyramid_height)]
        return levels[0] if len(levels) == 1 else torch.cat([y.flatten(1) for y in levels], 1)

    def _level(self, x: Tensor, bins: int) -> Tensor:
        kernel = tuple(math.ceil(n / bins) for n in x.shape[2:])
        pad = tuple((k * bins - n + 1) // 2 for k, n in zip(kernel, x.shape[2:], strict=True))
        return _pooled(x, ops.Pooling(self.pool.name, kernel, kernel, pad))


def _pooled(x: Tensor, op: ops.Pooling) -> Tensor:
    """Use PyTorch's own pool where it can, since that exports as one layer."""
    if not _suits_pytorch(op, x):
        return op.run(x)
    pool = F.max_pool2d if op.method == "MAX" else F.avg_pool2d
    return pool(x, op.kernel, op.stride, op.pad, ceil_mode=not isinstance(op, ops.FloorPooling))


def _suits_pytorch(op: ops.Pooling | ops.PoolingWithIndices, x: Tensor) -> bool:
    """PyTorch pads by half a window at most, and starts no window past the input."""
    axes = zip(x.shape[2:], op.kernel, op.stride, op.pad, op.sizes(x.shape), strict=True)
    return all(2 * p <= k and (count - 1) * s < n + p for n, k, s, p, count in axes)
