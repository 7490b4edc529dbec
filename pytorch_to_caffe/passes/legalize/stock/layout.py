"""Moving and repeating data."""

from __future__ import annotations

import math

from ....ir import ops
from ....ir import primitives as p
from ....ir.primitives.windows import patches, window_picks
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import ALWAYS, FALLBACKS


@ALWAYS.exact(ops.Reshape)
def merge_reshapes(op: ops.Reshape, x: Value) -> Value | None:
    """Merge with a Reshape that a rule made for the same call."""
    return None if op.shape == x.shape else p.reshape(x, op.shape)


@FALLBACKS.exact(ops.Narrow)
def narrow(op: ops.Narrow, x: Value) -> Value:
    return p.split(x, op.axis, [op.start, op.length, x.shape[op.axis] - op.start - op.length])[1]


@FALLBACKS.exact(ops.Tile)
def tile(op: ops.Tile, x: Value) -> Value:
    if op.count <= 8:
        return p.cat([x] * op.count, op.axis)
    eights = p.tile(p.cat([x] * 8, op.axis), op.axis, op.count // 8)
    return p.cat([eights, *[x] * (op.count % 8)], op.axis)


@FALLBACKS.exact(ops.Transpose)
def transpose(op: ops.Transpose, x: Value) -> Value:
    """Transpose by Im2col, which swaps two adjacent runs of axes. A few swaps make any order."""
    sizes = x.shape
    wanted = [axis for axis in op.order if sizes[axis] > 1]
    current = sorted(wanted)
    for place in range(len(wanted)):
        start = end = current.index(wanted[place])
        if start == place:
            continue
        while end < len(current) and current[end] == wanted[place + end - start]:
            end += 1
        runs = current[:place], current[place:start], current[start:end], current[end:]
        x = _swap(x, *(math.prod(sizes[axis] for axis in run) for run in runs))
        current = runs[0] + runs[2] + runs[1] + runs[3]
    return p.reshape(x, op.infer(sizes))


def _swap(x: Value, outer: int, first: int, second: int, inner: int) -> Value:
    if inner == 1:  # along the width, Im2col's innermost loop is the long one
        x, window = p.reshape(x, (outer, 1, 1, -1)), (1, second)
    else:
        x, window = p.reshape(x, (outer, 1, -1, inner)), (second, 1)
    return patches(x, window, window, (0, 0), (1, 1))


@FALLBACKS.exact(ops.Im2col)
def im2col(op: ops.Im2col, x: Value) -> Value:
    channels = x.shape[1]
    return p.convolve(x, window_picks(channels, op.kernel), None, *op.window[:3], channels)


@FALLBACKS.exact(ops.DepthToSpace)
def depth_to_space(op: ops.DepthToSpace, x: Value) -> Value:
    shape, cell = op.infer(x.shape), (op.factor, op.factor)
    if not has_layer(ops.Im2col):
        return p.deconvolve(x, window_picks(shape[1], cell), stride=cell, groups=shape[1])
    cells = p.reshape(x, (*shape[:2], *cell, *x.shape[2:]))
    return p.reshape(p.permute(cells, (0, 1, 4, 2, 5, 3)), shape)
