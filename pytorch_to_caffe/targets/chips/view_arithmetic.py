"""Ops that combine a view with constants, or with other views, element by element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...ir import Op, Shape, ops
from ...ir.builder import apply, weight_of
from ...ir.shapes import common_shape
from ...ir.value import Value, as_value
from ..lacks import ACROSS_BATCH, VARYING_CONSTANT, Lacking
from .view_axes import tile, times
from .views import CHANNELS, Operand, View, in_memory_order

_FEW_RUNS = 7


def with_constants(op: ops.Scale | ops.Bias | ops.BatchNorm | ops.PReLU, x: View) -> View:
    """Apply an op that has one constant per position on some axes, which must be the channels."""
    axis, span = getattr(op, "axis", 1), op.weights[0].shape
    if span:
        if any(d.axis != CHANNELS for digits in x.axes[axis:][: len(span)] for d in digits):
            if isinstance(op, ops.Scale) and (factors := _edge_factors(op)):
                for offset, diagonal in enumerate(factors, axis):
                    x, digit = x.with_one_digit(offset)
                    x = x.after(times(x, digit, diagonal.diag()), offset, digit)
                return x
            if len(span) > 1:
                raise Lacking(VARYING_CONSTANT)
            x = x.moved({CHANNELS: axis})
        if len(span) > 1 or not x.fills(axis, CHANNELS):
            shape = (*[1] * axis, *span, *[1] * (len(x.axes) - axis - len(span)))
            op = op.map_weights(
                lambda w: weight_of(_arranged(w.tensor.reshape(shape), x, {CHANNELS}).flatten())
            )
        op = replace(op, axis=1) if isinstance(op, (ops.Scale, ops.Bias)) else op
    return replace(x, map=apply(op, x.map))


def _edge_factors(op: ops.Scale) -> list[Tensor] | None:
    """Split a Scale into one factor per axis, if it only corrects the edges, as for a pool."""
    scale = op.scale.tensor
    if op.shift or scale.ndim > 2 or not scale.all():
        return None
    factors = [scale] if scale.ndim == 1 else [scale[:, 0], scale[0] / scale[0, 0]]
    is_product = scale.ndim == 1 or torch.allclose(torch.outer(*factors), scale, 1e-6, 0)
    is_even = all(len(factor.unique_consecutive()) <= _FEW_RUNS for factor in factors)
    return factors if is_product and is_even else None


def _arranged(constant: Tensor, x: View, places: set[int]) -> Tensor:
    """Lay a constant out as ``x`` is, whole along these axes of the feature map and else 1."""
    digits = x.digits
    whole = constant.expand(x.shape).reshape([digit.size for digit in digits])
    part = whole[tuple(slice(None if digit.axis in places else 1) for digit in digits)]
    part = part.permute([digits.index(digit) for digit in in_memory_order(digits)])
    return part.reshape([size if n in places else 1 for n, size in enumerate(x.map.shape)])


def broadcast(op: Op, operands: Sequence[Operand]) -> View:
    """Lay all operands out as the largest is. An axis of a feature map repeats only whole."""
    shape = common_shape(*(tuple(x.shape) for x in operands))
    ranked = [
        replace(x, axes=((),) * (len(shape) - len(x.axes)) + x.axes) if isinstance(x, View) else x
        for x in operands
    ]
    largest = lead = max((x for x in ranked if isinstance(x, View)), key=lambda x: x.map.size)
    for axis, size in enumerate(shape):
        lead = tile(lead, axis, size // lead.shape[axis])
    values = [lead.map if x is largest else _beside(x, lead) for x in ranked]
    return replace(lead, map=apply(op, *values))


def _beside(x: Operand, lead: View) -> Value:
    if isinstance(x, Tensor):
        if as_value(x).number is not None:
            return as_value(x[(0,) * x.ndim])
        sizes = (1,) * (len(lead.axes) - x.ndim) + tuple(x.shape)
        return as_value(_arranged(x, lead, _places(lead, sizes)))
    if x.map.shape[0] != lead.map.shape[0]:
        raise Lacking(ACROSS_BATCH)
    while missing := [
        (axis, digit.axis)
        for axis, digits in enumerate(lead.axes)
        for digit in digits
        if not x.axes[axis] and digit.axis in _places(lead, x.shape)
    ]:
        axis, place = missing[0]
        x = tile(x, axis, lead.shape[axis], place)
    return x.like(lead.axes).map


def _places(x: View, sizes: Shape) -> set[int]:
    """Find the axes of the feature map along which a tensor of these sizes varies."""
    return {d.axis for digits, size in zip(x.axes, sizes, strict=True) if size > 1 for d in digits}
