"""Figures as text for a terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .rows import Agreement


def in_decibels(value: float | None) -> str:
    return "" if value is None else "exact" if value == math.inf else f"{value:.1f} dB"


def shown(measure: Agreement) -> str:
    if measure.unit == "dB":
        return in_decibels(measure.value)
    return f"{measure.value:.1%}" if measure.unit == "share" else f"{measure.value:.4g}"


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
