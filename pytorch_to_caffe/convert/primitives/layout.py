"""Reshaping, transposing, slicing, joining and repeating."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import torch

from ...ir.shapes import Shape
from ..builder import builder, has_layer, layer, may_be_infinite, primitive
from ..value import Value, as_value


def resized(shape: Sequence[int], axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def around(x: Value, first: int, last: int | None = None) -> tuple[int, int, int]:
    """The number of elements before, in and after a run of axes."""
    end = (first if last is None else last) + 1
    return math.prod(x.shape[:first]), math.prod(x.shape[first:end]), math.prod(x.shape[end:])


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One size may be -1."""
    shape = tuple(x.size // -math.prod(shape) if size == -1 else size for size in shape)
    if x.data is not None:
        return as_value(x.data.reshape(shape))
    if shape == x.shape:
        return x
    sources = builder().reshaped_from
    source = sources.get(builder().blob(x), x)
    if shape == source.shape:
        return source.typed(x.dtype)
    result = layer("Reshape", source, shape=shape)
    sources[builder().blob(result)] = source
    return result.typed(x.dtype)


def permute(x: Value, order: Sequence[int]) -> Value:
    order = tuple(x.axis(dim) for dim in order)
    if x.data is not None:
        return as_value(x.data.permute(order))
    if order and order[0] != 0:
        builder().fix_batch()
    shape = tuple(x.shape[axis] for axis in order)
    moving = [axis for axis in order if x.shape[axis] > 1]
    if moving == sorted(moving):
        return reshape(x, shape)
    # Not a Caffe layer: the passes merge these, and `transposition` then spells what is left.
    return layer("Transpose", x, shape=shape, order=order).typed(x.dtype)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(x.axis(destination), order.pop(source))
    return permute(x, order)


@primitive()
def transposition(x: Value, order: Shape) -> Value:
    """Im2col swaps two adjacent runs of axes, and a few swaps make any order."""
    if has_layer("Permute"):
        return layer("Permute", x, shape=[x.shape[axis] for axis in order], order=order)
    sizes = x.shape
    wanted = [axis for axis in order if sizes[axis] > 1]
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
    return reshape(x, [sizes[axis] for axis in order])


def _swap(x: Value, outer: int, first: int, second: int, inner: int) -> Value:
    if inner == 1:  # along the width, Im2col's innermost loop is the long one
        x, window, shape = reshape(x, (outer, 1, 1, -1)), (1, second), (outer, second, 1, first)
    else:
        x, window, shape = (
            reshape(x, (outer, 1, -1, inner)),
            (second, 1),
            (outer, second, first, inner),
        )
    return layer("Im2col", x, shape=shape, kernel_size=window, stride=window)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    if x.data is not None:
        return [as_value(part) for part in x.data.split(list(sizes), axis)]
    filled = [size for size in sizes if size]
    parts = iter(slices(x, axis, filled) if len(filled) > 1 else [x])
    empty = as_value(torch.empty(resized(x.shape, axis, 0)))
    return [next(parts).typed(x.dtype) if size else empty for size in sizes]


@primitive()
def slices(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    shapes = [resized(x.shape, axis, size) for size in sizes]
    points = list(itertools.accumulate(sizes[:-1]))
    return builder().add("Slice", [x], shapes, {"axis": axis, "slice_point": points})


def narrow(x: Value, axis: int, start: int, length: int) -> Value:
    plain = x.is_constant or length in (0, x.shape[axis])
    return (narrowing.stock if plain else narrowing)(x, axis, start, length).typed(x.dtype)


@primitive()
def narrowing(x: Value, axis: int, start: int, length: int) -> Value:
    return split(x, axis, [start, length, x.shape[axis] - start - length])[1]


def cat(parts: Sequence[Value], axis: int) -> Value:
    parts = [part for part in parts if part.size]
    axis = parts[0].axis(axis)
    if len(parts) == 1:
        return parts[0]
    if all(part.is_constant for part in parts):
        return as_value(torch.cat([part.tensor for part in parts], axis))
    shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    joined = layer("Concat", *parts, shape=shape, axis=axis)
    return joined if any(part.is_float for part in parts) else joined.typed(torch.int64)


def tile(x: Value, axis: int, count: int) -> Value:
    """``count`` copies of ``x``, end to end."""
    if x.is_constant or count == 1 or (count <= 8 and not has_layer("Tile")):
        return cat([x] * count, axis)
    if has_layer("Tile"):
        shape = resized(x.shape, axis, x.shape[axis] * count)
        return layer("Tile", x, shape=shape, axis=axis, tiles=count).typed(x.dtype)
    return cat([tile(cat([x] * 8, axis), axis, count // 8), *[x] * (count % 8)], axis)


def with_rank(x: Value, ndim: int) -> Value:
    """``x`` with axes of size 1 in front."""
    if x.ndim < ndim and not x.is_constant:
        builder().fix_batch()
    return reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def expand(x: Value, shape: Sequence[int]) -> Value:
    if x.data is not None:
        return as_value(x.data.expand(tuple(shape)))
    x = with_rank(x, len(shape))
    for axis in reversed(range(x.ndim)):
        x = tile(x, axis, shape[axis] // x.shape[axis])
    return x


def compact(x: Value) -> Value:
    """A constant with size 1 on each axis that it does not vary along."""
    if x.data is None or x.size <= 1:
        return x
    data = x.data[tuple(slice(None if step else 1) for step in x.data.stride())]
    for axis, size in enumerate(data.shape):
        if size > 1 and torch.equal(data, data.narrow(axis, 0, 1).expand_as(data)):
            data = data.narrow(axis, 0, 1)
    return as_value(data)


def expand_in_net(x: Value, shape: Sequence[int]) -> Value:
    """Like ``expand``, but a constant is stored small and repeated by layers."""
    if x.is_constant:
        small = with_rank(compact(x), len(shape))
        x = Value(small.shape, x.dtype, builder().blob(small), infinite=may_be_infinite(small))
    return expand(x, shape)
