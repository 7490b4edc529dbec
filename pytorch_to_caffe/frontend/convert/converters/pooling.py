"""Pooling over one, two or three axes: plain, adaptive, with indices, and its inverse."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ....diagnostics.limits import check_integer
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, result_shape
from ....ir.primitives.indexing import positions
from ....ir.primitives.windows import pooling_indices
from ....ir.shapes import Shape, resized
from ....ir.value import Value, as_value
from ..registry import converts
from .convolution import per_axis
from .scattering import scatter_rows
from .sorting import first_largest

Sizes = Sequence[int]


def _pool(x: Value, method: str, kernel: Shape, stride: Shape, pad: Shape) -> Value:
    """Pool the last axes. Caffe pools two, so one gets a second, and three take two turns."""
    rank, size = len(kernel), result_shape()[-len(kernel) :]
    if rank == 3 and kernel[0] == 1:  # it only picks planes, and a chip can do that
        x = p.gather(x, x.ndim - 3, range(0, x.shape[-3], stride[0]))
        return _pool(x, method, kernel[1:], stride[1:], pad[1:])
    batch = x.shape[0] if x.ndim >= rank + 2 else 1
    if rank > 1:
        planes = p.reshape(x, (batch, -1, *x.shape[-2:]))
        y = p.pool(planes, method, kernel[-2:], stride[-2:], pad[-2:], size[-2:])
    if rank != 2:
        rest = math.prod(size[1:])
        lines = p.reshape(y if rank == 3 else x, (batch, -1, x.shape[-rank], rest))
        y = p.pool(lines, method, (kernel[0], 1), (stride[0], 1), (pad[0], 0), (size[0], rest))
    return p.reshape(y, result_shape())


def avg_pool(
    rank: int,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    pad: Sizes = (0,),
    ceil_mode: bool = False,
    *divisor: Any,
) -> Value:
    window = [per_axis(values, rank) for values in (kernel, stride or kernel, pad)]
    pooled = _pool(x, "AVE", *window)
    if not divisor:
        return pooled
    # Caffe always counts the padding. What PyTorch makes of ones gives the correction.
    average, ones = getattr(F, f"avg_pool{rank}d"), torch.ones(1, 1, *x.shape[-rank:])
    ratio = (average(ones, *window, ceil_mode, *divisor) / average(ones, *window, ceil_mode))[0, 0]
    if ratio.min() != ratio.max():
        return pooled * ratio
    return pooled if ratio.max() == 1 else pooled * float(ratio.max())


def max_pool(
    rank: int,
    x: Value,
    kernel: Sizes,
    stride: Sizes = (),
    pad: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Any, Any]:
    kernel, stride, pad, dilation = (
        per_axis(values, rank) for values in (kernel, stride or kernel, pad, dilation)
    )
    size = result_shape()[-rank:]

    def windows() -> list[Tensor]:
        axes = zip(x.shape[-rank:], size, kernel, stride, pad, dilation, strict=True)
        return [_window_table(*axis) for axis in axes]

    def indices() -> Value:
        if x.ndim == 4 and dilation == (1, 1):
            check_integer(math.prod(x.shape[2:]))
            return replace(pooling_indices(x, kernel, stride, pad, size), windows=tuple(windows()))
        return _window_indices(x, windows())

    if max(dilation) > 1:
        return _window_maxima(x, windows()), indices
    return _pool(x, "MAX", kernel, stride, pad), indices


def _window_table(size: int, count: int, kernel: int, stride: int, pad: int, step: int) -> Tensor:
    starts = range(-pad, count * stride - pad, stride)
    windows = (range(start, start + kernel * step, step) for start in starts)
    return _table([[i for i in window if 0 <= i < size] for window in windows])


def _adaptive_windows(rank: int, x: Value) -> list[list[range]]:
    return [
        [range(o * n // count, -(-(o + 1) * n // count)) for o in range(count)]
        for n, count in zip(x.shape[-rank:], result_shape()[-rank:], strict=True)
    ]


def _pool_if_regular(x: Value, method: str, axes: list[list[range]]) -> Value | None:
    kernels = [{len(window) for window in windows} for windows in axes]
    strides = [{b.start - a.start for a, b in itertools.pairwise(w)} or {1} for w in axes]
    if any(len(values) > 1 or 0 in values for values in kernels + strides):
        return None
    return _pool(x, method, tuple(map(min, kernels)), tuple(map(min, strides)), (0,) * len(axes))


def adaptive_avg_pool(rank: int, x: Value, _: Sizes) -> Value:
    axes = _adaptive_windows(rank, x)
    if (pooled := _pool_if_regular(x, "AVE", axes)) is not None:
        return pooled
    return apply(ops.Resize("area", result_shape()[-rank:]), x)


def adaptive_max_pool(rank: int, x: Value, _: Sizes) -> tuple[Any, Any]:
    axes = _adaptive_windows(rank, x)
    tables, pooled = list(map(_table, axes)), _pool_if_regular(x, "MAX", axes)
    maxima = _window_maxima(x, tables) if pooled is None else pooled
    return maxima, lambda: _window_indices(x, tables)


def _table(windows: Sequence[Sequence[int]]) -> Tensor:
    """List the positions in each window, as a row. A short one repeats its last position."""
    width = max(map(len, windows))
    return torch.tensor([[*window, *[window[-1]] * (width - len(window))] for window in windows])


def _window_maxima(x: Value, tables: Sequence[Tensor]) -> Value:
    for axis, table in enumerate(tables, x.ndim - len(tables)):
        members = p.gather(x, axis, table.flatten().tolist())
        members = p.reshape(members, (*x.shape[:axis], *table.shape, *x.shape[axis + 1 :]))
        x = p.reshape(p.largest(members, [axis + 1]), resized(x.shape, axis, len(table)))
    return x


def _window_indices(x: Value, tables: Sequence[Tensor]) -> Value:
    rank, plane = len(tables), x.shape[-len(tables) :]
    members = torch.zeros((), dtype=torch.int64)  # becomes (*result, *window)
    for axis, table in enumerate(tables):
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = table.shape
        members = members * plane[axis] + table.reshape(shape)
    members = members.flatten(0, rank - 1).flatten(1)
    values = p.gather(p.reshape(x, (-1, math.prod(plane))), 1, members.flatten().tolist())
    winner = first_largest(p.reshape(values, (-1, *members.shape)), 2)
    found = p.lookup(as_value(members.flatten()), winner + positions(members.shape)[:, :1])
    return replace(p.reshape(found, result_shape()), windows=tuple(tables))


def max_unpool(rank: int, x: Value, indices: Value, size: Sizes, *_: Any) -> Value:
    plane, cells = math.prod(size), math.prod(x.shape[-rank:])
    if indices.windows is None or len(indices.windows) != rank:
        rows = p.reshape(indices, (-1, cells)), p.reshape(x, (-1, cells))
        zeros = as_value(torch.zeros(()).expand(x.size // cells, plane))
        return p.reshape(scatter_rows(zeros, *rows), result_shape())
    # Each position can be filled only by the few windows that held it.
    holders = [
        _table([(table == i).any(1).nonzero().flatten().tolist() or [0] for i in range(n)])
        for table, n in zip(indices.windows, size, strict=True)
    ]
    result = as_value(0.0)
    for choice in itertools.product(*(table.T.tolist() for table in holders)):
        value, index = x, indices
        for axis, picks in enumerate(choice, x.ndim - rank):
            value, index = p.gather(value, axis, picks), p.gather(index, axis, picks)
        result = p.select(p.equal(index, positions(size)), value, result)
    return result


def _values_only(convert: Any) -> Any:
    return lambda *args: convert(*args)[0]


for _rank in (1, 2, 3):
    _max_pool = functools.partial(max_pool, _rank)
    converts(f"max_pool{_rank}d")(_values_only(_max_pool))
    converts(f"max_pool{_rank}d_with_indices")(_max_pool)
    converts(f"avg_pool{_rank}d")(functools.partial(avg_pool, _rank))
    converts(f"adaptive_max_pool{_rank}d")(functools.partial(adaptive_max_pool, _rank))
    _names = f"adaptive_avg_pool{_rank}d", f"_adaptive_avg_pool{_rank}d"
    converts(*_names)(functools.partial(adaptive_avg_pool, _rank))
    converts(f"max_unpool{_rank}d")(functools.partial(max_unpool, _rank))
