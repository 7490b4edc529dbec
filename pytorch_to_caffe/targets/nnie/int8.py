"""NNIE's arithmetic as its users have inferred it: magnitudes on a logarithmic grid."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...ir import Blob, Graph, Grid, Node, ops
from ...quantize.norms import fold_norms
from ...quantize.scheme import Observer, Scheme
from .limits import HIGH_PRECISION


@dataclass(frozen=True)
class Levels(Grid):
    """Magnitudes a fixed ratio apart, down from the largest, and zero."""

    largest: float
    wide: bool = False

    @property
    def bits(self) -> int:
        return 16 if self.wide else 8

    @property
    def _per_octave(self) -> int:
        return 128 if self.wide else 16

    @property
    def _top(self) -> int:
        return math.floor(self._per_octave * math.log2(self.largest))

    @property
    def limit(self) -> float:
        return float(2 ** (self._top / self._per_octave)) if self.largest else 0.0

    def round(self, x: Tensor) -> Tensor:
        if not self.largest:
            return torch.zeros_like(x)
        per_octave, top = self._per_octave, self._top
        # The negative side lacks the smallest magnitude, whose code stands for zero.
        bottom = (x < 0).float().add_(top + 1 - (4096 if self.wide else 128))
        level = x.abs().clamp_(min=torch.finfo().tiny).log2_().mul_(per_octave)
        sign = x.sign().mul_(level >= bottom - per_octave)
        return level.round_().clamp_(max=top).clamp_(min=bottom).div_(per_octave).exp2_().mul_(sign)

    def formula(self) -> tuple[str, Sequence[float]]:
        top = self._top if self.largest else 0
        bottom = top + 1 - (4096 if self.wide else 128)
        numbers = self._per_octave, bottom, top, bool(self.largest)
        return "log_rounded({0}, {1}, {2}, {3}) * {4}", list(map(float, numbers))

    def stored(self, rounded: Tensor) -> Tensor:
        return rounded * (1 + 2.0**-14)  # or the largest might count as the level below its own


class _Largest(Observer):
    """Notes the largest magnitude. Calibration itself runs on unrounded values."""

    def __init__(self, wide: bool) -> None:
        self._grid = Levels(0.0, wide)

    def observe(self, x: Tensor) -> Tensor:
        self._grid = replace(self._grid, largest=max(self._grid.largest, _largest(x)))
        return x

    def grid(self) -> Grid:
        return self._grid


def _largest(x: Tensor) -> float:
    low, high = x.aminmax()
    return max(-float(low), float(high))


def _rounds_inputs(node: Node) -> bool:
    if isinstance(node.op, ops.Concat):
        return node.op.axis == 3
    return isinstance(node.op, (ops.Weighted, ops.Pooling, ops.EltwiseSum))


@dataclass(frozen=True)
class _FixedPoint(Grid, Observer):
    """An output: 32 bits, of which 12 come after the point."""

    @property
    def bits(self) -> int:
        return 32

    @property
    def step_position(self) -> int:
        return 12

    @property
    def limit(self) -> float:
        return 2.0**19

    def round(self, x: Tensor) -> Tensor:
        return (x * 4096).round_().div_(4096).clamp_(-self.limit, self.limit)

    def formula(self) -> tuple[str, Sequence[float]]:
        return "clamp(rint({0} * 4096.0) / 4096.0, -{1}, {1})", [self.limit]

    def observe(self, x: Tensor) -> Tensor:
        return x

    def grid(self) -> Grid:
        return self


class NnieScheme(Scheme):
    caveat = (
        "These figures are an estimate. HiSilicon does not publish NNIE's arithmetic, and the "
        "simulation follows what its users have inferred."
    )

    def prepare(self, net: Graph) -> None:
        fold_norms(net)

    def observers(self, net: Graph) -> dict[Blob, Observer]:
        found: dict[Blob, Observer] = {blob: _FixedPoint() for blob in net.outputs}
        for blob, readers in net.readers().items():
            if any(map(_rounds_inputs, readers)):
                found[blob] = _Largest(any(r.name.endswith(HIGH_PRECISION) for r in readers))
        return found

    def weight_grids(self, weight: Tensor) -> Sequence[Grid]:
        # Saturating the largest weights lets fewer small ones vanish.
        return [Levels(_largest(weight) * share) for share in (1.05, 0.5, 0.25)]

    def weight_grid(self, weight: Tensor) -> Grid:
        return Levels(_largest(weight))

    def widened(self, node: Node, grids: Mapping[Blob, Grid]) -> dict[Blob, Grid]:
        given = {blob: grids.get(blob) for blob in node.inputs if _rounds_inputs(node)}
        narrow = {b: g for b, g in given.items() if isinstance(g, Levels) and not g.wide}
        return {blob: replace(grid, wide=True) for blob, grid in narrow.items()}
