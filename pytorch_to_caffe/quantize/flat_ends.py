"""Finds the values that may saturate, because all that reads them is flat there.

Below -3 the gate of a hard swish is shut, so a range need not reach further.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from ..ir import Blob, Graph
from ..ir.pointwise import Pointwise

_POINTS = 129
_FLAT = 1e-3  # of the result's span


def without_flat_ends(whole: Graph, ends: Mapping[Blob, Tensor]) -> Iterator[tuple[Blob, Tensor]]:
    """Give narrower ends for some blobs. Ends have the shape (2, channels)."""
    readers, outputs = whole.readers(), set(whole.outputs)
    for blob, (low, high) in ends.items():
        function = Pointwise.of(blob, readers, outputs)
        if len(blob.shape) < 2 or not function.exits or blob in function.exits:
            continue
        points = low.lerp(high, torch.linspace(0, 1, _POINTS, dtype=low.dtype)[:, None])
        values = function.values(points)
        results = torch.stack([values[each] for each in function.exits])
        start, end = _flat_points(results) - 1, _POINTS - _flat_points(results.flip(1))
        narrower = points.gather(0, torch.stack([start, end]))
        yield blob, narrower.where(start < end, torch.zeros_like(low).clamp(low, high))


def _flat_points(results: Tensor) -> Tensor:
    """Count each channel's first points at which no result moves. The first always counts."""
    span = results.amax(1, True) - results.amin(1, True)
    is_flat = ((results - results[:, :1]).abs() <= _FLAT * span).all(0) & span.isfinite().all(0)
    return is_flat.cumprod(0).sum(0).clamp(min=1)
