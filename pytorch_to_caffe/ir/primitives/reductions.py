"""Sums, means, maxima and normalisation over any axes. Reduced axes stay, with size 1."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable

from .. import ops
from ..builder import apply, builder
from ..shapes import split_sizes
from ..value import Value
from .layout import cat, split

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
        if split_sizes(x.shape, run[0], run[-1])[1] > 1:
            x = apply(ops.Reduce(run[0], run[-1], method, integers=not x.is_float), x)
    return x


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


def normalize(x: Value, axis: int, eps: float) -> Value:
    """Give zero mean and unit variance over all axes from ``axis`` on."""
    return apply(ops.Normalize(axis, eps), x)


def top_k(x: Value, axis: int, count: int, values: bool) -> Value:
    """Find the largest elements on an axis, or their positions. Among equals the last is first."""
    return apply(ops.TopK(axis, count, values), x)
