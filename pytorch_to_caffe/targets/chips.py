"""Spellings that accelerators have in common. They use convolutions, which every chip runs."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..convert import primitives as p
from ..convert.builder import Spellings
from ..convert.primitives import extrema, indexing, layout, padding, reductions, weighted
from ..convert.primitives.padding import Margins, shift_by_convolution
from ..convert.primitives.weighted import Window
from ..convert.value import Value
from ..ir.graph import Layer
from ..ir.shapes import Shape

_WIDEST_CUT = 15  # so that the kernel stays within 16
_MOST_CHANNELS = 2048  # to pick among with one dense kernel
ROTATION, ROTATION_BACK = (0, 2, 3, 1), (0, 3, 1, 2)


def crop(x: Value, margins: Margins) -> Value | None:
    fits = all(-sum(margin) <= _WIDEST_CUT for margin in margins)
    return shift_by_convolution(x, margins) if fits and not x.infinite else None


def narrowing(x: Value, axis: int, start: int, length: int) -> Value | None:
    if x.ndim != 4 or axis == 0 or x.infinite:
        return None
    if axis == 1:
        return _pick_channels(x, torch.arange(start, start + length))
    cut = (-start, start + length - x.shape[axis])
    return crop(x, (cut, (0, 0)) if axis == 2 else ((0, 0), cut))


def _pick_channels(x: Value, picks: Tensor) -> Value | None:
    if x.shape[1] > _MOST_CHANNELS:
        return None
    return p.along(x, 1, (picks[:, None] == torch.arange(x.shape[1])).float())


def shuffle_channels(x: Value, order: Shape) -> Value | None:
    """A transposition that leaves the batch and the last axis alone only reorders channels."""
    end = max(axis for axis, source in enumerate(order) if axis != source) + 1
    if order[0] != 0 or end == x.ndim or x.infinite or math.prod(x.shape[1:end]) > _MOST_CHANNELS:
        return None
    picks = indexing.positions((1, *x.shape[1:end])).permute(order[:end]).flatten()
    image = p.reshape(x, (x.shape[0], len(picks), -1, x.shape[-1]))
    shuffled = _pick_channels(image, picks)
    return None if shuffled is None else p.reshape(shuffled, [x.shape[axis] for axis in order])


def along(x: Value, axis: int, matrix: Tensor) -> Value | None:
    if x.ndim != 4 or axis < 2:
        return None
    there, back = (ROTATION, ROTATION_BACK) if axis == 2 else (ROTATION_BACK, ROTATION)
    return p.permute(p.along(p.permute(x, there), 1, matrix), back)


def larger(a: Value, b: Value) -> Value | None:
    moderate = not a.is_constant or float(a.tensor.abs().max()) <= 256  # or b would be rounded
    return a + p.relu(b - a) if moderate and not (a.infinite or b.infinite) else None


def convolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value | None:
    """There is one dilation for both axes."""
    if len({d for k, d in zip(weight.shape[2:], window.dilation, strict=True) if k > 1}) < 2:
        return None
    return p.convolve(x, weighted.undilated(weight, window.dilation), bias, *window.undilated())


def problems(layer: Layer) -> Iterator[str]:
    if len(layer.params.get("kernel_size", ())) > 2:
        yield "its convolutions are 2-D only"
    if layer.type == "InnerProduct" and layer.params["axis"] != 1:
        yield "its InnerProduct works on axis 1 only"


SPELLINGS: Spellings = {
    padding.crop: crop,
    layout.narrowing: narrowing,
    weighted.along: along,
    weighted.convolution: convolution,
    weighted.deconvolution: weighted.undilated_deconvolution,
    extrema.larger: larger,
    reductions.normalize: reductions.normalize_by_moments,
}
