"""Finds the values that may saturate, because all that reads them is flat there.

Below -3 the gate of a hard swish is shut, so a range need not reach further.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from ..ir import Blob, Graph, Node, ops
from ..ir.op import Elementwise
from ..ir.plan import Transfer
from .linear import Linear

_POINTS = 129
_FLAT = 1e-3  # of the result's span
_MOST_NODES = 12
_BY_ELEMENT = (Elementwise, Transfer, ops.Eltwise, ops.Add, ops.Multiply)


def without_flat_ends(whole: Graph, ends: Mapping[Blob, Tensor]) -> Iterator[tuple[Blob, Tensor]]:
    """Give narrower ends for some blobs. Ends have the shape (2, channels)."""
    readers, outputs = whole.readers(), set(whole.outputs)
    for blob, (low, high) in ends.items():
        nodes = _by_element(blob, readers)
        blobs = [blob, *(node.output for node in nodes)]
        exits = [b for b in blobs if b in outputs or not set(readers[b]).issubset(nodes)]
        if len(blob.shape) < 2 or not exits or blob in exits:
            continue
        points = low.lerp(high, torch.linspace(0, 1, _POINTS, dtype=low.dtype)[:, None])
        values = {blob: points.float().reshape(*points.shape, *[1] * (len(blob.shape) - 2))}
        for node in nodes:
            given = [values[each] for each in node.inputs]
            values[node.output] = given[0] if isinstance(node.op, Transfer) else node.op.run(*given)  # type: ignore[assignment]
        results = torch.stack([values[each].flatten(1) for each in exits])
        start, end = _flat_points(results) - 1, _POINTS - _flat_points(results.flip(1))
        narrower = points.gather(0, torch.stack([start, end]))
        yield blob, narrower.where(start < end, torch.zeros_like(low).clamp(low, high))


def _flat_points(results: Tensor) -> Tensor:
    """Count each channel's first points at which no result moves. The first always counts."""
    span = results.amax(1, True) - results.amin(1, True)
    is_flat = ((results - results[:, :1]).abs() <= _FLAT * span).all(0) & span.isfinite().all(0)
    return is_flat.cumprod(0).sum(0).clamp(min=1)


def _by_element(blob: Blob, readers: Mapping[Blob, list[Node]]) -> list[Node]:
    """List the nodes that compute each element from the same element of this blob alone."""
    blobs, nodes = [blob], list[Node]()
    for known in blobs:
        for node in readers[known]:
            layer = Linear.of(node)
            is_single = (
                layer.matrix.shape[1:] == (1, 1) if layer else isinstance(node.op, _BY_ELEMENT)
            )
            if not is_single or node in nodes or len(nodes) == _MOST_NODES:
                continue
            is_padded = isinstance(node.op, ops.Sliding) and any(node.op.window.pad)
            is_alike = node.output.shape == blob.shape and not is_padded
            if is_alike and set(node.inputs).issubset(blobs) and (layer or not node.op.weights):
                nodes.append(node)
                blobs.append(node.output)
    return nodes
