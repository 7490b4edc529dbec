"""Rules that accelerators have in common. They use convolutions, which every chip runs."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..convert import primitives as p
from ..convert.primitives.indexing import positions
from ..convert.value import Value
from ..ir import Node, ops
from ..legalize import RuleSet
from ..legalize.stock.norms import normalize_by_moments
from ..legalize.stock.padding import shift_by_convolution
from ..legalize.stock.products import without_dilation

_WIDEST_CUT = 15  # so that the kernel stays within 16
_MOST_CHANNELS = 2048  # to pick among with one dense kernel
ROTATION, ROTATION_BACK = (0, 2, 3, 1), (0, 3, 1, 2)

RULES = RuleSet()
RULES.exact(ops.Deconvolution)(without_dilation)
RULES.exact(ops.Normalize)(normalize_by_moments)


@RULES.exact(ops.Crop)
def crop(op: ops.Crop, x: Value) -> Value | None:
    fits = all(-sum(margin) <= _WIDEST_CUT for margin in op.margins)
    return shift_by_convolution(x, op.margins) if fits and not x.infinite else None


@RULES.exact(ops.Narrow)
def narrow(op: ops.Narrow, x: Value) -> Value | None:
    if x.ndim != 4 or op.axis == 0 or x.infinite:
        return None
    if op.axis == 1:
        return _pick_channels(x, torch.arange(op.start, op.start + op.length))
    cut = (-op.start, op.start + op.length - x.shape[op.axis])
    return crop(ops.Crop((cut, (0, 0)) if op.axis == 2 else ((0, 0), cut)), x)


def _pick_channels(x: Value, picks: Tensor) -> Value | None:
    if x.shape[1] > _MOST_CHANNELS:
        return None
    return p.along(x, 1, (picks[:, None] == torch.arange(x.shape[1])).float())


def shuffle_channels(op: ops.Transpose, x: Value) -> Value | None:
    """Reorder channels, if the transpose leaves the batch and the last axis alone."""
    order = op.order
    end = max(axis for axis, source in enumerate(order) if axis != source) + 1
    if order[0] != 0 or end == x.ndim or x.infinite or math.prod(x.shape[1:end]) > _MOST_CHANNELS:
        return None
    picks = positions((1, *x.shape[1:end])).permute(order[:end]).flatten()
    image = p.reshape(x, (x.shape[0], len(picks), -1, x.shape[-1]))
    shuffled = _pick_channels(image, picks)
    return None if shuffled is None else p.reshape(shuffled, op.infer(x.shape))


@RULES.exact(ops.MatMulOnAxis)
def matmul_on_channels(op: ops.MatMulOnAxis, x: Value) -> Value | None:
    """Rotate the height or the width to the channels, where a convolution can reach it."""
    if x.ndim != 4 or op.axis < 2:
        return None
    there, back = (ROTATION, ROTATION_BACK) if op.axis == 2 else (ROTATION_BACK, ROTATION)
    return p.permute(p.along(p.permute(x, there), 1, op.matrix.tensor), back)


@RULES.exact(ops.Maximum)
def maximum(op: ops.Maximum, a: Value, b: Value) -> Value | None:
    moderate = not a.is_constant or float(a.tensor.abs().max()) <= 256  # or b would be rounded
    return a + p.relu(b - a) if moderate and not (a.infinite or b.infinite) else None


@RULES.exact(ops.Convolution)
def one_dilation(op: ops.Convolution, x: Value) -> Value | None:
    """Write out unequal dilations, because a chip has one for both axes."""
    return without_dilation(op, x) if len(set(op.window.dilation)) > 1 else None


def problems(node: Node) -> Iterator[str]:
    if isinstance(node.op, ops.Sliding) and len(node.op.kernel) > 2:
        yield "its convolutions are 2-D only"
    if isinstance(node.op, ops.InnerProduct) and node.op.axis != 1:
        yield "its InnerProduct works on axis 1 only"
