"""How far one blob is from its PyTorch tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Array

_CHUNK = 1 << 16  # values at a time, so that no temporary array is as large as a blob


@dataclass(frozen=True)
class Comparison:
    """The worst over all samples."""

    blob: str
    layer: str
    module: str
    error: float
    """The largest difference, relative to the tensor's largest value.

    Where an output's small values fail on their own scale, it is relative to them.
    """
    cosine: float
    low: float
    high: float
    """``low`` and ``high`` span the blob's finite values."""
    note: str = ""

    def worst(self, other: Comparison) -> Comparison:
        return replace(
            self,
            error=max(self.error, other.error),
            cosine=min(self.cosine, other.cosine),
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            note=self.note or other.note,
        )


def compare(blob: str, layer: str, module: str, got: Array, expected: Array) -> Comparison:
    """Measure a blob against a tensor, on the scale of the tensor's largest value."""
    low, high = _span(got)
    if got.shape != expected.shape:
        note = f"its shape is {got.shape}, and PyTorch's {expected.shape}"
        return Comparison(blob, layer, module, math.inf, 0.0, low, high, note)
    error = relative_error(got, expected)
    note = "its infinities or NaNs are not PyTorch's" if error == math.inf else ""
    return Comparison(blob, layer, module, error, _cosine(got, expected), low, high, note)


def relative_error(got: Array, expected: Array) -> float:
    """Infinite unless the shapes agree, and infinities and NaNs lie in the same places."""
    if got.shape != expected.shape:
        return math.inf
    distances = (float(distance(*pair).max()) for pair in _chunks(got, expected))
    return max(distances, default=0.0) / (largest(expected) or 1.0)


def distance(first: Array, second: Array) -> Array:
    """How far apart each pair of values is. Equal infinities, or two NaNs, are not apart."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.asarray(np.abs(first - second))
    if np.isnan(apart.max(initial=0)):
        same = (first == second) | (np.isnan(first) & np.isnan(second))
        apart = np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))
    return apart


def largest(values: Array) -> float:
    """The largest finite magnitude."""
    return max(map(abs, _span(values)))


def as_array(tensor: Tensor) -> Array:
    """A tensor's values in float32, which is all that a blob holds."""
    tensor = tensor.dequantize() if tensor.is_quantized else tensor
    return tensor.detach().to("cpu", torch.float32).numpy()


def _span(values: Array) -> tuple[float, float]:
    if not values.size:
        return 0.0, 0.0
    low, high = float(values.min()), float(values.max())
    return (
        (low, high)
        if math.isfinite(low) and math.isfinite(high)
        else _span(values[np.isfinite(values)])
    )


def _chunks(first: Array, second: Array) -> Iterator[tuple[Array, Array]]:
    first, second = first.reshape(-1), second.reshape(-1)
    for start in range(0, first.size, _CHUNK):
        yield first[start : start + _CHUNK], second[start : start + _CHUNK]


def _cosine(got: Array, expected: Array) -> float:
    products = np.zeros(3)
    for pair in _chunks(got, expected):
        a, b = (values.astype(np.float64) for values in pair)
        if not math.isfinite(float(a @ a) + float(b @ b)):
            finite = np.isfinite(a) & np.isfinite(b)
            a, b = a[finite], b[finite]
        products += a @ b, a @ a, b @ b
    lengths = math.sqrt(products[1] * products[2])
    return min(float(products[0]) / lengths, 1.0) if lengths else float(not products.any())
