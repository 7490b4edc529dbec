"""Measures for an output that holds values of very different sizes, such as boxes and scores."""

from __future__ import annotations

import functools
import math

import numpy as np

from caffe_proto import Array

from .comparison import distance, largest

_SMALL = 0.1  # of the largest value
_GROUP = 8  # fewer values than this may all be small by chance


def small_value_error(got: Array, expected: Array, terms: Array | None = None) -> float:
    """The largest difference among the small values, each relative to its own size.

    A value may be small only because larger terms cancel, and then it has their rounding error.
    ``terms`` says how large those are. The arrays must agree in shape and in what is not finite.
    """
    top = largest(expected)
    # Runtimes compute some functions, such as erf and the sigmoid, to a fixed number of places.
    excess = distance(got, expected) - 1e-5 * min(top, 10)
    size = np.abs(expected)
    small = size < _SMALL * top
    if terms is not None:
        size = np.maximum(size, _smallest_slice(np.where(small, terms, 0)))
    counted = small & (excess > 0)
    # An exact zero, as in a dead channel, has no size of its own.
    size = np.where(size[counted] > 0, size[counted], _SMALL**2 * top)
    return float((excess[counted] / size.astype(np.float64)).max(initial=0))


def relative_change(got: Array, expected: Array) -> float:
    """The length of the difference over the length of the expected values: noise to signal.

    Slices that hold only small values are measured apart from the rest, and the worse counts.
    """
    if got.shape != expected.shape:
        return math.inf
    apart, top = distance(got, expected), largest(expected)
    size = np.where(np.isfinite(expected), np.abs(expected), 0)
    small = np.broadcast_to(_smallest_slice(size, _GROUP) < _SMALL * top, size.shape)
    least = min(_SMALL**2 * top, 1) or 1  # scores that are all near 0 may change many times over
    return max(_length(apart[part]) / max(_length(size[part]), least) for part in (small, ~small))


def _smallest_slice(sizes: Array, fewest: int = 1) -> Array:
    """For each value, the smallest maximum of the slices through it, one along each axis."""
    axes = range(sizes.ndim)
    maxima = [
        sizes.max(tuple(other for other in axes if other != axis), keepdims=True)
        for axis in axes
        if sizes.size >= fewest * sizes.shape[axis] > 0
    ]
    return functools.reduce(np.minimum, maxima, np.asarray(sizes.max(initial=0)))


def _length(values: Array) -> float:
    return math.sqrt(np.einsum("i,i", values, values, dtype=np.float64))
