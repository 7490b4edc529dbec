"""How well the outputs in INT8 agree with those in float."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from torch import Tensor

from ..diagnostics import ExportError
from .rows import Agreement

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


def agreement(
    results: Iterable[tuple[Outputs, Outputs, int]],
    names: Sequence[str],
    metric: Metric | None,
    is_estimate: bool,
) -> list[Agreement]:
    """Take each measure that suits an output. A result has the number of rows in its batch."""
    noises = [Noise() for _ in names]
    alike: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)
    scores = []
    for got, wanted, rows in results:
        for position, (x, y) in enumerate(zip(got, wanted, strict=True)):
            noises[position].add(x, y)
            if measure := _choice_measure(x):
                same = x.argmax(1) == y.reshape(x.shape).argmax(1)
                alike[position, measure].append((int(same.sum()), same.numel()))
        if metric:
            scores.append((_score(metric, got, wanted) * rows, rows))

    def named(measure: str, position: int) -> str:
        return f"{measure} of {names[position]}" if len(names) > 1 else measure

    found = [
        Agreement(named(measure, position), _ratio(counts), "share", is_estimate)
        for (position, measure), counts in alike.items()
    ]
    for position, noise in enumerate(noises):
        name = named("Signal to noise", position)
        found.append(Agreement(name, decibels(noise.relative), "dB", is_estimate))
    if metric:
        name = getattr(metric, "__name__", "")
        name = name if name.isidentifier() else "Your metric"
        found.append(Agreement(name, _ratio(scores), "", is_estimate))
    return found


def _choice_measure(output: Tensor) -> str | None:
    """Name the comparison of the largest channel, for an output that may hold class scores."""
    if output.ndim < 2 or output.shape[1] == 1:
        return None
    if math.prod(output.shape[2:]) == 1:
        return "Top-1 agreement"
    return "Per-pixel agreement" if output.ndim == 4 else None


def _score(metric: Metric, got: Outputs, wanted: Outputs) -> float:
    score = metric(list(got), [y.reshape(x.shape) for x, y in zip(got, wanted, strict=True)])
    try:
        return float(score)
    except (TypeError, ValueError, RuntimeError):
        raise ExportError(
            f"The metric must return one number for a batch, not a {type(score).__name__}."
        ) from None


def _ratio(parts: Sequence[tuple[float, int]]) -> float:
    return math.fsum(part for part, _ in parts) / sum(whole for _, whole in parts)
