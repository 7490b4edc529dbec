"""Pooling, and reductions, most of which are pools."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.primitives.layout import crop
from ....ir.primitives.reductions import halving
from ....ir.shapes import split_sizes
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import ALWAYS, FALLBACKS

_LONGEST_SUM = 2**14  # Caffe adds a window up in float32, one element at a time


@FALLBACKS.exact(ops.Pool)
def pool(op: ops.Pool, x: Value) -> Value:
    """Use Caffe's Pooling, which rounds up, and cut off the windows that are not wanted."""
    sizes = x.shape[2:]
    kernel = tuple(min(k, n + 2 * q) for k, n, q in zip(op.kernel, sizes, op.pad, strict=True))
    axes = zip(sizes, kernel, op.stride, op.pad, op.size, strict=True)
    # An unpadded axis is cut first, so that no window lies outside it; a padded one afterwards.
    spare = [0 if q else max(n - (count - 1) * s - k, 0) for n, k, s, q, count in axes]
    x = crop(x, tuple((0, -amount) for amount in spare))
    is_global = kernel == x.shape[2:] and not any(op.pad)
    pooled = apply(ops.Pooling(op.method, kernel, (1, 1) if is_global else op.stride, op.pad), x)
    counts = zip(pooled.shape[2:], op.size, strict=True)
    return crop(pooled, tuple((0, wanted - got) for got, wanted in counts))


@ALWAYS.exact(ops.Pooling)
def long_average(op: ops.Pooling, x: Value) -> Value | None:
    """Average the rows of a large feature map first, so that no sum is long."""
    is_long = math.prod(op.kernel) > _LONGEST_SUM and min(op.kernel) > 1
    if op.method != "AVE" or not is_long or not op.is_global(x.shape):
        return None
    height, width = op.kernel
    return apply(replace(op, kernel=(height, 1)), apply(replace(op, kernel=(1, width)), x))


@FALLBACKS.exact(ops.Reduce)
def reduce(op: ops.Reduce, x: Value) -> Value:
    outer, count, inner = split_sizes(x.shape, op.axis, op.last)
    shape, spatial = op.infer(x.shape), x.ndim == 4 and op.axis >= 2
    if op.method == "MAX" and x.infinite:  # Pooling never gives less than the lowest finite number
        return p.reshape(halving(p.reshape(x, (outer, count, inner)), 1, p.maximum), shape)
    if op.method == "MAX" and not spatial:
        return p.reshape(p.largest(p.reshape(x, (outer, 1, count, inner)), [2]), shape)
    if spatial and op.method != "SUM":
        kernel = tuple(size // kept for size, kept in zip(x.shape[2:], shape[2:], strict=True))
        return p.pool(x, "MAX" if op.method == "MAX" else "AVE", kernel, (1, 1), (0, 0), shape[2:])
    if inner == 1 and has_layer(ops.Reduction):
        return p.reshape(apply(ops.Reduction(op.axis, op.method), x), shape)
    if spatial and not op.integers:
        return apply(replace(op, method="MEAN"), x) * count
    weights = torch.full((1, count), 1 / count if op.method == "MEAN" else 1.0)
    merged = p.reshape(x, (*x.shape[: op.axis], count, *x.shape[op.last + 1 :]))
    return p.reshape(p.along(merged, op.axis, weights), shape)
