"""Warnings that say how much a verdict is worth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from caffe_proto import Array

from .comparison import as_array, relative_error
from .reference import Function, Reference


class Response:
    """How far each output moves from one sample to another."""

    def __init__(self) -> None:
        self._first: list[Array] = []
        self.moves: dict[int, float] = {}

    def add(self, reference: Reference) -> None:
        for n, (first, other) in enumerate(zip(self._first, reference.outputs, strict=False)):
            if first.ndim and other.ndim:  # the batch sizes may differ
                first, other = first[: len(other)], other[: len(first)]
            self.moves[n] = max(self.moves.get(n, 0.0), relative_error(other, first))
        self._first = self._first or reference.outputs

    def warnings(self, names: Sequence[str], tolerance: float) -> Iterator[str]:
        for name, move in zip(names, self.moves.values(), strict=False):
            if move < tolerance:
                yield (
                    f"The output {name!r} barely responds to the input (by {move:.1g}), so a "
                    "match proves little. Verify with trained weights and real samples."
                )


def magnified_rounding(model: Function, reference: Reference, tolerance: float) -> Iterator[str]:
    nudged = [
        x * (1 + 1e-6 * (1e4 * x).sin().nan_to_num()) if x.is_floating_point() else x
        for x in reference.sample
    ]
    pairs = zip(map(as_array, model(nudged)), reference.outputs, strict=False)
    if (move := max(relative_error(*pair) for pair in pairs)) > tolerance:
        yield (
            f"The model's own output moves by {move:.1g} when its input moves by 1e-6, so "
            "rounding alone may explain this. Untrained weights often do that."
        )


def near_ties(count: int) -> Iterator[str]:
    if count:
        yield (
            f"{count:,} output value{'s differ' if count > 1 else ' differs'} because of a tie or "
            "a near tie, as in an argmax or at a threshold. The model may go either way there, so "
            "this is no mismatch."
        )
