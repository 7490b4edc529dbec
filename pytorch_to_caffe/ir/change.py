"""The records of what changed a model's values on purpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..diagnostics import Origin
from ..diagnostics.wording import json_number
from .graph import Graph
from .node import Node


class Substitution(NamedTuple):
    """One place at which a rule that changes values was used."""

    name: str
    origin: Origin


class Change(NamedTuple):
    """One link of the chain that verification walks, from the model to the saved files."""

    name: str
    before: Graph | None
    """The graph as it was, with weights of its own. It takes the net's inputs.

    None if the change starts from the model itself, because no exact graph exists.
    """


class Smoothing(NamedTuple):
    """What ``smooth_as_relus`` did to a model."""

    activations: int
    terms: int
    macs_before: int
    macs_after: int
    change: float
    """How far the outputs moved, as noise to signal, on calibration data or on the example."""

    @property
    def made_of(self) -> str:
        return f"{self.terms} ReLUs"

    def __str__(self) -> str:
        cost = f", for {self.macs_after / self.macs_before:.2f} times the MACs"
        return (
            f"{self.activations} activation{'s' * (self.activations != 1)} became sums of "
            f"{self.made_of}{cost if self.macs_before else ''}. "
            f"The outputs moved by {self.change:.2g} of their size."
        )


class Gating(Smoothing):
    """What ``smooth_as_hard`` did. ``terms`` is the most gates that one activation has."""

    @property
    def made_of(self) -> str:
        return f"up to {self.terms} hard sigmoid{'s' * (self.terms > 1)}"


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What tuning did. The figures compare INT8 with the float model, on held-out samples."""

    applied: bool
    """False if the tuned weights did no better, so that the net was left as it was."""
    untuned_db: float
    tuned_db: float
    fitted_on: int
    checked_on: int
    caveat: str | None
    _proposed: Sequence[Node] = ()

    @property
    def high_precision(self) -> list[str]:
        """The fewest layers to mark as 16-bit, on a chip that has such layers."""
        return [node.name for node in self._proposed]

    @property
    def warnings(self) -> list[str]:
        if self.applied:
            return ["The net was tuned for INT8, so its float values differ from the model's."]
        return [
            f"Tuning did no better on held-out samples ({self.tuned_db:.1f} dB against "
            f"{self.untuned_db:.1f} dB), so the weights are untuned. More samples may help."
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "applied": self.applied,
            "untuned_db": json_number(self.untuned_db),
            "tuned_db": json_number(self.tuned_db),
            "fitted_on": self.fitted_on,
            "checked_on": self.checked_on,
            "is_estimate": self.caveat is not None,
            "high_precision": self.high_precision,
        }

    def __repr__(self) -> str:
        lines = [
            f"Tuned for INT8 on {self.fitted_on} samples. On {self.checked_on} others, the signal "
            f"to noise is {self.untuned_db:.1f} dB untuned and {self.tuned_db:.1f} dB tuned.",
            None if self.applied else "The untuned weights were kept.",
            self._proposed and f"Mark as 16-bit: {', '.join(self.high_precision)}",
            self.caveat,
        ]
        return "\n".join(line for line in lines if isinstance(line, str))
