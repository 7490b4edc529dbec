"""Resampling, and moving channels into space."""

from __future__ import annotations

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import ops
from ..builder import apply
from ..value import Value
from .indexing import gather
from .weighted import along


def resize(x: Value, matrices: Mapping[int, Tensor]) -> Value:
    """Apply to each axis its matrix of shape (outputs, inputs)."""
    if (x.ndim, *matrices) == (4, 2, 3) and all(map(_repeats, matrices.values())):
        return apply(ops.Resize("area", tuple(map(len, matrices.values()))), x)
    return resize_each_axis(x, matrices)


def resize_each_axis(x: Value, matrices: Mapping[int, Tensor]) -> Value:
    """Resample one axis after the other. A matrix that only picks needs no arithmetic."""
    for axis, matrix in sorted(matrices.items(), reverse=True):  # the last axis is the slowest
        picks = matrix.argmax(1)
        if torch.equal(matrix, F.one_hot(picks, matrix.shape[1]).float()):
            x = gather(x, axis, picks.tolist())
        else:
            x = along(x, axis, matrix)
    return x


def _repeats(matrix: Tensor) -> bool:
    outputs, inputs = matrix.shape
    return torch.equal(matrix, torch.eye(inputs).repeat_interleave(outputs // inputs, 0))


def depth_to_space(x: Value, factor: int) -> Value:
    """Compute ``F.pixel_shuffle`` of a feature map."""
    return apply(ops.DepthToSpace(factor), x)
