"""The table that quantising adds to a Plan: which numbers each blob and each weight can hold."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from .node import Blob, Node


class Grid(ABC):
    """The numbers that one tensor can hold. A subclass is a dataclass, so it can be saved."""

    @property
    def bits(self) -> int:
        return 8

    @property
    def step_position(self) -> int | None:
        """The ``p`` of a grid whose step is ``2 ** -p``."""
        return None

    @property
    @abstractmethod
    def limit(self) -> float:
        """The largest number. Anything above it saturates."""

    @abstractmethod
    def round(self, x: Tensor) -> Tensor:
        """Give the numbers of the grid that the chip takes for these, as a new tensor."""

    @abstractmethod
    def formula(self) -> tuple[str, Sequence[float]]:
        """Give the rounding in the syntax of the host's formulas. ``{0}`` is the value."""

    def stored(self, rounded: Tensor) -> Tensor:
        """Give the floats to save, so that the vendor's tool makes these numbers of them."""
        return rounded


@dataclass(frozen=True, eq=False)
class Grids:
    """The grids of all nets of a Plan, by the Plan's own blobs and nodes."""

    blobs: dict[Blob, Grid] = field(default_factory=dict)
    """Each blob that is rounded. One that is missing is exact, like a sum before its ReLU."""
    weights: dict[Node, tuple[Grid | None, ...]] = field(default_factory=dict)
    """For each of a node's ``op.weights``: the weight, then any bias. None if it stays exact."""
    ranges: dict[Blob, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest value of every blob on the calibration data, before it is rounded."""
    calibrated_on: int = 0
    """The number of samples."""
    holds_out: bool = False
    """None of the samples that are held out for testing was among them."""
