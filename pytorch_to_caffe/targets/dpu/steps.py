"""Reads INT8 steps and their positions, and turns them into real values."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ...diagnostics import VerificationError


def read_steps(path: Path, blob: str, shape: tuple[int, ...]) -> Array:
    try:
        steps = np.fromfile(path, np.int8)
    except OSError as error:
        raise VerificationError(f"Cannot read {path}: {error.strerror}.") from None
    if steps.size != math.prod(shape):
        raise VerificationError(
            f"{path} has {steps.size} bytes, but {blob!r} has {math.prod(shape)} values. "
            "Give the sample with the batch size of the dump, or copy the file again."
        )
    return steps


def read_positions(path: Path) -> dict[str, list[int]]:
    """Each line has an index, a layer, and then pairs of a bit width and a position."""
    try:
        rows = map(str.split, path.read_text(encoding="utf-8-sig").splitlines())
        return {layer: list(map(int, numbers[1::2])) for _, layer, *numbers in filter(None, rows)}
    except (OSError, ValueError):
        raise VerificationError(f"{path} is not as the quantizer wrote it. Remove it.") from None


def likeliest_position(steps: Array, exact: Array) -> int:
    """The position at which the larger steps are nearest to the float values."""
    sizes = np.abs(steps.astype(np.float64))
    telling = (sizes >= max(sizes.max() / 8, 1)) & (exact != 0) & np.isfinite(exact)
    if not telling.any():
        return 0
    return round(float(np.median(np.log2(sizes[telling] / np.abs(exact[telling])))))


def real_values(steps: Array, position: int, exact: Array) -> Array:
    step = 2.0 ** -min(position, 126)  # a blob of zeros has the position 32767
    # A blob before its rounding node is not saturated, so its large values wrap around.
    wrapped = (np.abs(exact) > 120 * step) & (steps > -128) & (steps < 127)
    turns = np.where(wrapped, np.round((exact / step - steps) / 256), 0)
    values: Array = ((steps + 256 * turns) * step).astype(np.float32)
    return values
