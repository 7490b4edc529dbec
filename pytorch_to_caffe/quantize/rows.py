"""The figures of an INT8 simulation, as plain data. Nothing here imports PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Agreement:
    """One measure of how well the INT8 net agrees with the float model."""

    name: str
    value: float
    unit: Literal["share", "dB", ""] = ""
    """A share runs from 0 to 1, and is shown as a percentage."""
    is_estimate: bool = False


@dataclass(frozen=True)
class Int8Row:
    """What rounding does to a layer's output."""

    low: float | None = None
    high: float | None = None
    """``low`` and ``high`` span its values on the calibration data."""
    bits: int | None = None
    position: int | None = None
    """Its step is ``2 ** -position``, on a chip with such a grid."""
    snr_db: float | None = None
    """Signal to noise at its output, when the whole net is rounded."""
    blame: float | None = None
    """Its share, from 0 to 1, of the noise in the net's outputs, when it alone is rounded."""
    cause: str | None = None
    learnt_low: float | None = None
    learnt_high: float | None = None
    """The range that a fake-quantised model has learnt for it."""
