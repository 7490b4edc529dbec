"""Preprocessing as the net's first layer."""

from __future__ import annotations

from ...data.preprocess import Preprocess
from ...diagnostics.errors import ExportError
from ...ir import primitives as p
from ...ir.value import Value


def apply_preprocess(preprocess: Preprocess, pixels: Value) -> Value:
    """Normalise the first input. It is one node before any padding, so borders stay exact."""
    if not isinstance(preprocess, Preprocess) or not pixels.is_float:
        raise ExportError("preprocess takes a pytorch_to_caffe.Preprocess, for a float input.")
    gain, offset = preprocess.gain_and_offset(pixels.shape)
    if not preprocess.bgr:
        return p.scale_shift(pixels, gain.float(), offset.float())
    if pixels.shape[1::3] != (3,) or pixels.ndim != 4:
        raise ExportError(f"bgr needs an input of shape (N, 3, H, W), not {pixels.shape}.")
    kernel = gain.flatten().diag().flip(1)[:, :, None, None]
    return p.convolve(pixels, kernel.float(), offset.flatten().float())
