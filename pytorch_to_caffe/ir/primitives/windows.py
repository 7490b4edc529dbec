"""Pooling and other sliding windows over the height and width of a feature map."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .. import Shape, ops
from ..builder import apply, builder
from ..value import Value
from .layout import crop


def pool(x: Value, method: str, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value:
    """Pool the first ``size`` windows. ``method`` is MAX, or AVE, which counts the padding."""
    return apply(ops.Pool(method, tuple(kernel), tuple(stride), tuple(pad), tuple(size)), x)


def pooling_indices(x: Value, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value:
    """Find where in its plane the first maximum of each window lies."""
    _, indices = builder().apply(ops.PoolingWithIndices("MAX", kernel, stride, pad), [x])
    surplus = zip(size, indices.shape[2:], strict=True)
    return crop(indices, tuple((0, wanted - got) for wanted, got in surplus))


def patches(x: Value, kernel: Shape, stride: Shape, pad: Shape, dilation: Shape) -> Value:
    """Give the elements of each window as channels, in ``F.unfold``'s order."""
    return apply(ops.Im2col(kernel, ops.Window(stride, pad, dilation)), x)


def window_picks(channels: int, kernel: Shape) -> Tensor:
    """Make grouped kernels that each pick one element of a window."""
    return torch.eye(math.prod(kernel)).reshape(-1, 1, *kernel).repeat(channels, 1, 1, 1)
