"""Pooling for tools that count or divide the windows at a border differently from Caffe."""

from __future__ import annotations

import math

import torch

from ..ir import ops
from ..ir import primitives as p
from ..ir.builder import apply
from ..ir.value import Value


def drops_a_window(op: ops.Pooling, x: Value) -> bool:
    """Tell whether rounding up gives a window beyond the input, which Caffe may drop."""
    axes = zip(x.shape[2:], op.kernel, op.stride, op.pad, strict=True)
    is_beyond = (math.ceil((n + 2 * q - k) / s) * s >= n + q for n, k, s, q in axes)
    return not isinstance(op, ops.FloorPooling) and any(is_beyond)


def pads_whole_map(op: ops.Pooling, x: Value) -> bool:
    """Tell whether a padded kernel is as large as the input. Some tools take that for global."""
    return op.kernel == x.shape[2:] and any(op.pad)


def overhangs(op: ops.Pooling, x: Value) -> bool:
    """Tell whether the last window reaches past the padding."""
    return any(after > before for before, after in _margins(op, x))


def with_written_border(op: ops.Pooling | ops.PoolingWithIndices, x: Value) -> Value | None:
    """Widen the input until whole windows fit it, so that the Pooling has no border to handle."""
    if isinstance(op, ops.PoolingWithIndices):  # they would count the border
        return None
    plain, margins = ops.Pooling(op.method, op.kernel, op.stride, (0, 0)), _margins(op, x)
    if op.method == "MAX":  # a window that reaches past an edge holds that edge too
        for axis, (before, after) in enumerate(margins, 2):
            last = x.shape[axis] - 1
            picks = torch.arange(-before, last + 1 + after).clamp(0, last)
            x = p.gather(x, axis, picks.tolist())
        return apply(plain, x)
    averages = apply(plain, p.pad(x, [(0, 0), (0, 0), *margins]))
    # Caffe's divisor leaves out what overhangs the padding.
    for axis, kernel, (before, after) in zip((2, 3), op.kernel, margins, strict=True):
        if after > before:
            factors = torch.ones(averages.shape[axis], *[1] * (3 - axis))
            factors[-1] = kernel / (kernel - after + before)
            averages = averages * factors
    return averages


def _margins(op: ops.Pooling, x: Value) -> ops.Margins:
    """Find how far the windows reach before and after each axis."""
    axes = zip(x.shape[2:], op.kernel, op.stride, op.pad, op.sizes(x.shape), strict=True)
    return tuple((q, (count - 1) * s + k - n - q) for n, k, s, q, count in axes)
