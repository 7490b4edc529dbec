"""The arithmetic of ``vai_q_caffe``: integers from -128 to 127, times a power of two."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...ir import Blob, Editor, Graph, Node, Op, ops
from ...quantize.norms import fold_norms
from ...quantize.scheme import Grid, Observer, Scheme
from .int8_positions import ALL_ZERO, NEGLIGIBLE, adjustments, deployed_positions, rounded_blobs

# The chip divides by multiplying and shifting, so a square kernel's mean is off by this factor.
POOL_FACTORS = {3: 63 / 64, 5: 250 / 256, 6: 252 / 256, 7: 1029 / 1024, 14: 4116 / 4096}
_FINEST = 126  # the last position whose step is a normal float32


@dataclass(frozen=True)
class Steps(Grid):
    """The grid of an activation, which rounds a half up."""

    position: int

    @property
    def step_position(self) -> int:
        return self.position

    @property
    def limit(self) -> float:
        return 127 * 2.0**-self.position

    def round(self, x: Tensor) -> Tensor:
        if self.position > _FINEST:
            return torch.zeros_like(x)
        return self.whole(x * 2.0**self.position).mul_(2.0**-self.position)

    def whole(self, steps: Tensor) -> Tensor:
        return steps.add_(0.5).floor_().clamp_(-128, 127)


class WeightSteps(Steps):
    """Rounds a half away from zero."""

    def whole(self, steps: Tensor) -> Tensor:
        whole = steps.trunc()  # adding a half first would round the float just below it up
        return whole.add_(steps.sub_(whole).mul_(2).trunc_()).clamp_(-128, 127)


class InputSteps(Steps):
    """Truncates toward zero, and does not saturate."""

    def whole(self, steps: Tensor) -> Tensor:
        return steps.trunc_()


def widest_position(x: Tensor) -> int:
    """Find the finest position at which nothing overflows. This is the quantizer's method 0."""
    low, high = (np.float32(end.item()) for end in x.aminmax())
    step = max(low / np.float32(-128.5), high / np.float32(127.5))
    return math.floor(np.log2(np.float32(1) / step)) if step > 2.0**-_FINEST else ALL_ZERO


def closest_position(x: Tensor) -> int:
    """Find the position with the least squared error. This is the quantizer's method 1."""
    best = widest = widest_position(x)
    least, x = math.inf, x.reshape(-1)
    for position in range(widest, min(widest + 5, _FINEST + 1)):
        steps = x * 2.0**position
        kept, unit = steps.clamp(-128, 127), 4.0 ** (widest - position)
        if position > widest and _squared(kept - steps) * unit >= least:
            break  # saturation alone costs more, and it only grows from here
        if (error := _squared(kept.round_().sub_(steps)) * unit) < least:
            best, least = position, error
    return best


def _squared(x: Tensor) -> float:
    return float(x @ x)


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

    def grid(self) -> Grid:
        return InputSteps(self._leader())


class _ChipAverage(ops.Pooling):
    def run(self, x: Tensor) -> Tensor:
        return super().run(x) * POOL_FACTORS[self.kernel[0]]


@dataclass(frozen=True)
class DpuScheme(Scheme):
    method: int = 1
    """The quantizer's flag ``-method``."""

    def prepare(self, net: Graph) -> None:
        editor = Editor(net)
        for node in editor:
            if isinstance(node.op, ops.Dropout):
                editor.bypass(node)
        fold_norms(net)

    def observers(self, net: Graph) -> dict[Blob, Observer]:
        found: dict[Blob, Observer] = {blob: _Votes(self.method) for blob in rounded_blobs(net)}
        return found | {blob: _InputVotes(0) for blob in net.inputs}

    def weight_grids(self, weight: Tensor) -> Sequence[Grid]:
        # The quantizer leaves alone what lies on any such grid, since its widest is no coarser.
        widest = widest_position(weight)
        return [WeightSteps(position) for position in range(widest, widest + 4)]

    def weight_grid(self, weight: Tensor) -> WeightSteps:
        return WeightSteps(closest_position(weight) if self.method else widest_position(weight))

    def bias_grid(self, bias: Tensor) -> WeightSteps:
        return self.weight_grid(bias)

    def on_chip(self, op: Op) -> Op:
        if isinstance(op, ops.Pooling) and op.method == "AVE":
            height, width = op.kernel
            if height == width and height in POOL_FACTORS:
                return _ChipAverage(op.method, op.kernel, op.stride, op.pad)
        return op

    def covering(self, largest: float) -> float:
        return float(2.0 ** math.ceil(math.log2(largest)))

    def warnings(self, net: Graph, grids: Mapping[Blob, Grid]) -> Iterator[str]:
        voted = {blob: grid.position for blob, grid in grids.items() if isinstance(grid, Steps)}
        for node in net.nodes:
            if any(voted.get(blob) == ALL_ZERO for blob in node.outputs):
                yield (
                    f"{node.name} is all zeros in most calibration batches. The quantizer gives "
                    f"it the position {ALL_ZERO}, so it is zero for every input."
                )
        positions = deployed_positions(net, voted)
        for change in adjustments(net, positions, self.weight_positions):
            if change.before in (ALL_ZERO, NEGLIGIBLE) and change.part != "output":
                continue  # zeros are the same at any position
            yield (
                f"In the deploy files, the quantizer will move the position of the {change.part} "
                f"of {change.layer} from {change.before} to {change.after}. Neither its own test "
                "nor this simulation sees that, so the chip may differ there."
            )

    def weight_positions(self, node: Node) -> list[int]:
        return [self.weight_grid(weight.tensor).position for weight in node.op.weights]
