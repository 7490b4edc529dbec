"""Arithmetic on shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

Shape = tuple[int, ...]


def common_shape(*shapes: Sequence[int]) -> Shape:
    columns = itertools.zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return tuple(max(column) for column in columns)[::-1]


def convolved(size: int, kernel: int, stride: int, pad: int, dilation: int) -> int:
    """How many windows fit along one axis."""
    return (size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1


def deconvolved(size: int, kernel: int, stride: int, pad: int, dilation: int) -> int:
    """The shortest axis along which ``size`` windows fit."""
    return (size - 1) * stride + dilation * (kernel - 1) + 1 - 2 * pad


def on_each_axis(size: Callable[..., int], *settings: Sequence[int]) -> Shape:
    """Every setting must have one number an axis."""
    return tuple(itertools.starmap(size, zip(*settings, strict=True)))
