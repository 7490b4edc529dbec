"""What a report holds. The fields' names are the keys of its JSON form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..ir.shapes import Shape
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

    @classmethod
    def of(cls, layers: Sequence[LayerRow]) -> Totals:
        times = [layer.time_ms for layer in layers if layer.time_ms is not None]
        return cls(
            layer_count=len(layers),
            cpu_layer_count=sum(layer.device == "cpu" for layer in layers),
            parameters=sum(layer.parameters for layer in layers),
            macs=sum(layer.macs for layer in layers),
            blob_bytes=sum(layer.blob_bytes for layer in layers),
            time_ms=math.fsum(times) if times else None,
            error=max((layer.error for layer in layers if layer.error is not None), default=None),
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


@dataclass(frozen=True, repr=False)
class Contents:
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

    @property
    def total(self) -> Totals:
        return Totals.of(self.layers)

    @property
    def is_placed(self) -> bool:
        return any(layer.device for layer in self.layers)

    @property
    def is_timed(self) -> bool:
        return self.total.time_ms is not None
