"""Broadcasting arithmetic, in layers that broadcast little or not at all."""

from __future__ import annotations

import math

import torch

from ....ir import Op, ops
from ....ir import primitives as p
from ....ir.builder import apply, weight_of
from ....ir.primitives.arithmetic import affine, weighted_sum
from ....ir.primitives.layout import expand_in_net, with_rank
from ....ir.shapes import common_shape, split_sizes
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import FALLBACKS


@FALLBACKS.exact(ops.Add)
def add(op: ops.Add, a: Value, b: Value) -> Value:
    shape = common_shape(a.shape, b.shape)
    if a.size == b.size == math.prod(shape):
        return weighted_sum([p.expand(a, shape), p.expand(b, shape)], [1.0, op.alpha])
    return _broadcast(ops.BiasBy, ops.EltwiseSum(), a, b if op.alpha == 1 else b * op.alpha)


@FALLBACKS.exact(ops.Multiply)
def multiply(op: ops.Multiply, a: Value, b: Value) -> Value:
    return _broadcast(ops.ScaleBy, ops.EltwiseProduct(), a, b)


def _broadcast(op_type: type[ops.ScaleBy | ops.BiasBy], eltwise: Op, a: Value, b: Value) -> Value:
    """Use a Scale or a Bias, which repeat their second bottom before and after one run of axes."""
    shape = common_shape(a.shape, b.shape)
    large, small = (a, b) if a.size >= b.size else (b, a)
    large, small = p.expand(large, shape), with_rank(small, len(shape))
    varying = [axis for axis, size in enumerate(small.shape) if size > 1] or [0]
    # Starting at axis 0 where possible leaves the batch size free.
    first, end = 0 if small.shape[:1] == shape[:1] else varying[0], varying[-1] + 1
    span = (*small.shape[:first], *shape[first:end], *small.shape[end:])
    if span == shape or small.size == large.size or not has_layer(op_type):
        return apply(eltwise, large, p.expand(small, shape))
    if small.size == 1 and small.shape[0] != shape[0]:
        return apply(op_type(0), large, p.reshape(small, ()))
    return apply(op_type(first), large, p.reshape(p.expand(small, span), shape[first:end]))


@FALLBACKS.exact(ops.Bias)
def bias_as_scale(op: ops.Bias, x: Value) -> Value:
    return apply(ops.Scale(op.axis, weight_of(torch.ones(op.shift.shape)), op.shift), x)


@FALLBACKS.exact(ops.Maximum)
def maximum(op: ops.Maximum, a: Value, b: Value) -> Value:
    shape = common_shape(a.shape, b.shape)
    if a.number is not None:
        b = p.expand(b, shape)
        filled = affine(b, 0.0, a.number, no_fold=True)  # with scale 0, Power ignores its input
        return apply(ops.EltwiseMax(), filled, b)
    return apply(ops.EltwiseMax(), expand_in_net(a, shape), expand_in_net(b, shape))


@FALLBACKS.exact(ops.Affine)
def affine_as_scale(op: ops.Affine, x: Value) -> Value | None:
    """Use a Scale in place of a Power. Unlike that, it multiplies an infinity even by 0."""
    if not x.ndim or (x.infinite and not op.scale):
        return None
    axis = min(x.ndim - 1, 1)
    scale, shift = (weight_of(torch.full([x.shape[axis]], n)) for n in (op.scale, op.shift))
    return apply(ops.Scale(axis, scale, shift, op.no_fold), x)


@FALLBACKS.exact(ops.Scale)
def scale_as_convolution(op: ops.Scale, x: Value) -> Value | None:
    if x.infinite:
        return None
    outer, count, inner = split_sizes(x.shape, op.axis, op.axis + op.scale.ndim - 1)
    image = x if op.is_per_channel and x.ndim == 4 else p.reshape(x, (outer, count, inner, 1))
    shift = None if op.shift is None else op.shift.tensor.reshape(-1)
    scaled = p.convolve(image, op.scale.tensor.reshape(-1, 1, 1, 1), shift, groups=count)
    return p.reshape(scaled, x.shape)
