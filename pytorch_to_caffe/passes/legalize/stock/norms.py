"""Normalisation."""

from __future__ import annotations

import torch

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, weight_of
from ....ir.shapes import split_sizes
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import ALWAYS, FALLBACKS


@FALLBACKS.exact(ops.Normalize)
def normalize(op: ops.Normalize, x: Value) -> Value:
    """Use BatchNorm on its input's statistics. Caffe's MVN would add eps outside the root."""
    rows, count, _ = split_sizes(x.shape, op.axis, x.ndim)
    flat = p.reshape(x, (1, rows, count))
    return p.reshape(apply(ops.BatchStatisticsNorm(rows, op.eps), flat), x.shape)


def normalize_by_moments(op: ops.Normalize, x: Value) -> Value:
    """Normalise by plain arithmetic, for a target whose BatchNorm has only stored statistics."""
    return apply(ops.RMSNormalize(op.axis, op.eps), x - p.mean(x, range(op.axis, x.ndim)))


@FALLBACKS.exact(ops.RMSNormalize)
def rms_normalize(op: ops.RMSNormalize, x: Value) -> Value:
    return x * (p.mean(x * x, range(op.axis, x.ndim)) + op.eps) ** -0.5


@FALLBACKS.exact(ops.LogSoftmax)
def log_softmax(op: ops.LogSoftmax, x: Value) -> Value:
    shifted = x - p.largest(x, [op.axis])
    return shifted - p.log(p.total(p.exp(shifted), [op.axis]))


def _by_windows(op: ops.LRN, x: Value) -> Value:
    """Compute an LRN without its layer, with a sum of its own for each window."""
    window = torch.ones(x.shape[1], x.shape[1]).triu(-(op.size // 2)).tril((op.size - 1) // 2)
    return x * (p.along(x * x, 1, window * op.alpha / op.size) + op.k) ** -op.beta


@ALWAYS.needs_float32(ops.LRN)
def strong_response_norm(op: ops.LRN, x: Value) -> Value | None:
    """Avoid the layer's one running sum, where a large value's error stays in all later windows.

    With the small alpha of the classic nets, k hides that error.
    """
    return _by_windows(op, x) if op.alpha > 1e-3 * op.k else None


@ALWAYS.exact(ops.LRN)
def local_response_norm(op: ops.LRN, x: Value) -> Value | None:
    if not (has_layer(ops.LRN) and x.ndim == 4 and op.size % 2 and op.k > 0):
        return _by_windows(op, x)
    if op.k == 1:
        return None
    # Most runtimes other than Caffe ignore the layer's own k.
    return apply(ops.LRN(op.size, op.alpha / op.k, op.beta), x) * op.k**-op.beta


@FALLBACKS.exact(ops.BatchNorm)
def norm_as_scale(op: ops.BatchNorm, x: Value) -> Value:
    factor = (op.variance.tensor.double() + op.eps).rsqrt()
    scale, shift = weight_of(factor.float()), weight_of((-op.mean.tensor * factor).float())
    return apply(ops.Scale(1, scale, shift), x)
