"""Exact ways around a layer type or a form that a declared target lacks."""

from __future__ import annotations

import functools
from dataclasses import replace

import torch

from ...diagnostics.limits import check_helper
from ...ir import Op, Shape, ops
from ...ir import primitives as p
from ...ir.builder import apply, weight_of
from ...ir.op import Fields
from ...ir.shapes import split_sizes
from ...ir.value import Value
from ...passes.legalize import RuleSet
from ...passes.legalize.stock.padding import shift_by_convolution
from .. import plain_forms

WITHOUT_LAYER = RuleSet()
"""Each applies where the target lacks the layer of its kind."""
WITHOUT_SILENCE = RuleSet()
"""These cut by convolutions, because a Slice would leave a blob that nothing reads."""


@WITHOUT_LAYER.exact(ops.Affine)
def affine_as_scale(op: ops.Affine, x: Value) -> Value | None:
    if x.ndim < 2:
        return None
    scale, shift = (weight_of(torch.full([x.shape[1]], n)) for n in (op.scale, op.shift))
    return apply(ops.Scale(1, scale, shift, op.no_fold), x)


@WITHOUT_LAYER.exact(ops.BatchNorm)
def norm_as_scale(op: ops.BatchNorm, x: Value) -> Value:
    factor = (op.variance.tensor.double() + op.eps).rsqrt()
    scale, shift = weight_of(factor.float()), weight_of((-op.mean.tensor * factor).float())
    return apply(ops.Scale(1, scale, shift), x)


@WITHOUT_LAYER.exact(ops.Scale)
def scale_as_convolution(op: ops.Scale, x: Value) -> Value | None:
    if x.infinite:
        return None
    outer, count, inner = split_sizes(x.shape, op.axis, op.axis + op.scale.ndim - 1)
    image = x if op.is_per_channel and x.ndim == 4 else p.reshape(x, (outer, count, inner, 1))
    shift = None if op.shift is None else op.shift.tensor.reshape(-1)
    scaled = p.convolve(image, op.scale.tensor.reshape(-1, 1, 1, 1), shift, groups=count)
    return p.reshape(scaled, x.shape)


@WITHOUT_LAYER.exact(ops.Abs)
def absolute_by_relus(op: ops.Abs, x: Value) -> Value:
    return p.relu(x) + p.relu(x * -1)


@WITHOUT_LAYER.exact(ops.PReLU)
def prelu_by_relus(op: ops.PReLU, x: Value) -> Value:
    slopes = op.slopes.tensor.reshape(-1, *[1] * (x.ndim - 2))
    return p.relu(x) + p.relu(x * -1) * -slopes


@WITHOUT_SILENCE.exact(ops.Crop)
def crop(op: ops.Crop, x: Value) -> Value | None:
    return None if x.ndim != 4 or x.infinite else shift_by_convolution(x, op.margins)


@WITHOUT_SILENCE.exact(ops.Narrow)
def narrow(op: ops.Narrow, x: Value) -> Value | None:
    if x.infinite:
        return None
    count = x.shape[op.axis]
    if x.ndim == 4 and op.axis >= 2:
        cut = (-op.start, op.start + op.length - count)
        return shift_by_convolution(x, (cut, (0, 0)) if op.axis == 2 else ((0, 0), cut))
    check_helper(op.length, count)
    picks = torch.arange(op.start, op.start + op.length)
    return p.along(x, op.axis, (picks[:, None] == torch.arange(count)).float())


def with_zero_bias(op: ops.Weighted, x: Value) -> Value:
    return apply(replace(op, bias=weight_of(torch.zeros(op.num_output))), x)


def with_zero_shift(op: ops.Scale, x: Value) -> Value:
    return apply(replace(op, shift=weight_of(torch.zeros(op.scale.shape))), x)


def bias_as_scale(op: ops.Bias, x: Value) -> Value:
    return apply(ops.Scale(op.axis, weight_of(torch.ones(op.shift.shape)), op.shift), x)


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
    """It writes its kernel even where that covers the whole map."""

    def fields(self, x: Shape) -> Fields:
        return {"pooling_param": self._window_fields()}


def with_written_kernel(op: ops.Pooling, x: Value) -> Value:
    return apply(_PoolingWithKernel(op.method, op.kernel, op.stride, op.pad), x)


def sum_of_equal_shapes(op: ops.BiasBy, x: Value, shifts: Value) -> Value:
    ones = (1,) * x.ndim
    aligned = p.reshape(shifts, (*ones[: op.axis], *shifts.shape, *ones)[: x.ndim])
    return apply(ops.EltwiseSum(), x, p.expand(aligned, x.shape))


plain_sums = functools.partial(plain_forms.sum_of_two, subtracts=False)


def leaky_by_relus(op: ops.LeakyReLU, x: Value) -> Value:
    return p.relu(x) + p.relu(x * -1) * -op.slope


def with_copies(op: Op, *inputs: Value) -> Value:
    blobs = [x.blob for x in inputs]
    own = [p.duplicate(x) if x.blob and x.blob in blobs[:n] else x for n, x in enumerate(inputs)]
    return apply(op, *own)


def softmax_over_channels(op: ops.Softmax, x: Value) -> Value:
    outer, count, inner = split_sizes(x.shape, op.axis)
    return p.reshape(apply(ops.Softmax(1), p.reshape(x, (outer, count, inner, 1))), x.shape)
