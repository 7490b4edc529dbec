"""The noise in tensors, against their signal."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from torch import Tensor

Outputs = Sequence[Tensor]
Metric = Callable[[list[Tensor], list[Tensor]], float]
"""Takes the outputs of one batch in INT8 and in float."""


class Noise:
    """Sums the power of some tensors, and of the errors in them."""

    def __init__(self) -> None:
        self.signal = self.error = 0.0

    def add(self, got: Tensor, wanted: Tensor) -> Noise:
        got = got.reshape(wanted.shape)
        exact = got == wanted  # also where both are infinite, as in a mask
        self.signal += float(wanted.nan_to_num(0, 0, 0).double().square().sum())
        self.error += float((got - wanted).masked_fill_(exact, 0).double().square().sum())
        return self

    @property
    def relative(self) -> float:
        if math.isnan(self.error) or not self.signal:
            return math.inf if self.error else 0.0
        return self.error / self.signal


def decibels(relative_noise: float) -> float:
    return -10 * math.log10(relative_noise) if relative_noise else math.inf


def output_noise(pairs: Iterable[tuple[Outputs, Outputs]]) -> float:
    """Give the noise relative to the signal, as a mean in which each output counts alike."""
    noises: defaultdict[int, Noise] = defaultdict(Noise)
    for got, wanted in pairs:
        for position, pair in enumerate(zip(got, wanted, strict=True)):
            noises[position].add(*pair)
    return math.fsum(noise.relative for noise in noises.values()) / len(noises)
