"""Convolutions, and the unfold and fold that they are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ....diagnostics import Unsupported
from ....ir import primitives as p
from ....ir.builder import result_shape
from ....ir.primitives.weighted import undilated
from ....ir.primitives.windows import patches, window_picks
from ....ir.shapes import Shape, convolved, deconvolved, on_each_axis
from ....ir.value import Value
from ..registry import converts


def per_axis(values: Sequence[int], rank: int) -> Shape:
    """Give one value per axis. PyTorch lets one stand for all."""
    return tuple(values) * (rank // len(values))


@converts("convolution", "_convolution", note="a kernel computed from the input: 1-D and 2-D only")
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    pad: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *_: Any,
) -> Value:
    rank = weight.ndim - 2
    stride, pad, dilation = (per_axis(values, rank) for values in (stride, pad, dilation))
    if rank == 1:  # Caffe's 2-D code is quicker, and the only form that most runtimes have
        x, weight = (p.reshape(v, (*v.shape[:2], 1, -1)) for v in (x, weight))
        stride, pad, dilation = (1, *stride), (0, *pad), (1, *dilation)
    fixed_bias = bias.tensor if bias is not None and bias.is_constant else None
    if transposed:
        y = _transposed(x, weight.tensor, fixed_bias, stride, pad, dilation, groups, result_shape())
    elif weight.is_constant:
        y = p.convolve(x, weight.tensor, fixed_bias, stride, pad, dilation, groups)
    elif x.ndim == 4:
        columns = patches(x, weight.shape[2:], stride, pad, dilation)
        kernels = p.reshape(weight, (groups, weight.shape[0] // groups, -1))
        y = p.matmul(kernels, p.reshape(columns, (x.shape[0], groups, kernels.shape[2], -1)))
        fixed_bias = None
    else:
        raise Unsupported("its 3-D kernel is computed from the input")
    y = p.reshape(y, result_shape())
    return y if bias is None or fixed_bias is not None else y + p.reshape(bias, (-1, *[1] * rank))


def _transposed(
    x: Value,
    kernel: Tensor,
    bias: Tensor | None,
    stride: Shape,
    pad: Shape,
    dilation: Shape,
    groups: int,
    wanted: Shape,
) -> Value:
    """Deconvolve. Caffe has no output padding, but zeros at the kernel's far end give the same."""
    sizes = (1,) * (x.ndim - len(wanted)) + wanted[2:]
    reached = on_each_axis(deconvolved, x.shape[2:], kernel.shape[2:], stride, pad, dilation)
    extra = [size - got for size, got in zip(sizes, reached, strict=True)]
    if any(extra):
        kernel = F.pad(undilated(kernel, dilation), [n for e in extra[::-1] for n in (0, e)])
        dilation = (1,) * len(dilation)
    return p.deconvolve(x, kernel, bias, stride, pad, dilation, groups)


@converts("im2col")
def unfold(x: Value, *window: Sequence[int]) -> Value:
    kernel, dilation, pad, stride = (per_axis(values, 2) for values in window)
    image = p.reshape(x, (-1, *x.shape[-3:]))
    return p.reshape(patches(image, kernel, stride, pad, dilation), result_shape())


@converts("col2im")
def fold(x: Value, *window: Sequence[int]) -> Value:
    size, kernel, dilation, pad, stride = (per_axis(values, 2) for values in window)
    grid = on_each_axis(convolved, size, kernel, stride, pad, dilation)
    channels = x.shape[-2] // math.prod(kernel)
    columns, picks = p.reshape(x, (-1, x.shape[-2], *grid)), window_picks(channels, kernel)
    image = _transposed(columns, picks, None, stride, pad, dilation, channels, (1, 1, *size))
    return p.reshape(image, result_shape())
