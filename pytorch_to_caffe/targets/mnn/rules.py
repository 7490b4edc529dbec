"""MNN's lowering rules: its own layers, and ways around its faults."""

from __future__ import annotations

import math

from ...ir import Shape, ops
from ...ir.builder import apply
from ...ir.op import Fields
from ...ir.value import Value
from ...passes.legalize import RuleSet, keep
from ..fork_layers import Interp

RULES = RuleSet()


class LogWithBase(ops.Log):
    """A Log that names its base, because MNN drops one that has the default."""

    def fields(self, x: Shape) -> Fields:
        return {"log_param": {"base": math.e}}


@RULES.exact(ops.Log)
def log(op: ops.Log, x: Value) -> Value:
    return apply(LogWithBase(), x)


@RULES.exact(ops.Tile)
def repeat_one_line(op: ops.Tile, x: Value) -> Value | None:
    """Repeat a single row or column of a feature map by resizing it."""
    if x.ndim != 4 or op.axis < 2 or x.shape[op.axis] > 1 or x.infinite:
        return None
    return apply(Interp.to(op.infer(x.shape)[2:]), x)


@RULES.exact(ops.Abs)
def absolute(op: ops.Abs, x: Value) -> Value:
    """Avoid its AbsVal, which turns NaN into zero. Comparisons rely on NaN passing through."""
    return apply(ops.EltwiseMax(), x, -x)


@RULES.exact(ops.Affine)
def fill(op: ops.Affine, x: Value) -> Value | None:
    """Keep an infinity from a Power with scale 0, because MNN still multiplies."""
    return keep(op, apply(ops.Threshold(0.0), x)) if op.scale == 0 and x.infinite else None
