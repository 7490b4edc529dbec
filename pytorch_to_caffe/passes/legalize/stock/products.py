"""Matrix products."""

from __future__ import annotations

import math

from ....diagnostics.limits import check_helper
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.shapes import split_sizes
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import ALWAYS, FALLBACKS

_SMALL_PRODUCT = 2**15  # multiplications; up to here the plain form is as quick


@FALLBACKS.exact(ops.MatMulOnAxis)
def matmul_on_axis(op: ops.MatMulOnAxis, x: Value) -> Value:
    outer, count, inner = split_sizes(x.shape, op.axis)
    if inner == 1:
        result = p.linear(p.reshape(x, x.shape[: op.axis + 1]), op.matrix.tensor)
    else:
        result = p.along(p.reshape(x, (outer, count, 1, inner)), 1, op.matrix.tensor)
    return p.reshape(result, op.infer(x.shape))


def has_one_batch_axis(a: Value, b: Value) -> bool:
    """Tell whether a product is (G, M, K) by (G, K, N)."""
    return a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0]


@ALWAYS.exact(ops.MatMul)
def merge_batch_axes(op: ops.MatMul, a: Value, b: Value) -> Value | None:
    if has_one_batch_axis(a, b):
        return None
    shape = op.infer(a.shape, b.shape)
    if b.ndim == 2:  # all of a's rows meet the same matrix
        a, b = p.reshape(a, (1, -1, a.shape[-1])), p.reshape(b, (1, *b.shape))
    else:
        a, b = (
            p.reshape(p.expand(x, shape[:-2] + x.shape[-2:]), (-1, *x.shape[-2:])) for x in (a, b)
        )
    return p.reshape(apply(op, a, b), shape)


@FALLBACKS.exact(ops.MatMul)
def matmul(op: ops.MatMul, a: Value, b: Value) -> Value:
    (groups, rows, depth), columns = a.shape, b.shape[2]
    shape = (groups, rows, columns)
    if b.is_constant:
        return p.move_axis(apply(op, p.move_axis(b, 1, 2), p.move_axis(a, 1, 2)), 1, 2)
    if a.is_constant or (math.prod(shape) * depth > _SMALL_PRODUCT and has_layer(ops.Constant)):
        kernel, image = p.reshape(a, (-1, depth, 1, 1)), p.reshape(b, (1, -1, 1, columns))
        if kernel.is_constant:
            return p.reshape(p.convolve(image, kernel.tensor, groups=groups), shape)
        return p.reshape(apply(ops.DynamicConvolution(groups), image, kernel), shape)
    check_helper(*shape, depth)
    terms = p.reshape(a, (groups, rows, depth, 1)) * p.reshape(b, (groups, 1, depth, columns))
    return p.reshape(p.total(terms, [2]), shape)
