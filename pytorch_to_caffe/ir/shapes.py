"""Arithmetic on shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

Shape = tuple[int, ...]


def common_shape(*shapes: Sequence[int]) -> Shape:
    columns = itertools.zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return tuple(max(column) for column in columns)[::-1]


def convolved(size: int, kernel: int, stride: int, pad: int, dilation: int) -> int:
    """Count the windows that fit along one axis."""
    return (size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1


def deconvolved(size: int, kernel: int, stride: int, pad: int, dilation: int) -> int:
    """Find the shortest axis along which ``size`` windows fit."""
    return (size - 1) * stride + dilation * (kernel - 1) + 1 - 2 * pad


def on_each_axis(size: Callable[..., int], *settings: Sequence[int]) -> Shape:
    """Apply a size formula to settings that each have one number per axis."""
    return tuple(itertools.starmap(size, zip(*settings, strict=True)))


def resized(shape: Sequence[int], axis: int, size: int) -> Shape:
    """Replace the size of one axis."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def split_sizes(shape: Sequence[int], first: int, last: int | None = None) -> tuple[int, int, int]:
    """Count the elements before, in and after a run of axes."""
    end = (first if last is None else last) + 1
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])


def pooled(size: int, kernel: int, stride: int, pad: int, any_padding: bool) -> int:
    """Count the windows of Caffe's Pooling along one axis.

    Caffe rounds up. It drops a window that starts past the input, but only if any axis is padded.
    """
    count = math.ceil((size + 2 * pad - kernel) / stride) + 1
    return count - 1 if any_padding and (count - 1) * stride >= size + pad else count


def require(condition: bool, *shapes: Sequence[int]) -> None:
    """Reject input shapes that break an op's shape rule."""
    if not condition:
        raise ValueError(f"the shapes {', '.join(str(tuple(s)) for s in shapes)} do not fit it")
