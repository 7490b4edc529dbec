"""Sums, extrema, moments and running totals."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ....ir import primitives as p
from ....ir.builder import result_dtype, result_shape
from ....ir.primitives.reductions import halving, scan
from ....ir.value import Value
from ..registry import converts
from .arithmetic import cast
from .comparisons import as_boolean

Dims = int | Sequence[int] | None
Reduce = Callable[[Value, list[int]], Value]

_LONGEST_TRIANGLE = 512  # past this, a running sum by one matrix costs more than it saves


def axes_of(x: Value, dims: Dims) -> list[int]:
    """Count dims from the front. No dims mean all of them."""
    dims = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return [x.axis(dim) for dim in dims] if x.ndim else []


def _reduce(reduce: Reduce, x: Value, dims: Dims = None, *_: Any, dtype: Any = None) -> Value:
    return p.reshape(reduce(cast(x, dtype), axes_of(x, dims)), result_shape())


def smallest(x: Value, axes: list[int]) -> Value:
    return -p.largest(-x, axes)


def _product(x: Value, axes: list[int]) -> Value:
    return functools.reduce(lambda y, axis: halving(y, axis, operator.mul), axes, x)


def _logsumexp(x: Value, axes: list[int]) -> Value:
    limit = torch.finfo(torch.float32).max  # a row of -inf must not subtract it from itself
    shift = p.clamp(p.largest(x, axes), -limit, limit) if x.infinite else p.largest(x, axes)
    return p.log(p.total(p.exp(x - shift), axes)) + shift


def _sum(x: Value, axes: list[int]) -> Value:
    return as_boolean(p.total(x, axes)) if result_dtype() == torch.bool else p.total(x, axes)


_REDUCTIONS: dict[tuple[str, ...], Reduce] = {
    ("sum",): _sum,
    ("mean",): p.mean,
    ("prod",): _product,
    ("amax", "max"): p.largest,
    ("amin", "min"): smallest,
    ("logsumexp",): _logsumexp,
}
for _names, _function in _REDUCTIONS.items():
    converts(*_names)(functools.partial(_reduce, _function))


@converts("any")
def any_(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return as_boolean(x) if dims == [] else _reduce(p.largest, as_boolean(x), dims)


@converts("all")
def all_(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
    return as_boolean(x) if dims == [] else _reduce(smallest, as_boolean(x), dims)


@converts("var_mean.correction")
def var_mean(
    x: Value, dims: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    axes = axes_of(x, dims)
    mean = p.mean(x, axes)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    variance = p.total((x - mean) ** 2, axes) / max(freedom, 0)
    return p.reshape(variance, result_shape()), p.reshape(mean, result_shape())


converts("var.correction")(lambda *args, **kwargs: var_mean(*args, **kwargs)[0])
converts("std.correction")(lambda *args, **kwargs: var_mean(*args, **kwargs)[0] ** 0.5)


@converts("linalg_vector_norm")
def vector_norm(x: Value, order: float = 2, dims: Dims = None, *_: Any, **__: Any) -> Value:
    if order == 0:
        return _reduce(p.total, as_boolean(x), dims)
    if math.isinf(order):
        return _reduce(p.largest if order > 0 else smallest, abs(x), dims)
    return _reduce(p.total, (x if order == 2 else abs(x)) ** order, dims) ** (1 / order)


@converts("cumsum")
def cumsum(x: Value, dim: int, dtype: Any = None) -> Value:
    x = cast(x, dtype)
    if x.ndim == 0:
        return x
    if x.infinite or x.shape[dim] > _LONGEST_TRIANGLE:
        return scan(x, x.axis(dim), operator.add)
    return p.along(x, x.axis(dim), torch.ones(x.shape[dim], x.shape[dim]).tril())


@converts("cumprod")
def cumprod(x: Value, dim: int, dtype: Any = None) -> Value:
    return scan(cast(x, dtype), x.axis(dim), operator.mul) if x.ndim else cast(x, dtype)
