"""MNN's lowering rules: its own layers, and ways around its faults."""

from __future__ import annotations

import math

from ...ir import Shape, ops
from ...ir.builder import apply
from ...ir.op import Fields
from ...ir.value import Value
from ...passes.legalize import RuleSet, keep
from .. import plain_forms, plain_pooling
from ..fork_layers import Interp

RULES = RuleSet()
RULES.exact(ops.ScaleBy)(plain_forms.product_of_equal_shapes)  # two bottoms crash the converter
RULES.exact(ops.EltwiseSum)(plain_forms.sum_of_two)
RULES.exact(ops.HardSigmoid)(plain_forms.hardsigmoid_by_relu6)


class LogWithBase(ops.Log):
    """MNN drops a Log that has the default base, so this one names it."""

    def fields(self, x: Shape) -> Fields:
        return {"log_param": {"base": math.e}}


@RULES.exact(ops.Log)
def log(op: ops.Log, x: Value) -> Value:
    return apply(LogWithBase(), x)


@RULES.exact(ops.Pooling)
def pooling(op: ops.Pooling, x: Value) -> Value | None:
    """Avoid a window beyond the map, which MNN keeps where Caffe drops it."""
    return plain_pooling.with_written_border(op, x) if plain_pooling.drops_a_window(op, x) else None


@RULES.exact(ops.Resize)
def interp(op: ops.Resize, x: Value) -> Value | None:
    """Use Interp only. MNN's Upsample is bilinear, with positions that no PyTorch mode has."""
    return apply(Interp.to(op.size), x) if Interp.computes(op, x.shape) else None


@RULES.exact(ops.Tile)
def repeat_one_line(op: ops.Tile, x: Value) -> Value | None:
    """Repeat a single row or column of a map by resizing it."""
    if x.ndim != 4 or op.axis < 2 or x.shape[op.axis] > 1 or x.infinite:
        return None
    return apply(Interp.to(op.infer(x.shape)[2:]), x)


@RULES.exact(ops.Abs)
def absolute(op: ops.Abs, x: Value) -> Value:
    """Avoid its AbsVal, which turns NaN into zero. Comparisons rely on NaN passing through."""
    return apply(ops.EltwiseMax(), x, -x)


@RULES.exact(ops.Affine)
def fill(op: ops.Affine, x: Value) -> Value | None:
    """With scale 0 its Power still multiplies, so an infinity must not reach it."""
    return keep(op, apply(ops.Threshold(0.0), x)) if op.scale == 0 and x.infinite else None
