"""Writing by index. The indices may be fixed or depend on the input."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....diagnostics import Unsupported
from ....diagnostics.limits import check_helper
from ....ir import primitives as p
from ....ir.primitives.indexing import positions
from ....ir.primitives.layout import with_rank
from ....ir.value import Operand, Value, as_value
from ....ir.weight import as_array
from ..registry import converts
from .indexing import Indices, advanced_index, fixed


def scatter_rows(base: Value, index: Value, values: Value, accumulate: bool = False) -> Value:
    """Set ``base[r, index[r, j]] = values[r, j]``, by comparing every index with every place."""
    (rows, places), count = base.shape, index.shape[1]
    check_helper(rows, places, count)
    hits = p.equal(p.reshape(index, (rows, 1, count)), torch.arange(places)[:, None])
    if accumulate:
        sums = p.total(hits * p.reshape(values, (rows, 1, count)), [2])
        return base + p.reshape(sums, base.shape)
    # Rank the writers above the old value, so that the last one wins.
    own = torch.arange(places)
    winner = p.largest(hits * (places + torch.arange(count)), [2])
    source = p.maximum(p.reshape(winner, base.shape), own)
    starts = torch.arange(rows)[:, None] * (places + count)
    return p.lookup(p.reshape(p.cat([base, values], 1), (-1,)), source + starts)


def _put_fixed(x: Value, index: Tensor, values: Value, accumulate: bool) -> Value:
    if index.numel() == 0:
        return x
    if not accumulate:
        return p.put(x, index, values)
    values, places = p.expand(values, index.shape), as_array(index.reshape(-1))
    waiting = np.arange(places.size)
    while waiting.size:  # one round for each time that a place is named
        distinct, first = np.unique(places[waiting], return_index=True)
        where, which = torch.from_numpy(distinct), torch.from_numpy(waiting[first])
        x = p.put(x, where, p.take(x, where) + p.take(values, which))
        waiting = np.delete(waiting, first)
    return x


@converts("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(
    x: Value, indices: Indices, values: Value, accumulate: bool = False, *_: Any
) -> Value:
    given = [index for index in indices if index is not None]
    if all(index.is_constant for index in given):
        index = positions(x.shape)[fixed(indices)]
        return _put_fixed(x, index, _fitted(values, index.ndim), accumulate)
    if any(index.dtype in (torch.bool, torch.uint8) and not index.is_constant for index in given):
        mask, start = given[0], [index is None for index in indices].index(False)
        after = x.ndim - start - mask.ndim
        if len(given) > 1 or values.size != torch.Size(values.shape[values.ndim - after :]).numel():
            raise Unsupported(
                "the number of values that it writes depends on the data", "use torch.where"
            )
        values = _fitted(values, after)
        return p.select(
            p.reshape(mask, mask.shape + (1,) * after), x + values if accumulate else values, x
        )
    places = advanced_index(as_value(positions(x.shape)), indices)
    values = p.expand(_fitted(values, places.ndim), places.shape)
    x_row, places, values = (p.reshape(value, (1, -1)) for value in (x, places, values))
    return p.reshape(scatter_rows(x_row, places, values, accumulate), x.shape)


def _fitted(values: Value, ndim: int) -> Value:
    """Drop the leading axes of size 1 that an assignment ignores."""
    return p.reshape(values, values.shape[max(values.ndim - ndim, 0) :])


@converts("scatter")
def scatter(x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
    if reduce not in (None, "add"):
        raise Unsupported(f"Caffe cannot scatter with reduce={reduce!r}")
    if index.size == 0:
        return x
    shape, axis, accumulate = x.shape, x.axis(dim), reduce == "add"
    x, index = with_rank(x, 1), with_rank(index, 1)
    values = as_value(source)
    values = _corner(values, index.shape) if values.ndim else p.expand(values, index.shape)
    if index.is_constant:
        places = positions(x.shape).gather(axis, index.tensor.long())
        return p.reshape(_put_fixed(x, places, values, accumulate), shape)
    touched = tuple(x.shape[a] if a == axis else size for a, size in enumerate(index.shape))
    last = [p.move_axis(value, axis, -1) for value in (_corner(x, touched), index, values)]
    base, index, values = (p.reshape(value, (-1, value.shape[-1])) for value in last)
    block = p.reshape(scatter_rows(base, index, values, accumulate), last[0].shape)
    places = positions(x.shape)[tuple(map(slice, touched))]
    return p.reshape(p.put(x, places, p.move_axis(block, -1, axis)), shape)


def _corner(x: Value, shape: tuple[int, ...]) -> Value:
    for axis, size in enumerate(shape):
        x = p.narrow(x, axis, 0, size)
    return x


@converts("scatter_add")
def scatter_add(x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(x, dim, index, source, "add")


@converts("slice_scatter")
def slice_scatter(
    x: Value, source: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    places = positions(x.shape)[(slice(None),) * x.axis(dim) + (slice(start, end, step),)]
    return _put_fixed(x, places, source, accumulate=False)


@converts("select_scatter")
def select_scatter(x: Value, source: Value, dim: int, index: int) -> Value:
    return p.put(x, positions(x.shape).select(dim, index), source)
