"""The figures of an INT8 simulation, as plain data. Nothing here imports PyTorch."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ..diagnostics import Message
from ..diagnostics.wording import json_number

MIN_AGREEMENT = 0.8

Status = Literal["fit", "likely", "unsure", "ruined", "none"]


@dataclass(frozen=True)
class Agreement:
    """One measure of how well the INT8 net agrees with the float model."""

    name: str
    value: float
    unit: Literal["share", "dB", ""] = ""
    """A share runs from 0 to 1, and is shown as a percentage."""
    is_estimate: bool = False
    samples: int | None = None
    low: float | None = None
    high: float | None = None
    """``low`` and ``high`` span a share's 95% interval."""
    counts: dict[str, int] = field(default_factory=dict)
    """What lies behind a share, such as the kept, lost and extra boxes."""
    decides: bool = False
    """The verdict rests on it."""


@dataclass(frozen=True)
class SampleRow:
    """What INT8 does to one of the samples that were tested."""

    number: int
    """Its place among them, from 0."""
    agreement: float | None
    snr_db: float
    """Of its worst output, or of the worst part of one."""


@dataclass(frozen=True)
class Blamed:
    layer: str
    share: float
    """Of the noise in the outputs, from 0 to 1."""
    cause: str | None = None

    def __str__(self) -> str:
        cause = f"; {self.cause}" if self.cause else ""
        return f"To blame: {self.layer}, for {self.share:.0%} of the noise{cause}."


@dataclass(frozen=True)
class Verdict:
    """Whether the net is fit to ship in INT8."""

    status: Status
    """``likely`` is fit on too few samples to be sure. ``none`` if nothing was simulated."""
    message: str
    measure: Agreement | None = None
    """The measure that it rests on."""
    min_agreement: float = MIN_AGREEMENT
    blame: list[Blamed] = field(default_factory=list)
    """The three layers that cost most."""
    advice: list[str] = field(default_factory=list)
    """What to try next."""
    notes: list[str] = field(default_factory=list)
    """What was guessed, or only estimated."""

    @classmethod
    def without_simulation(cls, reason: str) -> Verdict:
        return cls("none", Message("No verdict. ", reason))

    @property
    def falls_short(self) -> bool:
        """Whether it is under the bar, be that on too few samples to be sure."""
        x = self.measure
        is_low = x is not None and x.unit == "share" and x.value < self.min_agreement
        return is_low or self.status == "ruined"

    def lines(self, with_blame: bool = True) -> list[str]:
        blame = map(str, self.blame) if with_blame and self.falls_short else ()
        return [self.message, *blame, *self.advice, *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.lines())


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


def as_document(row: Any) -> dict[str, Any]:
    """Give one of these rows in a form that JSON takes. An infinite figure is None."""

    def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: json_number(x) if isinstance(x, float) else x for key, x in fields}

    return asdict(row, dict_factory=finite)
