"""Preprocessing as the net's first layer."""

from __future__ import annotations

from ...data.preprocess import Preprocess
from ...ir import primitives as p
from ...ir.value import Value


def apply_preprocess(preprocess: Preprocess, pixels: Value) -> Value:
    """Normalise an input. It is one node before any padding, so borders stay exact."""
    axis = preprocess.channel_axis(pixels.shape)
    gain, offset = preprocess.gain_and_offset(pixels.shape)
    if preprocess.bgr and axis == 1:
        kernel = gain.flatten().diag().flip(1)[:, :, None, None]
        return p.convolve(pixels, kernel.float(), offset.flatten().float())
    ordered = p.gather(pixels, axis, [2, 1, 0]) if preprocess.bgr else pixels
    return p.scale_shift(ordered, gain.float(), offset.float())
