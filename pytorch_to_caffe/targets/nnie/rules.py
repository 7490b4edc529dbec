"""The lowering rules for NNIE."""

from __future__ import annotations

import math
from fractions import Fraction

from ...ir import Graph, drop_dead_nodes, ops
from ...ir import primitives as p
from ...ir.builder import apply, weight_of
from ...ir.value import Value
from ...passes.legalize import RuleSet, rewrite
from ...passes.legalize.stock.arithmetic import affine_as_scale
from ...passes.legalize.stock.pooling import reduce
from ..chips import rules as chips
from ..chips.feature_maps import MAX_WIDTH
from ..chips.op_types import Dense, Rearrange
from ..chips.pooling import in_tiles
from ..rewrites import with_scaled_terms
from . import moves
from .limits import EXPONENTS, MAX_FIELD, MAX_GROUPS

_LONGEST_POOL = 32  # the true limit also depends on the width, and is not known
_MOST_ROOTS, _HIGHEST_POWER = 3, 64

RULES = RuleSet()
RULES.exact(Rearrange)(moves.rearrange)
RULES.exact(ops.MatMulOnAxis)(moves.matmul_on_axis)
RULES.exact(ops.Transpose)(moves.rotation_back)


@RULES.exact(ops.EltwiseSum)
def unit_coefficients(op: ops.EltwiseSum, *terms: Value) -> Value | None:
    """Scale the terms first, because NNIE's coefficients are only 1 and -1."""
    return None if set(op.coefficients) <= {1, -1} else with_scaled_terms(op, *terms)


@RULES.exact(ops.Affine)
def affine(op: ops.Affine, x: Value) -> Value | None:
    """Shift by a Scale, because a Power was seen to lose its shift."""
    return affine_as_scale(op, x) if op.shift else None


@RULES.exact(ops.Power)
def power(op: ops.Power, x: Value) -> Value | None:
    """Compose an exponent from square roots, squares and products."""
    if op.exponent in EXPONENTS or not 0 < abs(op.exponent) <= _HIGHEST_POWER:
        return None
    numerator, denominator = Fraction(op.exponent).as_integer_ratio()
    if denominator > 2**_MOST_ROOTS:
        return None
    if denominator > 1:
        return (x**0.5) ** (op.exponent * 2)
    for factor in (2, 3):
        if numerator % factor == 0:
            return apply(ops.Power(factor), x) ** (numerator // factor)
    return (x**-numerator) ** -1 if numerator < 0 else x * x ** (numerator - 1)


@RULES.exact(ops.Convolution, ops.Deconvolution)
def many_groups(op: ops.Sliding, x: Value) -> Value | None:
    parts = math.ceil(op.window.groups / MAX_GROUPS)
    return chips.by_groups(op, x, math.ceil(op.window.groups / parts)) if parts > 1 else None


@RULES.exact(Dense)
def large_kernel(op: Dense, x: Value) -> Value | None:
    if max(op.kernel) <= MAX_FIELD or not op.covers(x.shape):
        return None
    product = apply(ops.InnerProduct(weight_of(op.weight.tensor.flatten(1)), op.bias), x)
    return p.reshape(product, op.infer(x.shape))


@RULES.exact(ops.Pool)
def large_pool(op: ops.Pool, x: Value) -> Value | None:
    return in_tiles(op, x, _LONGEST_POOL)


@RULES.exact(ops.Reduce)
def largest_channel(op: ops.Reduce, x: Value) -> Value | None:
    """Pool the channels as rows, if a feature map's pixels fit in one."""
    fits = (op.method, op.axis) == ("MAX", 1) and math.prod(x.shape[2:]) <= MAX_WIDTH
    return reduce(op, x) if fits else None


def avoid_unread_parts(graph: Graph) -> None:
    """Replace each Slice that has an unread part, which the mapper would make an output."""
    read = {*graph.outputs, *graph.readers()}
    slices = (node for node in graph.nodes if isinstance(node.op, ops.Slice))
    wasteful = [n for n in slices if not read.issuperset(n.outputs) and not n.inputs[0].infinite]

    def parts(op: ops.Slice, x: Value) -> list[Value]:
        return chips.cut_apart(op, x) or p.split(x, op.axis, op.sizes)

    rewrite(graph, wasteful, parts)
    drop_dead_nodes(graph)
