"""Sums, means, maxima and normalisation over any axes. Reduced axes stay, with size 1."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

import torch

from ..builder import builder, has_layer, layer, primitive
from ..value import Value
from .extrema import maximum
from .layout import around, cat, reshape, resized, split
from .weighted import along
from .windows import pool

Combine = Callable[[Value, Value], Value]


def total(x: Value, axes: Iterable[int]) -> Value:
    return _reduce(x, axes, "SUM")


def mean(x: Value, axes: Iterable[int]) -> Value:
    return _reduce(x, axes, "MEAN")


def largest(x: Value, axes: Iterable[int]) -> Value:
    return _reduce(x, axes, "MAX")


def _reduce(x: Value, axes: Iterable[int], method: str) -> Value:
    axes = sorted({x.axis(dim) for dim in axes}) if x.ndim else []
    if 0 in axes:
        builder().fix_batch()
    for _, group in itertools.groupby(enumerate(axes), lambda pair: pair[1] - pair[0]):
        run = [axis for _, axis in group]
        if around(x, run[0], run[-1])[1] > 1:
            x = reduction(x, run[0], run[-1], method)
    return x


def _fold(x: torch.Tensor, first: int, last: int, method: str) -> torch.Tensor:
    reduce = {"SUM": x.sum, "MEAN": x.mean, "MAX": x.amax}[method]
    return reduce(list(range(first, last + 1)), True)  # type: ignore[operator]


@primitive(_fold)
def reduction(x: Value, first: int, last: int, method: str) -> Value:
    """Over one run of axes."""
    outer, count, inner = around(x, first, last)
    shape = tuple(1 if first <= axis <= last else size for axis, size in enumerate(x.shape))
    spatial = x.ndim == 4 and first >= 2
    if method == "MAX" and x.infinite:  # Pooling never gives less than the lowest finite number
        return reshape(halving(reshape(x, (outer, count, inner)), 1, maximum), shape)
    if method == "MAX" and not spatial:
        return reshape(reduction(reshape(x, (outer, 1, count, inner)), 2, 2, method), shape)
    if spatial and method != "SUM":
        kernel = tuple(size // kept for size, kept in zip(x.shape[2:], shape[2:], strict=True))
        return pool(x, "MAX" if method == "MAX" else "AVE", kernel, (1, 1), (0, 0), shape[2:])
    if inner == 1 and has_layer("Reduction"):
        return reshape(
            layer("Reduction", x, shape=shape[:first], operation=method, axis=first), shape
        )
    if spatial and x.is_float:
        return reduction(x, first, last, "MEAN") * count
    weights = torch.full((1, count), 1 / count if method == "MEAN" else 1.0)
    merged = reshape(x, (*x.shape[:first], count, *x.shape[last + 1 :]))
    return reshape(along(merged, first, weights), shape)


def halving(x: Value, axis: int, combine: Combine) -> Value:
    """Reduce one axis by combining its halves, over and over."""
    while (count := x.shape[axis]) > 1:
        front, back, odd = split(x, axis, [count // 2, count // 2, count % 2])
        x = cat([combine(front, back), odd], axis)
    return x


def scan(x: Value, axis: int, combine: Combine) -> Value:
    """Combine each element with all before it, in log2(n) rounds."""
    count, step = x.shape[axis], 1
    while step < count:
        done, rest = split(x, axis, [step, count - step])
        x = cat([done, combine(split(x, axis, [count - step, step])[0], rest)], axis)
        step *= 2
    return x


@primitive()
def normalize(x: Value, axis: int, eps: float) -> Value:
    """Zero mean and unit variance over all axes from ``axis`` on."""
    # Not MVN, which adds eps outside the root. BatchNorm needs its blobs even when unused.
    rows, count, _ = around(x, axis, x.ndim)
    unused = [torch.zeros(rows), torch.zeros(rows), torch.zeros(1)]
    flat = reshape(x, (1, rows, count))
    return reshape(
        layer("BatchNorm", flat, weights=unused, use_global_stats=False, eps=eps), x.shape
    )


def normalize_by_moments(x: Value, axis: int, eps: float) -> Value:
    """For runtimes whose BatchNorm cannot take statistics from its input."""
    centred = x - mean(x, range(axis, x.ndim))
    return centred * (mean(centred * centred, range(axis, x.ndim)) + eps) ** -0.5


@primitive()
def top_k(x: Value, axis: int, count: int, values: bool) -> Value:
    """The largest elements along an axis, or their positions. Among equals the last comes first."""
    shape = resized(x.shape, axis, count)
    return layer("ArgMax", x, shape=shape, axis=axis, top_k=count, out_max_val=values)
