"""Pools that are too large for the DPU, as several that fit."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.shapes import Shape, convolved, on_each_axis, pooled
from ...ir.value import Value
from ..chips.filters import MAX_KERNEL, MAX_STRIDE, filtered
from ..chips.pooling import in_tiles
from .architecture import MAX_POOL_KERNEL, Architecture
from .placement import pool_limits

_UNPADDED = (0, 0)


def pool(architecture: Architecture, op: ops.Pool, x: Value) -> Value | None:
    method, kernel, stride, pad, size = op.method, op.kernel, op.stride, op.pad, op.size
    if kernel == (1, 1) and not x.infinite and _whole_windows(x, kernel, stride, pad, size):
        return _every(x, stride, size)
    fits = max(pad) <= (architecture.isa.max_depthwise_pad or max(pad))
    if fits and not any(pool_limits(method, kernel, architecture)):
        return None
    # With one window on an axis, any stride will do.
    stride = tuple(k if n == 1 else s for k, s, n in zip(kernel, stride, size, strict=True))
    parts = (_maximum if method == "MAX" else _average)(x, kernel, stride, pad, size)
    return in_tiles(op, x, MAX_POOL_KERNEL) if parts is None else parts


def without_dropped_window(op: ops.Pooling, x: Value) -> Value | None:
    """Pool at every position and pick, where the compiler keeps a last window that Caffe drops."""
    size = op.sizes(x.shape)
    axes = zip(x.shape[2:], op.kernel, op.stride, op.pad, strict=True)
    differs = [pooled(*axis, False) != count for axis, count in zip(axes, size, strict=True)]
    if not any(differs):
        return None
    steps = tuple(stride if wrong else 1 for stride, wrong in zip(op.stride, differs, strict=True))
    dense = replace(op, stride=tuple(s // n for s, n in zip(op.stride, steps, strict=True)))
    return _every(apply(dense, x), steps, size)


def _every(x: Value, steps: Shape, size: Shape) -> Value:
    for axis, step, count in zip((2, 3), steps, size, strict=True):
        x = filtered(x, axis, torch.ones(1), 0, step, count)
    return x


def _maximum(x: Value, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value | None:
    if kernel == x.shape[2:] and not any(pad):
        tile = tuple(min(k, MAX_POOL_KERNEL) for k in kernel)
        tiles = tuple(math.ceil(k / t) for k, t in zip(kernel, tile, strict=True))
        return p.largest(p.pool(x, "MAX", tile, tile, _UNPADDED, tiles), [2, 3])
    # The maximum of maxima: two windows of 5 see what one of 9 does.
    first = tuple(5 if k > MAX_POOL_KERNEL else 1 for k in kernel)
    first_pad = tuple(min(q, k // 2) for q, k in zip(pad, first, strict=True))
    rest = tuple(k - f + 1 for k, f in zip(kernel, first, strict=True))
    rest_pad = tuple(q - f for q, f in zip(pad, first_pad, strict=True))
    between = on_each_axis(convolved, x.shape[2:], first, (1, 1), first_pad, (1, 1))
    if min(between) < 1 or not _whole_windows(x, kernel, stride, pad, size):
        return None
    maxima = p.pool(x, "MAX", first, (1, 1), first_pad, between)
    return p.pool(maxima, "MAX", rest, stride, rest_pad, size)


def _average(x: Value, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> Value | None:
    if not _whole_windows(x, kernel, stride, pad, size):
        return None
    common = 1 if any(pad) else math.gcd(*kernel, *stride)
    factor = max(f for f in range(1, MAX_POOL_KERNEL + 1) if common % f == 0)
    if factor > 1 and kernel != (factor, factor):
        tile, tiles = (factor, factor), tuple(n // factor for n in x.shape[2:])
        kernel, stride = (tuple(n // factor for n in sizes) for sizes in (kernel, stride))
        return p.pool(p.pool(x, "AVE", tile, tile, pad, tiles), "AVE", kernel, stride, pad, size)
    stride = tuple(
        1 if n == 1 and k == m + 2 * q else s
        for n, k, m, q, s in zip(size, kernel, x.shape[2:], pad, stride, strict=True)
    )
    if max(kernel) <= MAX_KERNEL and max(stride) <= MAX_STRIDE:
        weight = torch.full((x.shape[1], 1, *kernel), 1 / math.prod(kernel))
        return p.convolve(x, weight, None, stride, pad, groups=x.shape[1])
    if kernel == x.shape[2:] and min(kernel) > 1 and not any(pad):
        # Zeros make the sizes divide, and only dilute the mean.
        padded = p.pad(x, [_UNPADDED, _UNPADDED, *((0, -k % MAX_POOL_KERNEL) for k in kernel)])
        return p.mean(padded, [2, 3]) * (padded.size / x.size)
    return None


def _whole_windows(x: Value, kernel: Shape, stride: Shape, pad: Shape, size: Shape) -> bool:
    return on_each_axis(convolved, x.shape[2:], kernel, stride, pad, (1, 1)) == size
