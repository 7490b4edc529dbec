"""Constant padding, and cutting off edges."""

from __future__ import annotations

import torch
import torch.nn.functional as F

from ....diagnostics import Code, Unsupported
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply
from ....ir.ops.layout import flat_margins
from ....ir.primitives.layout import crop
from ....ir.primitives.windows import patches
from ....ir.shapes import resized, split_sizes
from ....ir.value import Value
from ..legalizer import has_layer
from .sets import FALLBACKS


@FALLBACKS.exact(ops.Pad)
def pad(op: ops.Pad, x: Value) -> Value:
    """Cut, then widen each axis with zeros, then add the value to the border."""
    x = _cut(x, tuple((min(before, 0), min(after, 0)) for before, after in op.margins))
    margins = tuple((max(before, 0), max(after, 0)) for before, after in op.margins)
    inside = torch.zeros([n if any(m) else 1 for n, m in zip(x.shape, margins, strict=True)])
    for axis in range(x.ndim):
        if x.ndim == 4 and axis == 2:
            x = _widen(x, margins[2:])
            break
        if any(margins[axis]):
            outer, count, inner = split_sizes(x.shape, axis)
            padded = _widen(p.reshape(x, (outer, 1, count, inner)), (margins[axis], (0, 0)))
            x = p.reshape(padded, resized(x.shape, axis, padded.shape[2]))
    if op.value == 0 or not any(map(any, margins)):
        return x
    return x + F.pad(inside, flat_margins(margins), value=op.value)


def _cut(x: Value, margins: ops.Margins) -> Value:
    if x.ndim == 4 and not any(map(any, margins[:2])):
        return crop(x, margins[2:])
    return crop_each_axis(ops.Crop(margins), x)


def _widen(x: Value, margins: ops.Margins) -> Value:
    return apply(ops.ZeroPad(margins), x) if any(map(any, margins)) else x


@FALLBACKS.exact(ops.Crop)
def crop_each_axis(op: ops.Crop, x: Value) -> Value:
    for axis, (before, after) in enumerate(op.margins, x.ndim - len(op.margins)):
        x = p.narrow(x, axis, -before, x.shape[axis] + before + after)
    return x


@FALLBACKS.exact(ops.ZeroPad)
def zero_pad(op: ops.ZeroPad, x: Value) -> Value:
    if not has_layer(ops.Im2col):
        return shift_by_convolution(x, op.margins)
    widest = tuple(max(margin) for margin in op.margins)
    x = patches(x, (1, 1), (1, 1), widest, (1, 1))
    return crop(x, tuple((b - w, a - w) for (b, a), w in zip(op.margins, widest, strict=True)))


def shift_by_convolution(x: Value, margins: ops.Margins) -> Value:
    """Pad or cut with a depthwise kernel that holds a single 1: a layer that every chip has."""
    if x.infinite:
        raise Unsupported(
            "padding on this target multiplies by zero, and its input may be infinite",
            code=Code.TARGET_LIMIT,
        )
    # Chips want the padding smaller than the kernel, and the kernel no larger than 16.
    pads = tuple(sum(m) if 0 < sum(m) < 16 else max(*m, 0) for m in margins)
    zeros = [(q - before, q - after) for (before, after), q in zip(margins, pads, strict=True)]
    kernel = F.pad(torch.ones(x.shape[1], 1, 1, 1), flat_margins(zeros))
    return p.convolve(x, kernel, pad=pads, groups=x.shape[1])
