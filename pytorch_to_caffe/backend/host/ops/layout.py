"""The op types that move, repeat, pick or resample data."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

from ....ir import ops
from ....ir.plan import Transfer
from ....ir.shapes import resized
from ..writer import Axes, Sizes, T, Writer
from .table import writes


@writes(ops.Constant)
def constant(w: Writer[T], op: ops.Constant) -> T:
    return w.constant("values", op.value.tensor)


@writes(ops.Reshape, ops.Flatten, ops.Dropout, Transfer)
def reshape(w: Writer[T], op: ops.Reshape | ops.Flatten | ops.Dropout | Transfer, x: T) -> T:
    return w.reshape(x, op.infer(x.shape))


@writes(ops.Transpose)
def transpose(w: Writer[T], op: ops.Transpose, x: T) -> T:
    return w.transpose(x, op.order)


@writes(ops.Concat)
def concat(w: Writer[T], op: ops.Concat, *parts: T) -> T:
    return w.concat(parts, op.axis)


@writes(ops.Slice)
def split(w: Writer[T], op: ops.Slice, x: T) -> list[T]:
    starts = itertools.accumulate(op.sizes, initial=0)
    return [w.narrow(x, op.axis, *part) for part in zip(starts, op.sizes, strict=False)]


@writes(ops.Narrow)
def narrow(w: Writer[T], op: ops.Narrow, x: T) -> T:
    return w.narrow(x, op.axis, op.start, op.length)


@writes(ops.Tile)
def tile(w: Writer[T], op: ops.Tile, x: T) -> T:
    if x.shape[op.axis] == 1:
        return w.expand(x, op.infer(x.shape))
    single = (*x.shape[: op.axis], 1, *x.shape[op.axis :])
    copies = w.expand(w.reshape(x, single), resized(single, op.axis, op.count))
    return w.reshape(copies, op.infer(x.shape))


@writes(ops.Pad, ops.Crop)
def pad(w: Writer[T], op: ops.Pad | ops.Crop, x: T) -> T:
    """Pad and cut. It pads first, because one side may cut more than the whole input."""
    shape = op.infer(x.shape)
    margins = ((0, 0),) * (len(shape) - len(op.margins)) + op.margins
    if shape and max(map(max, margins)) > 0:
        wider = tuple((max(before, 0), max(after, 0)) for before, after in margins)
        x = w.pad(x, wider, op.value if isinstance(op, ops.Pad) else 0.0)
    for axis, (before, _) in enumerate(margins):
        if x.shape[axis] != shape[axis]:
            x = w.narrow(x, axis, max(-before, 0), shape[axis])
    return x


@writes(ops.DepthToSpace)
def depth_to_space(w: Writer[T], op: ops.DepthToSpace, x: T) -> T:
    shape = op.infer(x.shape)
    cells = w.reshape(x, (*shape[:2], op.factor, op.factor, *x.shape[2:]))
    return w.reshape(w.transpose(cells, (0, 1, 4, 2, 5, 3)), shape)


def picked(w: Writer[T], x: T, axis: int, indices: Tensor) -> T:
    shape, picks = resized(x.shape, axis, len(indices)), w.constant("indices", indices)
    return w.call("gather", shape, x, picks, Axes(x.shape, axis), Sizes([len(indices)]))


@writes(ops.Gather)
def gather(w: Writer[T], op: ops.Gather, x: T) -> T:
    return picked(w, x, op.axis, op.indices)


@writes(ops.Lookup)
def lookup(w: Writer[T], op: ops.Lookup, table: T, ids: T) -> T:
    return w.lookup(table, ids)


@writes(ops.Im2col)
def im2col(w: Writer[T], op: ops.Im2col, x: T) -> T:
    shape = op.infer(x.shape)
    x = pad(w, ops.Pad(tuple((amount, amount) for amount in op.window.pad)), x)
    for n, (stride, dilation) in enumerate(zip(op.window.stride, op.window.dilation, strict=True)):
        taps, starts = torch.arange(op.kernel[n]) * dilation, torch.arange(shape[2 + n]) * stride
        x = picked(w, x, 2 + n, (taps[:, None] + starts).flatten())
    windows = w.reshape(x, (*x.shape[:2], op.kernel[0], shape[2], op.kernel[1], shape[3]))
    return w.reshape(w.transpose(windows, (0, 1, 2, 4, 3, 5)), shape)


@writes(ops.Resize)
def resize(w: Writer[T], op: ops.Resize, x: T) -> T:
    """Resample one axis after the other, each output from the few inputs that it depends on."""
    for place in reversed(range(len(op.size))):
        axis = len(x.shape) - len(op.size) + place
        if op.mode.startswith("nearest"):
            x = picked(w, x, axis, op.sources(place, x.shape[axis]))
        else:
            matrix, used = op.matrix(place, x.shape[axis]), op.reach(place, x.shape[axis])
            x = _resampled(w, x, axis, matrix, used)
    return x


def _resampled(w: Writer[T], x: T, axis: int, matrix: Tensor, used: Tensor) -> T:
    taps = max(int(used.sum(1).max()), 1)
    indices = (~used).sort(dim=1, stable=True).indices[:, :taps]
    factors = matrix.gather(1, indices)
    if taps == 1 and factors.eq(1).all():
        return picked(w, x, axis, indices[:, 0])
    sources = w.constant("indices", indices.where(used.gather(1, indices), -1))
    settings = Axes(x.shape, axis), Sizes([len(matrix), taps])
    shape = resized(x.shape, axis, len(matrix))
    return w.call("resample", shape, x, sources, w.constant("factors", factors), *settings)
