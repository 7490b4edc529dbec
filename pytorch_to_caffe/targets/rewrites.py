"""Exact ways around a form of a layer. ``forms`` says when each is used."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import torch

from ..diagnostics.limits import check_helper
from ..ir import Op, Shape, Weight, ops
from ..ir import primitives as p
from ..ir.builder import apply, weight_of
from ..ir.op import Fields
from ..ir.primitives.weighted import undilated
from ..ir.shapes import split_sizes
from ..ir.value import Value
from ..passes.legalize.stock.norms import normalize_by_moments


def with_zero_bias(op: ops.Weighted, x: Value) -> Value:
    return apply(replace(op, bias=weight_of(torch.zeros(op.num_output))), x)


def with_zero_shift(op: ops.Scale, x: Value) -> Value:
    return apply(replace(op, shift=weight_of(torch.zeros(op.scale.shape))), x)


def without_dilation(op: ops.Sliding, x: Value) -> Value:
    """Write a kernel's gaps as zeros."""
    weight = weight_of(undilated(op.weight.tensor, op.window.dilation))
    return apply(replace(op, weight=weight, window=op.window.undilated()), x)


def ungrouped(op: ops.Sliding, x: Value) -> Value | None:
    """Use one dense kernel, with zeros between the groups."""
    if x.infinite:
        return None
    groups, weight = op.window.groups, op.weight.tensor
    check_helper(groups, weight.numel())
    dense = weight.new_zeros(groups, len(weight) // groups, groups, *weight.shape[1:])
    dense[range(groups), :, range(groups)] = weight.unflatten(0, (groups, -1))
    whole = weight_of(dense.flatten(2, 3).flatten(0, 1))
    return apply(replace(op, weight=whole, window=op.window._replace(groups=1)), x)


def as_products(op: ops.DynamicConvolution, image: Value, kernel: Value) -> Value:
    """Multiply each pair of elements and add them up, in place of a kernel that the net writes."""
    shape, depth = op.infer(image.shape, kernel.shape), kernel.shape[1]
    check_helper(*shape, depth)
    terms = p.reshape(kernel, (op.groups, -1, depth, 1)) * p.reshape(
        image, (op.groups, 1, depth, -1)
    )
    return p.reshape(p.total(terms, [2]), shape)


class _PoolingWithKernel(ops.Pooling):
    """A Pooling that writes its kernel even where that covers the whole input."""

    def fields(self, x: Shape) -> Fields:
        return {"pooling_param": self._window_fields()}


def with_written_kernel(op: ops.Pooling, x: Value) -> Value:
    return apply(_PoolingWithKernel(op.method, op.kernel, op.stride, op.pad), x)


def with_scaled_terms(op: ops.EltwiseSum, *terms: Value) -> Value:
    """Multiply each term by its coefficient first, so that the sum needs none."""
    pairs = zip(terms, op.coefficients, strict=True)
    return apply(ops.EltwiseSum(), *(x if factor == 1 else x * factor for x, factor in pairs))


def in_pairs(op: ops.EltwiseSum, *terms: Value) -> Value:
    """Add the terms two at a time."""
    if op.coefficients:
        return with_scaled_terms(op, *terms)
    return functools.reduce(functools.partial(apply, op), terms)


def with_equal_shapes(op: ops.ScaleBy | ops.BiasBy, x: Value, operand: Value) -> Value:
    """Repeat the second bottom until an Eltwise can take it."""
    ones = (1,) * x.ndim
    aligned = p.reshape(operand, (*ones[: op.axis], *operand.shape, *ones)[: x.ndim])
    eltwise = ops.EltwiseProduct() if isinstance(op, ops.ScaleBy) else ops.EltwiseSum()
    return apply(eltwise, x, p.expand(aligned, x.shape))


def along_channels(op: Op, x: Value, first: int = 1, last: int = 1) -> Value:
    """Apply an op to a feature map whose channels are the axes from ``first`` to ``last``."""
    outer, count, inner = split_sizes(x.shape, first, last)
    return p.reshape(apply(op, p.reshape(x, (outer, count, inner, 1))), x.shape)


def scale_per_channel(op: ops.Scale, x: Value) -> Value:
    flat = replace(op, axis=1).map_weights(lambda weight: Weight(weight.tensor.reshape(-1)))
    return along_channels(flat, x, op.axis, op.axis + op.scale.ndim - 1)


def softmax_over_channels(op: ops.Softmax, x: Value) -> Value:
    return along_channels(ops.Softmax(1), x, op.axis, op.axis)


def product_with_rows(op: ops.InnerProduct, x: Value) -> Value:
    rows = p.reshape(x, (math.prod(x.shape[: op.axis]), -1))
    return p.reshape(apply(replace(op, axis=1), rows), op.infer(x.shape))


def norm_by_moments(op: ops.BatchStatisticsNorm, x: Value) -> Value:
    return normalize_by_moments(ops.Normalize(2, op.eps), x)


def as_leaky_relu(op: ops.PReLU, x: Value) -> Value:
    return p.leaky_relu(x, float(op.slopes.tensor))


def leaky_by_relus(op: ops.LeakyReLU, x: Value) -> Value:
    return p.relu(x) + p.relu(-x) * -op.slope


def with_copies(op: Op, *inputs: Value) -> Value:
    """Copy each input that the layer has read already."""
    blobs = [x.blob for x in inputs]
    own = [p.duplicate(x) if x.blob and x.blob in blobs[:n] else x for n, x in enumerate(inputs)]
    return apply(op, *own)
