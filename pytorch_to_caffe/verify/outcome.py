"""The result of a verification."""

from __future__ import annotations

from dataclasses import dataclass

from ..diagnostics import VerificationError
from .comparison import Comparison


@dataclass(frozen=True, repr=False)
class Verification:
    runtime: str
    samples: int
    tolerance: float
    outputs: list[Comparison]
    layers: list[Comparison]
    """Every blob that stands for a PyTorch tensor, in the net's order, outputs included."""
    first_divergence: Comparison | None
    """The first of them past the tolerance, with the layer that is to blame."""
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return self.first_divergence is None

    @property
    def error(self) -> float:
        """The largest error of any output, or of any blob if no output was compared."""
        return max(comparison.error for comparison in self.outputs or self.layers)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [
            f"The net {'matches' if self.ok else 'does NOT match'} the model ({self.runtime}): "
            f"largest error {self.error:.2g}, tolerance {self.tolerance:g}, over "
            f"{self.samples} sample{'s' * (self.samples > 1)}."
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
