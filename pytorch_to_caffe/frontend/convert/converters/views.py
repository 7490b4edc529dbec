"""Reading and writing through any view, given only where it lies in its storage."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ....diagnostics import Unsupported
from ....diagnostics.limits import check_helper
from ....ir import primitives as p
from ....ir.value import Value
from ...capture import READ_VIEW, WRITE_VIEW, Layout
from ..registry import converts


@converts(READ_VIEW)
def read_view(contents: Value, root: Layout, view: Layout) -> Value:
    return p.take(contents, _positions_in(root, view))


@converts(WRITE_VIEW)
def write_view(contents: Value, root: Layout, view: Layout, values: Value) -> Value:
    return p.put(contents, _positions_in(root, view), values)


def _positions_in(root: Layout, view: Layout) -> Tensor:
    """Find the flat position in the root of each element of the view."""
    if root.dtype != view.dtype:
        raise Unsupported("it reads a tensor's bytes as another type", "convert with .to(dtype)")
    in_root, in_view = _offsets(root), _offsets(view)
    table = torch.full((int(max(in_root.max(), in_view.max())) + 1,), -1)
    table[in_root.reshape(-1)] = torch.arange(in_root.numel())
    positions = table[in_view]
    if (positions < 0).any():
        raise Unsupported("it reaches memory outside the tensor", "slice or pad the tensor instead")
    return positions


def _offsets(layout: Layout) -> Tensor:
    check_helper(math.prod(layout.shape))
    offsets = torch.tensor(layout.offset)
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        offsets = offsets[..., None] + torch.arange(size) * stride
    return offsets
