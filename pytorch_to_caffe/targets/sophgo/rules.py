"""TPU-MLIR's lowering rules: its own layers, and ways around its faults."""

from __future__ import annotations

import functools
from dataclasses import replace

import torch

from ...ir import Shape, ops
from ...ir.builder import apply, weight_of
from ...ir.op import Fields
from ...ir.value import Value
from ...passes.legalize import RuleSet
from .. import plain_forms, plain_pooling
from ..fork_layers import Interp

RULES = RuleSet()
RULES.exact(ops.ScaleBy)(plain_forms.scale_only_by_gates)
RULES.exact(ops.EltwiseSum)(functools.partial(plain_forms.sum_of_two, subtracts=False))
RULES.exact(ops.HardSigmoid)(plain_forms.hardsigmoid_by_relu6)
RULES.exact(ops.Pool)(plain_pooling.floor_pooling)


class Upsample(ops.Resize):
    """Repeats each row and column of a map equally often."""

    layer = "Upsample"

    def fields(self, x: Shape) -> Fields:
        return {"upsample_param": {"scale": self.size[0] // x[2]}}


@RULES.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value | None:
    if (factors := op.repeats(x.shape)) and factors[0] == factors[1]:
        return x if factors[0] == 1 else apply(Upsample("nearest", op.size), x)
    return apply(Interp.to(op.size), x) if Interp.computes(op, x.shape) else None


@RULES.exact(ops.Affine)
def affine(op: ops.Affine, x: Value) -> Value | None:
    """Use a Scale, because there is no Power."""
    if not x.ndim:
        return None
    axis = min(x.ndim - 1, 1)
    scale, shift = (weight_of(torch.full([x.shape[axis]], n)) for n in (op.scale, op.shift))
    return apply(ops.Scale(axis, scale, shift, op.no_fold), x)


@RULES.exact(ops.Pooling, ops.FloorPooling)
def pooling(op: ops.Pooling, x: Value) -> Value | None:
    """It counts what overhangs in an average. It takes a kernel as large as the map for global."""
    miscounts = op.method == "AVE" and plain_pooling.overhangs(op, x)
    if miscounts or (op.kernel == x.shape[2:] and any(op.pad)):
        return plain_pooling.with_written_border(op, x)
    return None


@RULES.exact(ops.Deconvolution)
def ungrouped_deconvolution(op: ops.Deconvolution, x: Value) -> Value | None:
    """Use one dense kernel, because it misreads any groups but depthwise ones."""
    groups, weight = op.window.groups, op.weight.tensor
    if groups == 1 or groups == x.shape[1] == op.num_output:
        return None
    dense = weight.new_zeros(groups, len(weight) // groups, groups, *weight.shape[1:])
    dense[range(groups), :, range(groups)] = weight.unflatten(0, (groups, -1))
    whole = weight_of(dense.flatten(2, 3).flatten(0, 1))
    return apply(replace(op, weight=whole, window=op.window._replace(groups=1)), x)


@RULES.exact(ops.InnerProduct)
def product_with_one_input(op: ops.InnerProduct, x: Value) -> Value | None:
    """Use a Convolution, because its optimiser fails on a matrix with one column."""
    is_column = op.weight.shape[1] == 1 and op.axis == 1
    return plain_forms.product_as_convolution(op, x) if is_column else None
