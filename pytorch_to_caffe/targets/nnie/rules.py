"""The lowering rules for NNIE."""

from __future__ import annotations

import math

from ...convert import primitives as p
from ...convert.builder import apply
from ...convert.value import Value
from ...ir import ops
from ...legalize import RuleSet
from .. import chips
from ..chips import ROTATION, ROTATION_BACK

RULES = RuleSet()


@RULES.exact(ops.Transpose)
def transpose(op: ops.Transpose, x: Value) -> Value | None:
    """Use NNIE's one Permute, which moves the channels behind everything else."""
    rotate = ops.Transpose(ROTATION)
    if op.order == ROTATION_BACK:
        return apply(rotate, apply(rotate, x))
    moving = [axis for axis in op.order[1:] if x.shape[axis] > 1]
    if op.order == ROTATION or op.order[0] != 0:
        return None
    turn = moving.index(min(moving))
    if moving[turn:] + moving[:turn] != sorted(moving):
        return chips.shuffle_channels(op, x)
    channels = math.prod(x.shape[axis] for axis in moving[turn:])
    return p.reshape(apply(rotate, p.reshape(x, (x.shape[0], channels, 1, -1))), op.infer(x.shape))


@RULES.exact(ops.EltwiseSum)
def unit_coefficients(op: ops.EltwiseSum, *terms: Value) -> Value | None:
    """Scale the terms first, because NNIE's coefficients are only 1 and -1."""
    if set(op.coefficients) <= {1, -1}:
        return None
    pairs = zip(terms, op.coefficients, strict=True)
    return apply(ops.EltwiseSum(), *[x if factor == 1 else x * factor for x, factor in pairs])
