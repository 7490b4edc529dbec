"""Positions of extrema, sorting and searching."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ....diagnostics import Unsupported
from ....diagnostics.limits import check_helper, check_integer
from ....ir import primitives as p
from ....ir.builder import builder, result_shape
from ....ir.value import Operand, Value, as_value
from ..registry import converts

Lazy = Callable[[], Value]


def first_largest(x: Value, axis: int, count: int = 1) -> Value:
    """Find the positions of the largest elements. Among equals the first wins, as in PyTorch."""
    last = x.shape[axis] - 1
    check_integer(last)
    return last - p.top_k(p.gather(x, axis, range(last, -1, -1)), axis, count, values=False)


def _signed(x: Value, largest: bool) -> Value:
    return x if largest else -x


def _position(largest: bool, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None or x.ndim == 0:
        builder().fix_batch()
        x, dim = p.reshape(x, (1, -1)), 1
    return p.reshape(first_largest(_signed(x, largest), x.axis(dim)), result_shape())


def _extremum(largest: bool, x: Value, dim: int, keepdim: bool = False) -> tuple[Lazy, Lazy]:
    return (
        lambda: p.reshape(_signed(p.largest(_signed(x, largest), [dim]), largest), result_shape()),
        lambda: _position(largest, x, dim),
    )


converts("argmax")(functools.partial(_position, True))
converts("argmin")(functools.partial(_position, False))
converts("max.dim")(functools.partial(_extremum, True))
converts("min.dim")(functools.partial(_extremum, False))


@converts("topk", note="always sorted; among equal values the first comes first")
def topk(x: Value, count: int, dim: int = -1, largest: bool = True, *_: Any) -> tuple[Any, Any]:
    if x.ndim == 0:
        return x, 0
    axis, signed = x.axis(dim), _signed(x, largest)
    return (
        lambda: _signed(p.top_k(signed, axis, count, values=True), largest),
        lambda: first_largest(signed, axis, count),
    )


@converts("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Any, Any]:
    return topk(x, x.shape[dim] if x.ndim else 1, dim, descending)


@converts("searchsorted")
def searchsorted(
    edges: Value,
    x: Operand,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    """Count the edges below each value, which needs no order and so no ``sorter``."""
    x = as_value(x)
    if edges.size == 0:
        raise Unsupported("it searches an empty sequence", "use zeros instead")
    check_helper(x.size, edges.shape[-1])
    values = p.reshape(x, (*x.shape, 1))
    if edges.ndim > 1:
        edges = p.reshape(edges, (*edges.shape[:-1], 1, edges.shape[-1]))
    passed = p.at_least(values, edges) if right or side == "right" else p.greater(values, edges)
    return p.reshape(p.total(passed, [-1]), result_shape())


@converts("bucketize")
def bucketize(x: Operand, edges: Value, **options: Any) -> Value:
    return searchsorted(edges, x, **options)
