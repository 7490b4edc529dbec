"""Operators that rearrange elements in a regular way."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, builder, result_shape
from ....ir.primitives.layout import with_rank
from ....ir.primitives.resizing import depth_to_space
from ....ir.primitives.windows import patches
from ....ir.value import Operand, Value, as_value
from ..registry import converts
from .arithmetic import cast


@converts("clone", "alias", "detach", "lift_fresh_copy", "dequantize")
def identity(x: Value, **_: Any) -> Value:
    return x


@converts("view", "_unsafe_view", "_reshape_alias", "unsqueeze")
def view(x: Value, *_: Any) -> Value:
    return p.reshape(x, result_shape())


@converts("flatten")
def flatten(x: Value, *_: Any) -> Value:
    # A node even if nothing changes, so that an nn.Flatten module is in the name map.
    return apply(ops.Reshape(result_shape()), x)


@converts("squeeze")
def squeeze(x: Value, dims: Any = None) -> Value:
    if dims is None and x.shape[:1] == (1,):
        builder().fix_batch()
    return p.reshape(x, result_shape())


converts("permute")(p.permute)


@converts("transpose", "t")
def transpose(x: Value, first: int = 0, second: int = -1) -> Value:
    swap = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return p.permute(x, [swap.get(axis, axis) for axis in range(x.ndim)])


@converts("expand")
def expand(x: Value, *_: Any, **__: Any) -> Value:
    return p.expand(x, result_shape())


@converts("repeat")
def repeat(x: Value, counts: Sequence[int]) -> Value:
    x = with_rank(x, len(counts))
    for axis, count in enumerate(counts):
        x = p.tile(x, axis, count)
    return x


@converts("fill")
def fill(x: Value, value: Operand) -> Value:
    return p.expand(as_value(value), x.shape)


@converts("zero")
def zero(x: Value) -> Value:
    return fill(x, 0.0)


@converts("copy")
def copy(x: Value, source: Value, non_blocking: bool = False) -> Value:
    return p.expand(cast(source, x.dtype), x.shape)


@converts("slice")
def slice_(
    x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    axis = x.axis(dim)
    kept = range(x.shape[axis])[start:end:step]
    return p.narrow(x, axis, kept.start, len(kept)) if step == 1 else p.gather(x, axis, kept)


@converts("select")
def select(x: Value, dim: int, index: int) -> Value:
    return p.reshape(p.narrow(x, x.axis(dim), index % x.shape[dim], 1), result_shape())


@converts("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def split(x: Value, _: Any, dim: int = 0) -> list[Value]:
    return p.split(x, x.axis(dim), [result.shape[dim] for result in builder().results])


@converts("unbind")
def unbind(x: Value, dim: int = 0) -> list[Value]:
    return [p.reshape(part, result_shape()) for part in p.split(x, x.axis(dim), [1] * x.shape[dim])]


@converts("cat")
def cat(parts: Sequence[Value], dim: int = 0) -> Value:
    return p.cat(parts, dim)


@converts("stack")
def stack(parts: Sequence[Value], dim: int = 0) -> Value:
    shape = result_shape()
    axis = dim % len(shape)
    if axis == len(shape) - 1:
        return p.cat([p.reshape(part, (*part.shape, 1)) for part in parts], axis)
    return p.reshape(p.cat(parts, axis), shape)


@converts("flip")
def flip(x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.ndim else ():
        x = p.gather(x, x.axis(dim), range(x.shape[dim])[::-1])
    return x


@converts("roll")
def roll(x: Value, shifts: Sequence[int], dims: Sequence[int] = ()) -> Value:
    if not dims:
        return p.reshape(roll(p.reshape(x, (-1,)), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = p.gather(x, x.axis(dim), torch.arange(x.shape[dim]).roll(shift).tolist())
    return x


@converts("constant_pad_nd")
def constant_pad(x: Value, amounts: Sequence[int], value: float = 0.0) -> Value:
    return p.pad(x, _margins(x, amounts), value)


def _pad_from_inside(mode: str, x: Value, amounts: Sequence[int]) -> Value:
    for axis, margin in enumerate(_margins(x, amounts)):
        sources = F.pad(torch.arange(x.shape[axis]).double()[None, None], margin, mode)
        x = p.gather(x, axis, sources.flatten().long().tolist())
    return x


for _rank in (1, 2, 3):
    converts(f"reflection_pad{_rank}d")(functools.partial(_pad_from_inside, "reflect"))
    converts(f"replication_pad{_rank}d")(functools.partial(_pad_from_inside, "replicate"))


@converts("pad")
def pad(
    x: Value, amounts: Sequence[int], mode: str = "constant", value: float | None = None
) -> Value:
    if mode == "constant":
        return constant_pad(x, amounts, value or 0.0)
    return _pad_from_inside(mode, x, amounts)


def _margins(x: Value, amounts: Sequence[int]) -> list[tuple[int, int]]:
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@converts("pixel_shuffle")
def pixel_shuffle(x: Value, factor: int) -> Value:
    return p.reshape(depth_to_space(p.reshape(x, (-1, *x.shape[-3:])), factor), result_shape())


@converts("pixel_unshuffle")
def pixel_unshuffle(x: Value, factor: int) -> Value:
    cell = (factor, factor)
    cells = patches(p.reshape(x, (-1, *x.shape[-3:])), cell, cell, (0, 0), (1, 1))
    return p.reshape(cells, result_shape())


@converts("channel_shuffle")
def channel_shuffle(x: Value, groups: int) -> Value:
    grouped = p.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return p.reshape(p.move_axis(grouped, 1, 2), x.shape)
