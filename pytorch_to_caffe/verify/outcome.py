"""The result of a verification."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..diagnostics import VerificationError
from .comparison import Comparison

MODEST_CHANGE = 0.2
"""The change that the command allows a substitution. Zeros or unrelated outputs have 1 or more."""


@dataclass(frozen=True)
class Link:
    """One step from the model to the files of a net whose values were changed on purpose."""

    name: str
    """``float graph``, the name of a change, or ``files``."""
    measure: str
    """``error`` for a step that must keep the values, or ``change``."""
    value: float
    """The worst over all outputs and samples."""
    limit: float
    ok: bool

    def __str__(self) -> str:
        verdict = "" if self.ok else ", which FAILS"
        return f"{self.name}: {self.measure} {self.value:.2g}, limit {self.limit:g}{verdict}"


@dataclass(frozen=True, repr=False)
class Verification:
    runtime: str
    samples: int
    tolerance: float
    outputs: list[Comparison]
    layers: list[Comparison]
    """Every blob that stands for a PyTorch tensor, in the net's order, outputs included."""
    first_divergence: Comparison | None
    """The first of them past the tolerance, with the layer that is to blame. None if all is ok."""
    warnings: list[str]
    links: list[Link] = field(default_factory=list)
    """The chain that the verdict rests on. Empty if the files match the model itself."""

    @property
    def ok(self) -> bool:
        return self.first_divergence is None

    @property
    def error(self) -> float:
        """The largest error of any output against the model, or of any blob if there is none."""
        return max(comparison.error for comparison in self.outputs or self.layers)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verb = "matches" if self.ok else "does NOT match"
        model = "the changed model" if self.links and self.ok else "the model"
        limit = "" if self.links else f" tolerance {self.tolerance:g},"
        lines = [
            f"The net {verb} {model} ({self.runtime}): largest error {self.error:.2g},{limit} "
            f"over {self.samples} sample{'s' * (self.samples > 1)}.",
            *(f"  {link}" for link in self.links),
        ]
        if first := self.first_divergence:
            module = f"module {first.module!r}" if first.module else "the model itself"
            detail = first.note or f"error {first.error:.2g} in blob {first.blob!r}"
            lines.append(
                f"The first layer that diverges is {first.layer!r}, in {module}: {detail}."
            )
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])


class MismatchError(VerificationError):
    """The net ran, and gave other values than the model."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(repr(verification))
        self.verification = verification
