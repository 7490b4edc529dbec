"""Reshaping, transposing, slicing, joining, repeating and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from .. import ops
from ..builder import apply, builder
from ..ops.layout import flat_margins
from ..shapes import resized
from ..value import Value, as_value
from ..weight import without_repeats


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """Give ``x`` another shape, of which one size may be -1."""
    shape = tuple(x.size // -math.prod(shape) if size == -1 else size for size in shape)
    if x.data is not None:
        return as_value(x.data.reshape(shape))
    if shape == x.shape:
        return x
    sources = builder().reshaped_from
    source = sources.get(builder().blob(x), x)
    if shape == source.shape:
        return source.typed(x.dtype)
    (result,) = builder().add(ops.Reshape(shape), [source])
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
    return apply(ops.Transpose(order), x).typed(x.dtype)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(x.axis(destination), order.pop(source))
    return permute(x, order)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    """Cut an axis into parts of these sizes."""
    if x.data is not None:
        return [as_value(part) for part in x.data.split(list(sizes), axis)]
    filled = tuple(size for size in sizes if size)
    parts = iter(builder().apply(ops.Slice(axis, filled), [x]) if len(filled) > 1 else [x])
    empty = as_value(torch.empty(resized(x.shape, axis, 0)))
    return [next(parts).typed(x.dtype) if size else empty for size in sizes]


def narrow(x: Value, axis: int, start: int, length: int) -> Value:
    """Keep one range of an axis."""
    if x.is_constant or length in (0, x.shape[axis]):
        return split(x, axis, [start, length, x.shape[axis] - start - length])[1].typed(x.dtype)
    return apply(ops.Narrow(axis, start, length), x).typed(x.dtype)


def cat(parts: Sequence[Value], axis: int) -> Value:
    parts = [part for part in parts if part.size]
    axis = parts[0].axis(axis)
    if len(parts) == 1:
        return parts[0]
    if all(part.is_constant for part in parts):
        return as_value(torch.cat([part.tensor for part in parts], axis))
    joined = apply(ops.Concat(axis), *parts)
    return joined if any(part.is_float for part in parts) else joined.typed(torch.int64)


def tile(x: Value, axis: int, count: int) -> Value:
    """Lay ``count`` copies of ``x`` end to end."""
    if x.is_constant or count == 1:
        return cat([x] * count, axis)
    return apply(ops.Tile(axis, count), x).typed(x.dtype)


def pad(x: Value, margins: Sequence[tuple[int, int]], value: float = 0.0) -> Value:
    """Pad each axis by ``(before, after)``. A negative margin cuts."""
    if x.data is not None:
        return as_value(F.pad(x.data, flat_margins(margins), value=value))
    if margins and any(margins[0]):
        builder().fix_batch()
    pairs = tuple((before, after) for before, after in margins)
    return apply(ops.Pad(pairs, value), x) if any(map(any, pairs)) else x


def crop(x: Value, margins: ops.Margins) -> Value:
    """Cut the height and width of a feature map by these negative margins."""
    return apply(ops.Crop(margins), x) if any(map(any, margins)) else x


def with_rank(x: Value, ndim: int) -> Value:
    """Put axes of size 1 in front of ``x``, up to this rank."""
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
    """Shrink a constant to size 1 on each axis that it does not vary along."""
    if x.data is None or x.size <= 1:
        return x
    data = without_repeats(x.data)
    for axis, size in enumerate(data.shape):
        if size > 1 and torch.equal(data, data.narrow(axis, 0, 1).expand_as(data)):
            data = data.narrow(axis, 0, 1)
    return as_value(data)


def expand_in_net(x: Value, shape: Sequence[int]) -> Value:
    """Expand ``x`` so that a constant is stored small, and repeated by layers."""
    if x.is_constant:
        small = with_rank(compact(x), len(shape))
        x = Value(small.shape, x.dtype, builder().blob(small))
    return expand(x, shape)
