"""Resampling. Every mode is linear, so it is one constant matrix per axis."""

from __future__ import annotations

import torch

from ....ir import ops
from ....ir import primitives as p
from ....ir.primitives.resizing import resize_each_axis
from ....ir.value import Value
from .sets import FALLBACKS


@FALLBACKS.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value:
    if factors := op.repeats(x.shape):
        channels = x.shape[1]
        return p.deconvolve(x, torch.ones(channels, 1, *factors), stride=factors, groups=channels)
    axes = enumerate(range(x.ndim - len(op.size), x.ndim))
    return resize_each_axis(x, {axis: op.matrix(place, x.shape[axis]) for place, axis in axes})
