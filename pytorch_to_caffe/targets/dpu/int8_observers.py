"""Chooses a blob's position ourselves: the one with the least squared error over all batches."""

from __future__ import annotations

import torch
from torch import Tensor

from ...ir import Blob, Graph, Grid, ops
from ...quantize.scheme import Observer
from .int8_ops import GATE_POSITION, layers_of, rule_of
from .int8_steps import Steps, widest_position

_BINS_PER_STEP = 32  # at the widest position
_CANDIDATES = 4  # the finest of them still has four bins in a step
_MIDDLE = 129 * _BINS_PER_STEP  # the bin of zero
_FINEST = 64
_FOR_ZEROS = 4  # a blob that calibration left at zero may not stay so


class _Histogram(Observer):
    """Counts the values in bins that are much finer than a step."""

    def __init__(self) -> None:
        self._widest = _FINEST
        self._counts = torch.zeros(2 * _MIDDLE + 1, dtype=torch.float64)

    def observe(self, x: Tensor) -> Tensor:
        if (widest := widest_position(x)) < self._widest:
            values, self._widest = self._values(), widest
            self._counts = self._bins(values).bincount(self._counts, len(self._counts))
        self._counts += self._bins(x).bincount(minlength=len(self._counts))
        return x

    def grid(self) -> Grid:
        values = self._values()
        if not self._counts @ values.abs():
            return Steps(_FOR_ZEROS)
        candidates = [Steps(self._widest + finer) for finer in range(_CANDIDATES)]
        return min(candidates, key=lambda g: float(self._counts @ (g.round(values) - values) ** 2))

    def _values(self) -> Tensor:
        bins = torch.arange(-_MIDDLE, _MIDDLE + 1, dtype=torch.float64)
        return bins * 2.0**-self._widest / _BINS_PER_STEP

    def _bins(self, x: Tensor) -> Tensor:
        scaled = x.flatten() * (2.0**self._widest * _BINS_PER_STEP)
        return scaled.add_(_MIDDLE + 0.5).to(torch.int16)


class _Given(Observer):
    """Keeps a given range, such as one that quantisation-aware training has learnt."""

    def __init__(self, low: float, high: float) -> None:
        self.span = low, high

    def observe(self, x: Tensor) -> Tensor:
        return x

    def grid(self) -> Grid:
        return Steps(min(widest_position(torch.tensor(self.span)), _FINEST))


def own_observers(net: Graph) -> dict[Blob, Observer]:
    """Make an observer for each blob that the chip stores. Blobs that share a position share it."""
    spans = {b: net.learnt_ranges.get(b.symbol) for b in net.blobs() if b.symbol is not None}
    learnt = {blob: _Given(*span) for blob, span in spans.items() if span}
    families = {blob: [blob] for blob in net.inputs}
    for node, last in layers_of(net):
        families.update((blob, [blob]) for blob in last.outputs)
        if not rule_of(node.op).ties:
            continue
        if all(blob in learnt for blob in node.inputs):
            ends = [end for blob in node.inputs for end in learnt[blob].span]
            learnt = dict.fromkeys(last.outputs, _Given(min(ends), max(ends))) | learnt
        tied = dict.fromkeys(b for blob in (*node.inputs, *last.outputs) for b in families[blob])
        family = list(tied)
        families.update((blob, family) for blob in family)
    for node in net.nodes:
        if isinstance(node.op, ops.HardSigmoid):
            learnt |= dict.fromkeys(families[node.output], _Given(0, Steps(GATE_POSITION).limit))
    shared = {family[0]: _Histogram() for family in families.values()}
    return {blob: learnt.get(blob) or shared[family[0]] for blob, family in families.items()}
