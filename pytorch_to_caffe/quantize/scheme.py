"""What a target says about its arithmetic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from torch import Tensor

from caffe_proto import Array, Net

from ..ir import Blob, Graph, Node, Op


class Grid(ABC):
    """The numbers that one tensor can hold."""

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

    def stored(self, rounded: Tensor) -> Tensor:
        """Give the floats to save, so that the vendor's tool makes these numbers of them."""
        return rounded


class Observer(ABC):
    """Chooses one blob's grid from the calibration batches, as the vendor's tool does."""

    @abstractmethod
    def observe(self, x: Tensor) -> Tensor:
        """Take note of one batch, and give the values that calibration continues with."""

    @abstractmethod
    def grid(self) -> Grid:
        """Give the choice after the batches so far."""


class Scheme(ABC):
    """An arithmetic whose rules are known, so that it can be simulated and tuned for."""

    caveat: ClassVar[str | None] = None
    """Why its results are only an estimate. None if they are exact."""

    def prepare(self, net: Graph) -> None:  # noqa: B027
        """Merge and remove layers in place, as the vendor's tool does before it rounds."""

    @abstractmethod
    def observers(self, net: Graph) -> dict[Blob, Observer]:
        """Make an observer for each blob that is rounded, inputs included."""

    @abstractmethod
    def weight_grids(self, weight: Tensor) -> Sequence[Grid]:
        """List the grids that tuning may put a weight on, widest first."""

    @abstractmethod
    def weight_grid(self, weight: Tensor) -> Grid:
        """Give the grid that the vendor's tool rounds a weight to."""

    def bias_grid(self, bias: Tensor) -> Grid | None:
        """Give the grid that the vendor's tool rounds a bias to, if it rounds biases."""
        return None

    def on_chip(self, op: Op) -> Op:
        """Give an op that computes what the chip does for this one, apart from any rounding."""
        return op

    def covering(self, largest: float) -> float:
        """Give the narrowest range of a grid that holds this magnitude."""
        return largest

    def widened(self, node: Node, grids: Mapping[Blob, Grid]) -> dict[Blob, Grid]:
        """Give the grids that change if the user marks this layer for more bits."""
        return {}

    def warnings(self, net: Graph, grids: Mapping[Blob, Grid]) -> Iterable[str]:
        """Say where the chip will differ from the simulation, or the vendor's tool will object."""
        return ()


class Simulator(ABC):
    """A vendor's own simulator, for an arithmetic whose rules are not known."""

    @abstractmethod
    def calibrated(
        self, net: Net, batches: Iterable[dict[str, Array]]
    ) -> AbstractContextManager[Callable[[dict[str, Array]], dict[str, Array]]]:
        """Quantize a net, and give a function from its input blobs to its output blobs."""
