"""Reading by index. The indices may be fixed or depend on the input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from ....diagnostics.limits import check_helper
from ....ir import primitives as p
from ....ir.builder import result_shape
from ....ir.primitives.indexing import positions
from ....ir.value import Value, as_value
from ..registry import converts

Indices = Sequence[Value | None]


@converts("embedding")
def embedding(weight: Value, ids: Value, *_: Any) -> Value:
    if ids.is_constant:
        return p.take(weight, positions(weight.shape)[ids.tensor])
    return p.lookup(weight, ids)


@converts("index_select")
def index_select(x: Value, dim: int, index: Value) -> Value:
    x, axis = p.reshape(x, x.shape or (1,)), x.axis(dim)
    if index.is_constant:
        picked = p.gather(x, axis, index.tensor.reshape(-1).tolist())
    else:
        picked = p.move_axis(p.lookup(p.move_axis(x, axis, 0), p.reshape(index, (-1,))), 0, axis)
    return p.reshape(picked, result_shape())


@converts("repeat_interleave.self_int")
def repeat_interleave(x: Value, repeats: int, dim: int | None = None, **_: Any) -> Value:
    x, axis = (p.reshape(x, (-1,)), 0) if dim is None else (x, x.axis(dim))
    return p.gather(x, axis, torch.arange(x.shape[axis]).repeat_interleave(repeats).tolist())


@converts("gather")
def gather(x: Value, dim: int, index: Value, **_: Any) -> Value:
    if index.is_constant:
        return p.take(x, positions(x.shape).gather(dim, index.tensor.long()))
    starts = positions(x.shape).gather(dim, torch.zeros(index.shape, dtype=torch.int64))
    return p.lookup(p.reshape(x, (-1,)), index * math.prod(x.shape[x.axis(dim) + 1 :]) + starts)


@converts("take")
def take(x: Value, index: Value) -> Value:
    return advanced_index(p.reshape(x, (-1,)), [index])


@converts("masked_select", note="with a constant mask only")
def masked_select(x: Value, mask: Value) -> Value:
    return p.take(x, positions(x.shape).masked_select(mask.tensor))


@converts("index", "_unsafe_index", note="a mask must be constant")
def advanced_index(x: Value, indices: Indices) -> Value:
    if all(index is None or index.is_constant for index in indices):
        return p.take(x, positions(x.shape)[fixed(indices)])
    given = {axis: index for axis, index in enumerate(_without_masks(indices)) if index is not None}
    rest = [axis for axis in range(x.ndim) if axis not in given]
    row = as_value(0)
    for axis, index in given.items():
        wrapped = index + p.greater(0, index) * x.shape[axis]
        row = wrapped if axis == min(given) else row * x.shape[axis] + wrapped
    table = p.reshape(p.permute(x, [*given, *rest]), (-1, *(x.shape[axis] for axis in rest)))
    found = p.lookup(table, row)
    # NumPy's rule: adjacent indices leave their result in place, and others put it first.
    before = min(given) if max(given) - min(given) + 1 == len(given) else 0
    axes = list(range(found.ndim))
    return p.permute(
        found, axes[row.ndim :][:before] + axes[: row.ndim] + axes[row.ndim + before :]
    )


def fixed(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index.tensor for index in indices)


def _without_masks(indices: Indices) -> list[Value | None]:
    plain: list[Value | None] = []
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            plain += map(as_value, index.tensor.nonzero(as_tuple=True))
        else:
            plain.append(index)
    return plain


@converts("one_hot", note="num_classes must be given")
def one_hot(ids: Value, *_: Any) -> Value:
    check_helper(*result_shape())
    return p.equal(p.reshape(ids, (*ids.shape, 1)), torch.arange(result_shape()[-1]))
