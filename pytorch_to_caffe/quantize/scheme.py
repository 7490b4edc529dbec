"""What a target says about its arithmetic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

from torch import Tensor

from caffe_proto import Array, Net

from ..ir import Blob, Graph, Grid, Grids, Node, Op, Plan


class Observer(ABC):
    """Chooses one blob's grid from the calibration batches."""

    @abstractmethod
    def observe(self, x: Tensor) -> Tensor:
        """Take note of one batch, and give the values that calibration continues with."""

    @abstractmethod
    def grid(self) -> Grid:
        """Give the choice after the batches so far."""


class Unpinning(NamedTuple):
    """Another form of a node, with which the channels of one of its blobs can have any scale."""

    node: Node
    blob: Blob
    """Its input or its output. As the node is, that has the scales of the other one."""
    apply: Callable[[], None]
    """Changes the net in place. Its values stay the same."""


class Scheme(ABC):
    """An arithmetic whose rules are known, so that it can be simulated and tuned for."""

    caveat: ClassVar[str | None] = None
    """Why its results are only an estimate. None if they are exact."""

    is_ours: ClassVar[bool] = False
    """The saved files state the grids. Otherwise a vendor's tool chooses them, and we follow it."""

    def deployed(self) -> Scheme:
        """Give the scheme for a deployment. This one is for an export."""
        return self

    def prepare(self, net: Graph) -> None:  # noqa: B027
        """Bring a net into the form that the chip runs, in place. Its values stay the same."""

    @abstractmethod
    def observers(self, net: Graph) -> dict[Blob, Observer]:
        """Make an observer for each blob that is rounded, inputs included."""

    @abstractmethod
    def weight_grids(self, weight: Tensor) -> Sequence[Grid]:
        """List the grids that tuning may put a weight on, widest first."""

    @abstractmethod
    def weight_grid(self, weight: Tensor) -> Grid:
        """Give the grid that a weight is rounded to."""

    def bias_grid(self, bias: Tensor) -> Grid | None:
        """Give the grid that a bias is rounded to, if biases are rounded."""
        return None

    def unpinnings(self, net: Graph) -> list[Unpinning]:
        """List the changes of a prepared net that tuning may make, if they pay."""
        return []

    def hold(self, net: Graph, grids: Grids) -> None:  # noqa: B027
        """Change a net's grids in place until they meet the chip's limits."""

    def on_chip(self, node: Node, op: Op, grids: Grids) -> Op:
        """Give an op that computes what the chip does, before it rounds the output.

        ``op`` is the node's own, with its weights rounded.
        """
        return op

    def covering(self, largest: float) -> float:
        """Give the narrowest range of a grid that holds this magnitude."""
        return largest

    def widened(self, node: Node, grids: Mapping[Blob, Grid]) -> dict[Blob, Grid]:
        """Give the grids that change if the user marks this layer for more bits."""
        return {}

    def warnings(self, net: Graph, grids: Grids) -> Iterable[str]:
        """Say where the chip will differ from the simulation, or the vendor's tool will object."""
        return ()


class Simulator(ABC):
    """A vendor's own simulator, for an arithmetic whose rules are not known."""

    def missing_tool(self) -> str | None:
        """Name the runtime that it needs, if that is not installed."""
        return None

    @abstractmethod
    def calibrated(
        self, net: Net, batches: Iterable[dict[str, Array]]
    ) -> AbstractContextManager[Callable[[dict[str, Array]], dict[str, Array]]]:
        """Quantize a net, and give a function from its input blobs to its output blobs."""


def scheme_for(plan: Plan, of_target: Scheme) -> Scheme:
    return of_target.deployed() if plan.is_deployment else of_target
