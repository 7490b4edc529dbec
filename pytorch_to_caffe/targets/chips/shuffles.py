"""Moves data between the channels and the height and width, by convolutions."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ...diagnostics.limits import MAX_HELPER_ELEMENTS
from ...ir import primitives as p
from ...ir.primitives.indexing import positions
from ...ir.value import Value
from .op_types import Rearrange

MOST_CHANNELS = 2048  # to reorder with one dense kernel


def pick_channels(x: Value, picks: Tensor) -> Value | None:
    """Copy channels by a 1x1 convolution. A pick outside the input gives zeros."""
    if x.infinite or len(picks) * x.shape[1] > MAX_HELPER_ELEMENTS:
        return None
    return p.along(x, 1, (picks[:, None] == torch.arange(x.shape[1])).float())


def by_convolutions(op: Rearrange, x: Value) -> Value | None:
    """Gather each block of the feature map into channels, and spread it out in its new order.

    The blocks are as small as the move allows. None if one is still too large.
    """
    if x.infinite or len(op.shape) != 3 or x.size > MAX_HELPER_ELEMENTS:
        return None
    sources = op.run(positions((1, *x.shape[1:])))
    counts = [_blocks(sources, x, axis) for axis in (2, 3)]
    before, after = (
        tuple(size // count for size, count in zip(sizes, counts, strict=True))
        for sizes in (x.shape[2:], op.shape[1:])
    )
    if (depth := x.shape[1] * math.prod(before)) > MOST_CHANNELS:
        return None
    block = positions(x.shape[1:])[:, : before[0], : before[1]].flatten()
    order = (sources[0, :, : after[0], : after[1]].reshape(-1, 1) == block).float()
    if before != (1, 1) or after == (1, 1):
        stride = [size if count > 1 else 1 for size, count in zip(before, counts, strict=True)]
        x, order = p.convolve(x, order.reshape(depth, -1, *before), None, stride), torch.eye(depth)
    if after == (1, 1):
        return x
    return p.deconvolve(x, order.T.reshape(depth, -1, *after), None, after)


def _blocks(sources: Tensor, x: Value, axis: int) -> int:
    """Count the blocks along an axis that each come from their own block, in the same way."""
    common = math.gcd(x.shape[axis], sources.shape[axis])
    for count in (count for count in range(common, 1, -1) if common % count == 0):
        blocks = sources.unflatten(axis, (count, -1))
        if (blocks.diff(dim=axis) == math.prod(x.shape[axis:]) // count).all():
            return count
    return 1
