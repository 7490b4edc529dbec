"""OpenCV's lowering rules: its own layers, and ways around its faults."""

from __future__ import annotations

from dataclasses import replace

import torch

from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.primitives.layout import compact, expand_in_net, with_rank
from ...ir.shapes import common_shape, resized, split_sizes
from ...ir.value import Value, as_value
from ...passes.legalize import RuleSet, keep
from ...passes.legalize.stock.products import has_one_batch_axis
from . import layers

_MAX_ELTWISE_RANK = 5

RULES = RuleSet()


@RULES.exact(ops.Constant)
def constant(op: ops.Constant) -> Value:
    return apply(layers.Const(op.value))


def _broadcasting(operation: str, *operands: Value) -> Value:
    """Add a NaryEltwise, which is right only for operands of one rank, and at least 2.

    Its "add" would be fused into a Convolution, at times wrongly, so sums use "sum".
    """
    shape = common_shape(*(x.shape for x in operands))
    ranked = [with_rank(compact(x), max(len(shape), 2)) for x in operands]
    result = apply(layers.NaryEltwise(operation), *ranked)
    return p.expand(p.reshape(result, result.shape[result.ndim - len(shape) :]), shape)


def _suits_eltwise(a: Value, b: Value) -> bool:
    return a.shape == b.shape and a.ndim <= _MAX_ELTWISE_RANK


@RULES.exact(ops.Add)
def add(op: ops.Add, a: Value, b: Value) -> Value | None:
    if _suits_eltwise(a, b):
        return None
    return _broadcasting("sum", a, b if op.alpha == 1 else b * op.alpha)


@RULES.exact(ops.EltwiseSum)
def sum_of_high_rank(op: ops.EltwiseSum, *terms: Value) -> Value | None:
    if terms[0].ndim <= _MAX_ELTWISE_RANK:
        return None
    return p.reshape(apply(op, *(p.reshape(x, (x.shape[0], -1)) for x in terms)), terms[0].shape)


@RULES.exact(ops.Multiply)
def multiply(op: ops.Multiply, a: Value, b: Value) -> Value | None:
    return None if _suits_eltwise(a, b) else _broadcasting("mul", a, b)


@RULES.exact(ops.Maximum)
def maximum(op: ops.Maximum, a: Value, b: Value) -> Value:
    return _broadcasting("where", _broadcasting("greater", a, b), a, b)


@RULES.exact(ops.Select)
def select(op: ops.Select, *operands: Value) -> Value:
    return _broadcasting("where", *operands)


@RULES.exact(ops.Threshold)
def threshold(op: ops.Threshold, x: Value) -> Value:
    return _broadcasting("greater", x, as_value(op.threshold)).typed(torch.bool)


@RULES.exact(ops.Scale, ops.Bias)
def scale(op: ops.Scale | ops.Bias, x: Value) -> Value | None:
    """Avoid a Scale on other axes, which OpenCV folds into a Convolution as if per channel."""
    if op.is_per_channel:
        return None
    operations = ("mul", "sum") if isinstance(op, ops.Scale) else ("sum",)
    for operation, weight in zip(operations, op.weights, strict=False):
        aligned = weight.tensor[(..., *[None] * (x.ndim - op.axis - weight.ndim))]
        x = _broadcasting(operation, x, as_value(aligned))
    return x


@RULES.exact(ops.InnerProduct)
def product_with_vector(op: ops.InnerProduct, x: Value) -> Value | None:
    if x.ndim > 1:
        return None
    return p.reshape(apply(replace(op, axis=1), p.reshape(x, (1, -1))), (-1,))


@RULES.exact(ops.MatMul)
def matmul(op: ops.MatMul, a: Value, b: Value) -> Value | None:
    if not has_one_batch_axis(a, b):
        return None
    return keep(op, expand_in_net(a, a.shape), expand_in_net(b, b.shape))


@RULES.exact(ops.Lookup)
def lookup(op: ops.Lookup, table: Value, ids: Value) -> Value:
    rows, column = p.reshape(table, (table.shape[0], -1)), p.reshape(ids, (-1, 1))
    rows = p.tile(rows, 0, 2) if table.shape[0] == 1 else rows  # it misjudges a lone row's length
    return p.reshape(apply(layers.GatherRows(), rows, column), op.infer(table.shape, ids.shape))


@RULES.exact(ops.TopK)
def top_one(op: ops.TopK, x: Value) -> Value | None:
    if op.count > 1:
        return None
    return p.largest(x, [op.axis]) if op.values else apply(layers.LastLargest(op.axis), x)


@RULES.needs_float32(ops.Softplus)
def softplus(op: ops.Softplus, x: Value) -> Value:
    """Take small results from the series of log(1 + e), because OpenCV's BNLL rounds them away."""
    small = p.exp(x)
    return p.select(p.greater(x, -4), keep(op, x), small * p.polynomial(small, [1, -1 / 2, 1 / 3]))


@RULES.exact(ops.Normalize)
def normalize(op: ops.Normalize, x: Value) -> Value:
    rows, count, _ = split_sizes(x.shape, op.axis, x.ndim)
    planes = (x.shape[0], rows // x.shape[0]) if op.axis else (1, 1)
    # MVN takes the variance as E[x²] - E[x]², which is precise only for centred values.
    centred = apply(layers.MVN(), p.reshape(x, (*planes, 1, count)))
    return p.reshape(apply(layers.MVN(op.eps), centred), x.shape)


@RULES.exact(ops.Deconvolution)
def deconvolution(op: ops.Deconvolution, x: Value) -> Value | None:
    """Cut the input in place of the padding of a 1x1 kernel, which OpenCV ignores."""
    pad = op.window.pad
    if {*op.kernel, *op.window.stride} == {1} and any(pad):
        inner = p.pad(x, [(-amount, -amount) for amount in (0, 0, *pad)])
        return apply(replace(op, window=op.window.unpadded()), inner)
    return None


@RULES.exact(ops.ZeroPad)
def zero_pad(op: ops.ZeroPad, x: Value) -> Value | None:
    if not x.infinite and max(map(sum, op.margins)) < 4:
        return None  # a small convolution, which leaves the batch size free
    for axis, margin in enumerate(op.margins, 2):
        before, after = (as_value(torch.zeros(resized(x.shape, axis, n))) for n in margin)
        x = p.cat([before, x, after], axis)
    return x


@RULES.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value | None:
    if op.repeats(x.shape):
        return apply(layers.Resize("nearest", op.size), x)
    return apply(layers.Resize("linear", op.size), x) if op.is_bilinear(x.shape) else None
