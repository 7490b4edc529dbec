"""The DPU's two ways into INT8: our own positions, and those that ``vai_q_caffe`` votes for."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from ...ir import Blob, Editor, Graph, Grid, Grids, Node, Op, ops
from ...quantize.norms import fold_norms
from ...quantize.scheme import Observer, Scheme, Unpinning
from . import int8_ops
from .architecture import DEFAULT_ARCH, Architecture, find_architecture
from .int8_observers import own_observers
from .int8_positions import ALL_ZERO, NEGLIGIBLE, adjustments, deployed_positions, rounded_blobs
from .int8_steps import Steps, WeightSteps, closest_position, position_of, widest_position
from .int8_unpinning import unpinnings

_USUAL_BUILD = find_architecture(DEFAULT_ARCH)


class _PowersOfTwo(Scheme):
    """What both ways have in common."""

    def prepare(self, net: Graph) -> None:
        editor = Editor(net)
        for node in editor:
            if isinstance(node.op, ops.Dropout):
                editor.bypass(node)
        fold_norms(net)

    def weight_grids(self, weight: Tensor) -> Sequence[Grid]:
        # Rounding leaves alone what lies on any such grid, since its widest is no coarser.
        widest = widest_position(weight)
        return [WeightSteps(position) for position in range(widest, widest + 4)]

    def weight_grid(self, weight: Tensor) -> Grid:
        return WeightSteps(closest_position(weight))

    def bias_grid(self, bias: Tensor) -> Grid:
        return self.weight_grid(bias)

    def covering(self, largest: float) -> float:
        return float(2.0 ** math.ceil(math.log2(largest)))


@dataclass(frozen=True)
class OwnScheme(_PowersOfTwo):
    """For a deployment, whose files state the positions. It computes exactly as the chip does."""

    build: Architecture
    is_ours = True

    def prepare(self, net: Graph) -> None:
        super().prepare(net)
        int8_ops.untie_fixed_ranges(net, self.build.depthwise)

    def observers(self, net: Graph) -> dict[Blob, Observer]:
        return own_observers(net)

    def unpinnings(self, net: Graph) -> list[Unpinning]:
        return unpinnings(net, self.build)

    def hold(self, net: Graph, grids: Grids) -> None:
        int8_ops.hold(net, grids)

    def on_chip(self, node: Node, op: Op, grids: Grids) -> Op:
        return int8_ops.on_chip(node, op, grids)


class _Votes(Observer):
    """Each batch votes for a position. The most votes win, and a tie goes to the lowest."""

    def __init__(self, method: int) -> None:
        self._method = method
        self._votes: Counter[int] = Counter()

    def observe(self, x: Tensor) -> Tensor:
        vote = closest_position(x) if self._method else widest_position(x)
        self._votes[vote] += 1
        return Steps(self._leader() if self._method else vote).round(x)

    def grid(self) -> Grid:
        return Steps(self._leader())

    def _leader(self) -> int:
        return max(sorted(self._votes), key=self._votes.__getitem__)


class _InputVotes(_Votes):
    def observe(self, x: Tensor) -> Tensor:
        self._votes[vote := widest_position(x)] += 1
        return WeightSteps(vote).round(x)


class VotedAverage(ops.Pooling):
    """An average as ``vai_q_caffe`` simulates it."""

    def run(self, x: Tensor) -> Tensor:
        return super().run(x) * int8_ops.average_error(self.kernel)


@dataclass(frozen=True)
class DpuScheme(_PowersOfTwo):
    """For an export. It follows ``vai_q_caffe``, but rounds an input as the board's host does."""

    method: int = 1
    """The quantizer's flag ``-method``."""
    build: Architecture = _USUAL_BUILD
    always: bool = False
    """It holds for a deployment too."""

    def deployed(self) -> Scheme:
        return self if self.always else OwnScheme(self.build)

    def observers(self, net: Graph) -> dict[Blob, Observer]:
        found: dict[Blob, Observer] = {blob: _Votes(self.method) for blob in rounded_blobs(net)}
        return found | {blob: _InputVotes(0) for blob in net.inputs}

    def weight_grid(self, weight: Tensor) -> Grid:
        return WeightSteps(closest_position(weight) if self.method else widest_position(weight))

    def on_chip(self, node: Node, op: Op, grids: Grids) -> Op:
        match op:
            case ops.Pooling(method="AVE") if op.kernel in int8_ops.AVERAGE_FACTORS:
                return VotedAverage(op.method, op.kernel, op.stride, op.pad)
        return op

    def warnings(self, net: Graph, grids: Grids) -> Iterator[str]:
        voted = {blob: position_of(grid) for blob, grid in grids.blobs.items()}
        for node in net.nodes:
            if any(voted.get(blob) == ALL_ZERO for blob in node.outputs):
                yield (
                    f"{node.name} is all zeros in most calibration batches. The quantizer gives "
                    f"it the position {ALL_ZERO}, so it is zero for every input."
                )

        def weight_positions(node: Node) -> list[int]:
            return list(map(position_of, grids.weights[node]))

        positions = deployed_positions(net, voted)
        for change in adjustments(net, positions, weight_positions):
            if change.before in (ALL_ZERO, NEGLIGIBLE) and change.part != "output":
                continue  # zeros are the same at any position
            yield (
                f"In the deploy files, the quantizer will move the position of the {change.part} "
                f"of {change.layer} from {change.before} to {change.after}. Neither its own test "
                "nor this simulation sees that, so the chip may differ there."
            )
