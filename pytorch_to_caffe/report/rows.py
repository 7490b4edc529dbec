"""What a report holds. The fields' names are the keys of its JSON form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..estimate import FrameTime
from ..ir.shapes import Shape
from ..quantize.rows import Agreement, Int8Row, SampleRow, Verdict
from ..verify import Verification


@dataclass(frozen=True)
class Call:
    """One call that the model made."""

    module: str
    operator: str
    call: str
    file: str
    line: int
    source: str


@dataclass(frozen=True)
class StepRow:
    """One step of a deployment: a net on the chip, or code on the host."""

    name: str
    device: Literal["chip", "host"]
    macs: int
    input_bytes: int
    """What is handed to it, by the caller or by earlier steps."""
    output_bytes: int
    reasons: list[str] = field(default_factory=list)
    """Why it is on the host."""


@dataclass(frozen=True)
class LayerRow:
    name: str
    type: str
    origin: Call
    """The call that made it, under whose module its figures are counted."""
    absorbed: list[Call]
    """Other calls whose work was folded into it."""
    bottoms: list[str]
    tops: list[str]
    shapes: list[Shape]
    """One for each top."""
    parameters: int
    macs: int
    blob_bytes: int
    device: str | None = None
    cpu_reason: str | None = None
    time_ms: float | None = None
    error: float | None = None
    cosine: float | None = None
    low: float | None = None
    high: float | None = None
    step: str | None = None
    """The name of the deployment's step that runs it."""
    int8: Int8Row | None = None
    weight_blob: str | None = None
    """The blob that it takes as its weights, in a product of two activations."""
    estimated_ms: float | None = None

    @property
    def module(self) -> str:
        return self.origin.module


@dataclass(frozen=True)
class Totals:
    """Sums over some layers, but for ``error``, which is their largest."""

    layer_count: int
    cpu_layer_count: int
    parameters: int
    macs: int
    blob_bytes: int
    time_ms: float | None
    error: float | None
    estimated_ms: float | None = None

    @classmethod
    def of(cls, layers: Sequence[LayerRow]) -> Totals:
        estimates = [layer.estimated_ms for layer in layers if layer.estimated_ms is not None]
        times = [layer.time_ms for layer in layers if layer.time_ms is not None]
        return cls(
            layer_count=len(layers),
            cpu_layer_count=sum(layer.device == "cpu" for layer in layers),
            parameters=sum(layer.parameters for layer in layers),
            macs=sum(layer.macs for layer in layers),
            blob_bytes=sum(layer.blob_bytes for layer in layers),
            time_ms=math.fsum(times) if times else None,
            error=max((layer.error for layer in layers if layer.error is not None), default=None),
            estimated_ms=math.fsum(estimates) if estimates else None,
        )


@dataclass(frozen=True)
class Int8Totals:
    """The lowest signal to noise of some layers, and the sum of their blame."""

    snr_db: float | None = None
    blame: float | None = None

    @classmethod
    def of(cls, layers: Sequence[LayerRow]) -> Int8Totals | None:
        rows = [layer.int8 for layer in layers if layer.int8]
        if not rows:
            return None
        shares = [row.blame for row in rows if row.blame is not None]
        return cls(
            snr_db=min((row.snr_db for row in rows if row.snr_db is not None), default=None),
            blame=math.fsum(shares) if shares else None,
        )


@dataclass(frozen=True)
class ModuleRow:
    path: str
    type: str
    layers: list[str]
    """The layers that it made, which ``total`` counts."""
    absorbed_by: list[str]
    """Other modules' layers that do some of its work."""
    total: Totals
    int8: Int8Totals | None = None


@dataclass(frozen=True)
class Shown:
    """One sample's results, in the pixels of its picture."""

    boxes: list[dict[str, Any]] = field(default_factory=list)
    labels: str | None = None
    """A label map, as the data URI of an image."""
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Picture:
    """A sample that INT8 harms, with its results on both sides."""

    name: str
    agreement: float | None
    snr_db: float
    picture: str | None
    """A data URI. None if the input is no image."""
    width: int
    height: int
    in_float: Shown
    in_int8: Shown


@dataclass(frozen=True, repr=False)
class ReportData:
    name: str
    target: str
    layers: list[LayerRow]
    modules: list[ModuleRow]
    """Every module, with all that happens inside it."""
    depth: int | None
    totals: list[ModuleRow]
    """The modules down to ``depth``, each without the rows below it, so that they add up."""
    unmatched: dict[str, float]
    """The timings whose names match no layer."""
    verification: Verification | None
    notes: list[str]
    steps: list[StepRow] = field(default_factory=list)
    """A deployment's steps, in the order that they run."""
    advice: list[str] = field(default_factory=list)
    agreement: list[Agreement] = field(default_factory=list)
    verdict: Verdict | None = None
    worst_samples: list[SampleRow] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    """Of the worst samples, only if they were asked for."""
    warnings: list[str] = field(default_factory=list)
    frame_time: FrameTime | None = None
    timings_file: Path | None = None
    """Where the timings came from. Saving refuses to replace it."""

    @property
    def total(self) -> Totals:
        return Totals.of(self.layers)

    @property
    def has_int8(self) -> bool:
        return any(layer.int8 for layer in self.layers)

    @property
    def is_timed(self) -> bool:
        return self.total.time_ms is not None
