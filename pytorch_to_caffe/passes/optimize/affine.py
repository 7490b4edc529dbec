"""Constant scales and shifts: merged with each other, then folded into weights."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from caffe_proto import Array

from ...ir import Editor, Graph, Node, Op, Shape, Weight, ops
from .regrouping import delicate_blobs, scales_exactly

_AFFINE = (ops.Affine, ops.BatchNorm, ops.Scale, ops.Bias)


class ScaleShift(NamedTuple):
    """``x * scale + shift``, both in float64 and of one shape, with as many axes as ``x``."""

    scale: Array
    shift: Array

    def along(self, axis: int, size: int) -> ScaleShift | None:
        """Give one number per position on this axis, if they vary along no other."""
        if self.scale.size != self.scale.shape[axis]:
            return None
        return ScaleShift(*(_filled(part.reshape(-1), (size,)) for part in self))

    def as_op(self, shape: Shape, is_norm: bool = False) -> ops.Scale:
        """Make the Scale that computes this for an input of this shape."""
        varying = [axis for axis, size in enumerate(self.scale.shape) if size > 1] or [1]
        span = slice(varying[0], varying[-1] + 1)
        parts = (_filled(part.reshape(part.shape[span]), shape[span]) for part in self)
        scale, shift = (Weight(part.astype(np.float32)) for part in parts)
        return ops.Scale(span.start, scale, shift, is_norm=is_norm)


def _filled(numbers: Array, shape: Shape) -> Array:
    return numbers if numbers.shape == shape else np.broadcast_to(numbers, shape)


def scale_shift_of(node: Node) -> ScaleShift | None:
    """Read a node as a constant scale and shift, if it is one that may be moved."""
    scale: Array | float
    shift: Array | float
    match op := node.op:
        case ops.Affine():
            axis, scale, shift = 0, op.scale, op.shift
        case ops.BatchNorm():
            axis, scale = 1, (op.variance.array.astype(np.float64) + op.eps) ** -0.5
            shift = -op.mean.array * scale
        case ops.Scale():
            axis, scale, shift = op.axis, op.scale.array, op.shift.array if op.shift else 0
        case ops.Bias():
            axis, scale, shift = op.axis, 1, op.shift.array
        case _:
            return None
    parts = np.empty((2, *(np.shape(scale) or np.shape(shift))))
    parts[0], parts[1] = scale, shift
    if not _fits_float32(parts):
        return None
    after = len(node.output.shape) - axis - (parts.ndim - 1)
    return ScaleShift(*parts.reshape(2, *[1] * axis, *parts.shape[1:], *[1] * after))


def merge_affines(graph: Graph) -> None:
    """Join consecutive scales and shifts into one node."""
    editor, delicate = Editor(graph), delicate_blobs(graph)
    for node in editor:
        writer = editor.private_writer(node)
        if not (writer and isinstance(writer.op, _AFFINE) and isinstance(node.op, _AFFINE)):
            continue
        if not ((first := scale_shift_of(writer)) and (second := scale_shift_of(node))):
            continue
        if np.broadcast(first.scale, second.scale).size > max(first.scale.size, second.scale.size):
            continue
        is_norm = _is_norm(writer.op) and (
            writer.origin is node.origin or node.inputs[0] not in delicate
        )
        if node.inputs[0] in delicate and not is_norm and not _merge_exactly(first, second):
            continue
        merged = ScaleShift(first.scale * second.scale, first.shift * second.scale + second.shift)
        if not _fits_float32(np.array(merged)):
            continue
        if isinstance(writer.op, ops.Affine) and isinstance(node.op, ops.Affine):
            editor.merge_into_writer(node, ops.Affine(merged.scale.item(), merged.shift.item()))
        elif len(node.output.shape) > 1:
            editor.merge_into_writer(
                node, merged.as_op(node.output.shape, is_norm or _is_norm(node.op))
            )


def _is_norm(op: Op) -> bool:
    return isinstance(op, ops.BatchNorm) or (isinstance(op, ops.Scale) and op.is_norm)


def _merge_exactly(first: ScaleShift, second: ScaleShift) -> bool:
    """Tell whether one scale and shift rounds just as these two do, one after the other."""
    if first.shift.any():
        return scales_exactly(second.scale) and not second.shift.any()
    return scales_exactly(first.scale) or scales_exactly(second.scale)


def fold_affines(graph: Graph) -> None:
    """Fold each scale and shift into the weights of the node before or after it."""
    editor, delicate = Editor(graph), delicate_blobs(graph)
    for node in editor:
        if (writer := editor.private_writer(node)) is None:
            continue
        may_round = node.inputs[0] not in delicate
        if isinstance(op := writer.op, ops.Weighted) and (after := scale_shift_of(node)):
            exact = scales_exactly(after.scale) and not after.shift.any()
            if (may_round or exact) and (folded := _fold_after(op, after)):
                editor.merge_into_writer(node, folded)
        elif isinstance(op := node.op, ops.Weighted) and (before := scale_shift_of(writer)):
            exact = scales_exactly(before.scale) and not before.shift.any()
            if (may_round or exact) and (folded := _fold_before(op, before, node.inputs[0].shape)):
                editor.absorb_writer(node, folded)


def _fold_after(op: ops.Weighted, after: ScaleShift) -> ops.Weighted | None:
    channels = after.along(-1 if isinstance(op, ops.InnerProduct) else 1, op.num_output)
    if channels is None:
        return None
    bias = _bias(op) * channels.scale + channels.shift
    return _with_bias(_rescaled(op, channels.scale, not isinstance(op, ops.Deconvolution)), bias)


def _fold_before(op: ops.Weighted, before: ScaleShift, shape: Shape) -> ops.Weighted | None:
    channels = _per_input(op, before, shape)
    if channels is None:
        return None
    if channels.shift.any():
        is_padded = isinstance(op, ops.Sliding) and any(op.window.pad)
        if is_padded or isinstance(op, ops.Deconvolution):
            return None  # the border would be shifted too
        weight, groups = np.ascontiguousarray(op.weight.array), _groups(op)
        taps = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        moved = np.einsum("goik,gi->go", taps, channels.shift.reshape(groups, -1).astype("f4"))
        op = _with_bias(op, _bias(op) + moved.reshape(-1))
    return _rescaled(op, channels.scale, first_axis=isinstance(op, ops.Deconvolution))


def _per_input(op: ops.Weighted, before: ScaleShift, shape: Shape) -> ScaleShift | None:
    """Give one scale and shift per input channel, or per input of an InnerProduct."""
    if not isinstance(op, ops.InnerProduct):
        return before.along(1, shape[1])
    if max(before.scale.shape[: op.axis], default=1) > 1:
        return None
    parts = (np.broadcast_to(p.reshape(p.shape[op.axis :]), shape[op.axis :]) for p in before)
    return ScaleShift(*(part.reshape(-1) for part in parts))


def _rescaled(op: ops.Weighted, scale: Array, first_axis: bool) -> ops.Weighted:
    """Multiply the weight along its first axis, or along the second within each group."""
    if (scale == 1).all():
        return op
    groups, factors = _groups(op), scale.astype(np.float32)
    factors = factors.reshape(-1, 1) if first_axis else factors.reshape(groups, -1)
    if not first_axis and groups > 1:
        factors = factors.repeat(op.weight.shape[0] // groups, 0)
    return replace(op, weight=op.weight.scaled(factors[(..., *[None] * (op.weight.ndim - 2))]))


def _groups(op: ops.Weighted) -> int:
    return op.window.groups if isinstance(op, ops.Sliding) else 1


def _bias(op: ops.Weighted) -> Array | float:
    return op.bias.array if op.bias else 0.0


def _with_bias(op: ops.Weighted, bias: Array) -> ops.Weighted:
    return replace(op, bias=Weight(bias.astype(np.float32))) if op.bias or bias.any() else op


def _fits_float32(parts: Array) -> bool:
    """Tell whether a scale and a shift leave room for a product with a weight.

    A tiny number among others is a dead channel's, and may vanish. A tiny scale of all may not.
    """
    largest_scale = np.abs(parts[0]).max()
    return bool((np.abs(parts) < 1e18).all() and (largest_scale > 1e-18 or largest_scale == 0))
