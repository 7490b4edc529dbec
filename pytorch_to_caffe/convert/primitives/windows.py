"""Pooling and other sliding windows over the height and width of a rank-4 blob."""

from __future__ import annotations

import math

import torch

from ...ir.shapes import Shape, convolved, on_each_axis
from ..builder import builder, has_layer, layer, primitive
from ..value import Value
from .padding import crop
from .weighted import convolve

_LONGEST_SUM = 2**14  # Caffe adds a window up in float32, one element at a time


def caffe_pooled_size(size: int, kernel: int, stride: int, pad: int, padded: bool) -> int:
    """Caffe rounds up, and drops a window that starts past the input only if any axis is padded."""
    count = math.ceil((size + 2 * pad - kernel) / stride) + 1
    return count - 1 if padded and (count - 1) * stride >= size + pad else count


@primitive()
def pool(x: Value, method: str, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value:
    """The first ``size`` windows. ``method`` is MAX, or AVE, whose divisor counts the padding."""
    kernel = tuple(min(k, n + 2 * p) for k, n, p in zip(kernel, x.shape[2:], pad, strict=True))
    axes = list(zip(x.shape[2:], kernel, stride, pad, size, strict=True))
    # An unpadded axis is cut first, so that no window lies outside it; a padded one afterwards.
    spare = [0 if p else max(n - (count - 1) * s - k, 0) for n, k, s, p, count in axes]
    if any(spare):
        x = crop(x, tuple((0, -amount) for amount in spare))
    pooled = pooling_layer(x, method, kernel, stride, pad)
    surplus = [got - wanted for got, wanted in zip(pooled.shape[2:], size, strict=True)]
    return crop(pooled, tuple((0, -amount) for amount in surplus)) if any(surplus) else pooled


@primitive()
def pooling_layer(x: Value, method: str, kernel: Shape, stride: Shape, pad: Shape) -> Value:
    """Every window that Caffe's rounding gives."""
    if kernel == x.shape[2:] and not any(pad):
        if method == "AVE" and math.prod(kernel) > _LONGEST_SUM and min(kernel) > 1:
            x = pooling_layer(x, method, (1, kernel[1]), (1, 1), pad)
        return layer("Pooling", x, shape=(*x.shape[:2], 1, 1), pool=method, global_pooling=True)
    axes = zip(x.shape[2:], kernel, stride, pad, strict=True)
    shape = (*x.shape[:2], *(caffe_pooled_size(*axis, any(pad)) for axis in axes))
    return layer("Pooling", x, shape=shape, pool=method, kernel_size=kernel, stride=stride, pad=pad)


def pooling_indices(x: Value, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value:
    """Where in its plane each window's first maximum lies. Only stock Caffe's Pooling tells."""
    axes = zip(x.shape[2:], kernel, stride, pad, strict=True)
    shape = (*x.shape[:2], *(caffe_pooled_size(*axis, any(pad)) for axis in axes))
    params = {"pool": "MAX", "kernel_size": kernel, "stride": stride, "pad": pad}
    _, indices = builder().add("Pooling", [x], [shape, shape], params, verbatim=True)
    return crop(indices, tuple((0, n - got) for n, got in zip(size, shape[2:], strict=True)))


def patches(x: Value, kernel: Shape, stride: Shape, pad: Shape, dilation: Shape) -> Value:
    """Each window's elements as channels, in ``F.unfold``'s order."""
    channels, area = x.shape[1], math.prod(kernel)
    if not has_layer("Im2col"):
        return convolve(x, window_picks(channels, kernel), None, stride, pad, dilation, channels)
    sizes = on_each_axis(convolved, x.shape[2:], kernel, stride, pad, dilation)
    window = {"kernel_size": kernel, "stride": stride, "pad": pad, "dilation": dilation}
    return builder().add("Im2col", [x], [(x.shape[0], channels * area, *sizes)], window)[0]


def window_picks(channels: int, kernel: Shape) -> torch.Tensor:
    """Grouped kernels that each pick one element of a window."""
    return torch.eye(math.prod(kernel)).reshape(-1, 1, *kernel).repeat(channels, 1, 1, 1)
