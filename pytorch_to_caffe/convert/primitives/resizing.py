"""Resampling by one constant matrix an axis, and moving channels into space."""

from __future__ import annotations

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from ..builder import has_layer, primitive
from ..value import Value
from .indexing import gather
from .layout import permute, reshape
from .weighted import along, deconvolve
from .windows import window_picks


@primitive()
def resize(x: Value, matrices: Mapping[int, Tensor]) -> Value:
    """Apply each axis's matrix of shape (outputs, inputs)."""
    if factors := repeat_factors(x, matrices):
        channels = x.shape[1]
        return deconvolve(x, torch.ones(channels, 1, *factors), stride=factors, groups=channels)
    for axis, matrix in sorted(matrices.items(), reverse=True):  # the last axis is the slowest
        picks = matrix.argmax(1)
        if torch.equal(matrix, F.one_hot(picks, matrix.shape[1]).float()):
            x = gather(x, axis, picks.tolist())
        else:
            x = along(x, axis, matrix)
    return x


def repeat_factors(x: Value, matrices: Mapping[int, Tensor]) -> tuple[int, ...] | None:
    """How often each row and column is repeated, if that is all that the matrices do."""
    if x.ndim != 4 or list(matrices) != [2, 3]:
        return None
    factors = tuple(len(matrix) // matrix.shape[1] for matrix in matrices.values())
    for matrix, factor in zip(matrices.values(), factors, strict=True):
        if not torch.equal(matrix, torch.eye(matrix.shape[1]).repeat_interleave(factor, 0)):
            return None
    return factors


def is_bilinear(x: Value, matrices: Mapping[int, Tensor]) -> bool:
    """Whether the matrices are those of bilinear resizing with ``align_corners=False``."""

    def standard(outputs: int, inputs: int) -> Tensor:
        return F.interpolate(torch.eye(inputs)[None], outputs, mode="linear")[0].T

    return (x.ndim, *matrices) == (4, 2, 3) and all(
        torch.allclose(matrix, standard(*matrix.shape), atol=1e-6) for matrix in matrices.values()
    )


@primitive()
def depth_to_space(x: Value, factor: int) -> Value:
    """``F.pixel_shuffle`` of a rank-4 blob."""
    batch, channels, height, width = x.shape[0], x.shape[1] // factor**2, *x.shape[2:]
    if not has_layer("Im2col"):
        picks = window_picks(channels, (factor, factor))
        return deconvolve(x, picks, stride=(factor, factor), groups=channels)
    cells = permute(
        reshape(x, (batch, channels, factor, factor, height, width)), (0, 1, 4, 2, 5, 3)
    )
    return reshape(cells, (batch, channels, height * factor, width * factor))
