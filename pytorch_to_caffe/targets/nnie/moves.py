"""Moves data between axes, with NNIE's one Permute: it puts the channels behind all else."""

from __future__ import annotations

import math

from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply
from ...ir.primitives.indexing import positions
from ...ir.value import Value
from ..chips.feature_maps import MAX_WIDTH
from ..chips.filters import resampled
from ..chips.op_types import Rearrange
from ..chips.shuffles import MOST_CHANNELS, by_convolutions
from .limits import ROTATION

_FEW = 8


def rearrange(op: Rearrange, x: Value) -> Value | None:
    shape = op.infer(x.shape)
    if op.keeps_order:
        return p.reshape(x, shape)
    if len(op.order) == 2:
        return p.reshape(_rotated(x, op.sizes[0]), shape)
    last = op.order[-1]
    if (count := x.size // x.shape[0] // op.sizes[last]) <= MOST_CHANNELS and not x.infinite:
        # Rotate until the right axis is last. The others then only change places in the channels.
        axes = [*range(last + 1, len(op.sizes)), *range(last)]
        if last + 1 < len(op.sizes):
            x = _rotated(x, math.prod(op.sizes[: last + 1]))
        picks = positions([op.sizes[axis] for axis in axes])
        picks = picks.permute([axes.index(axis) for axis in op.order[:-1]]).flatten()
        return p.reshape(p.gather(_with_channels(x, count), 1, picks.tolist()), shape)
    if op.order[0] == 0 and op.sizes[0] <= _FEW:  # as for the anchors of a detection head
        rest = math.prod(op.sizes[1:])
        inner = Rearrange(op.sizes[1:], tuple(axis - 1 for axis in op.order[1:]), (rest, 1, 1))
        x = _with_channels(x, math.prod(op.sizes[:2]))
        parts = p.split(x, 1, [op.sizes[1]] * op.sizes[0])
        return p.reshape(p.cat([apply(inner, part) for part in parts], 1), shape)
    return by_convolutions(op, x)


def _divisor(number: int) -> int:
    """Find the largest divisor that is no wider than a feature map may be."""
    return next(f for f in range(min(number, MAX_WIDTH), 0, -1) if number % f == 0)


def _with_channels(x: Value, channels: int) -> Value:
    if x.shape[1] == channels:
        return x
    width = _divisor(x.size // x.shape[0] // channels)
    return p.reshape(x, (x.shape[0], channels, -1, width))


def _rotated(x: Value, count: int) -> Value:
    """Move the first ``count`` positions of each sample behind the rest. They become the width."""
    while count > 1:
        natural = 1 < x.shape[1] <= MAX_WIDTH and count % x.shape[1] == 0
        step = x.shape[1] if natural else _divisor(count)
        step = step if step > 1 else count
        x, count = apply(ops.Transpose(ROTATION), _with_channels(x, step)), count // step
    return x


def rotation_back(op: ops.Transpose, x: Value) -> Value | None:
    """Rotate twice, where two rotations were merged."""
    rotate = ops.Transpose(ROTATION)
    return apply(rotate, apply(rotate, x)) if op.order == (0, 3, 1, 2) else None


def matmul_on_axis(op: ops.MatMulOnAxis, x: Value) -> Value | None:
    """Use a few filters, or else rotate the axis to the channels, for a 1x1 convolution."""
    if not x.infinite and (filters := resampled(x, op.axis, op.matrix.tensor, _FEW)) is not None:
        return filters
    rotate = ops.Transpose(ROTATION)
    for _ in range(op.axis - 1):
        x = apply(rotate, x)
    x = p.along(x, 1, op.matrix.tensor)
    for _ in range(4 - op.axis):
        x = apply(rotate, x)
    return x
