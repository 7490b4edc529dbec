"""Constant padding, and cutting off edges."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from ...diagnostics import Unsupported
from ..builder import builder, has_layer, layer, primitive
from ..value import Value, as_value
from .layout import around, narrow, reshape, resized
from .weighted import convolve

Margins = tuple[tuple[int, int], ...]  # (before, after) for each axis


def pad(x: Value, margins: Sequence[tuple[int, int]], value: float = 0.0) -> Value:
    """Pad each axis by ``(before, after)``. A negative margin cuts."""
    if x.data is not None:
        return as_value(F.pad(x.data, _flat(margins), value=value))
    if margins and margins[0] != (0, 0):
        builder().fix_batch()
    x = _cut(x, tuple((min(before, 0), min(after, 0)) for before, after in margins))
    margins = tuple((max(before, 0), max(after, 0)) for before, after in margins)
    inside = torch.zeros([n if any(m) else 1 for n, m in zip(x.shape, margins, strict=True)])
    for axis in range(x.ndim):
        if x.ndim == 4 and axis == 2:
            x = _zero_pad(x, margins[2:])
            break
        if any(margins[axis]):
            outer, count, inner = around(x, axis)
            padded = _zero_pad(reshape(x, (outer, 1, count, inner)), (margins[axis], (0, 0)))
            x = reshape(padded, resized(x.shape, axis, padded.shape[2]))
    if value == 0 or not any(map(any, margins)):
        return x
    return x + F.pad(inside, _flat(margins), value=value)


def _flat(margins: Sequence[tuple[int, int]]) -> list[int]:
    return [amount for margin in reversed(margins) for amount in margin]


def _cut(x: Value, margins: Margins) -> Value:
    if x.ndim == 4 and margins[:2] == ((0, 0), (0, 0)) and any(map(any, margins)):
        return crop(x, margins[2:])
    for axis, (before, after) in enumerate(margins):
        x = narrow(x, axis, -before, x.shape[axis] + before + after)
    return x


def _zero_pad(x: Value, margins: Margins) -> Value:
    if not any(map(any, margins)):
        return x
    sizes = [n + sum(margin) for n, margin in zip(x.shape[2:], margins, strict=True)]
    # Not a Caffe layer: a convolution may absorb it, and `zero_padding` spells what is left.
    return layer("Pad", x, shape=(*x.shape[:2], *sizes), margins=margins, infinite=x.infinite)


@primitive()
def crop(x: Value, margins: Margins) -> Value:
    """Cut the height and width by these negative margins."""
    for axis, (before, after) in enumerate(margins, 2):
        x = narrow(x, axis, -before, x.shape[axis] + before + after)
    return x


@primitive()
def zero_padding(x: Value, margins: Margins) -> Value:
    """Widen the height and width by these margins."""
    if not has_layer("Im2col"):
        return shift_by_convolution(x, margins)
    widest = tuple(max(margin) for margin in margins)
    sizes = [n + 2 * p for n, p in zip(x.shape[2:], widest, strict=True)]
    x = layer("Im2col", x, shape=(*x.shape[:2], *sizes), kernel_size=(1, 1), pad=widest)
    return crop(x, tuple((b - p, a - p) for (b, a), p in zip(margins, widest, strict=True)))


def shift_by_convolution(x: Value, margins: Margins) -> Value:
    """Pad or cut with a depthwise kernel that holds a single 1: a layer that every chip has."""
    if x.infinite:
        raise Unsupported(
            "padding on this target multiplies by zero, and its input may be infinite"
        )
    # Chips want the padding smaller than the kernel, and the kernel no larger than 16.
    pads = tuple(sum(m) if 0 < sum(m) < 16 else max(*m, 0) for m in margins)
    zeros = [(p - before, p - after) for (before, after), p in zip(margins, pads, strict=True)]
    kernel = F.pad(torch.ones(x.shape[1], 1, 1, 1), _flat(zeros))
    return convolve(x, kernel, pad=pads, groups=x.shape[1])
