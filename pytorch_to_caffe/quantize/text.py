"""Figures as text for a terminal."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ..diagnostics.wording import counted
from .rows import Agreement, Int8Row


def in_decibels(value: float | None) -> str:
    return "" if value is None else "exact" if value == math.inf else f"{value:.1f} dB"


def shown(measure: Agreement) -> str:
    if measure.unit == "dB":
        return in_decibels(measure.value)
    return f"{measure.value:.1%}" if measure.unit == "share" else f"{measure.value:.4g}"


def detailed(measure: Agreement) -> str:
    """Show a measure with what it rests on, as in ``90.0% (82.6% to 94.5%, 100 samples)``."""
    parts = [] if measure.low is None else [f"{measure.low:.1%} to {measure.high:.1%}"]
    parts += [counted(measure.samples, "sample")] if measure.samples else []
    parts += [f"{number} {name}" for name, number in measure.counts.items()]
    return f"{shown(measure)} ({', '.join(parts)})" if parts else shown(measure)


def blame_table(layers: Mapping[str, Int8Row]) -> list[str]:
    table = [
        (
            name,
            f"{x.blame:.0%}",
            in_decibels(x.snr_db),
            f"{x.low:.3g} to {x.high:.3g}",
            x.cause or "",
        )
        for name, x in layers.items()
    ]
    heading = ("Layer", "Blame", "Signal to noise", "Range", "Cause")
    return ["The layers that cost most:", *columns([heading, *table])] if table else []


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
