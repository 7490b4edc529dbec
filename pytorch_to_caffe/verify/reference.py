"""What one side of a link computes on one sample, and the verdict on another side's values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from caffe_proto import Array

from ..runtimes.runtime import same_order
from .comparison import as_array, distance, largest, relative_error
from .rounding import Jitter, Replay
from .scales import small_value_error

Function = Callable[[Sequence[Tensor]], Sequence[Tensor]]
"""A model or a graph: from the tensors of one sample to its outputs."""

_ROUNDING = 1 / 50  # how far one operator's operands may be off, as a share of the tolerance
_FEW_TRIALS, _MOST_TRIALS = 4, 32


class Verdict(NamedTuple):
    error: float
    note: str = ""
    ties: int = 0
    """How many values differ only because a near tie fell the other way. They count as equal."""


class Reference:
    """The outputs of a function on a sample. It runs again only to explain a difference."""

    def __init__(self, function: Function, sample: Sequence[Tensor]) -> None:
        self.sample = sample
        self._function = function
        self.outputs = list(map(as_array, function(sample)))

    def shaped(self, position: int, got: Array) -> Array:
        """Give the values this output's shape, if they differ from it only in axes of size 1."""
        shape = self.outputs[position].shape
        return got.reshape(shape) if same_order(got, shape) else got

    def judge(
        self, got: Mapping[int, Array], tolerance: float, fixed_point: bool = False
    ) -> dict[int, Verdict]:
        """Hold some of the outputs, given by position, to the tolerance.

        In ``fixed_point`` all values share one step, so small ones get no limit of their own.
        """
        settled, ties = self.settle(got, tolerance, only_ties=True)
        errors = {n: relative_error(settled[n], self.outputs[n]) for n in got}
        verdicts = {n: Verdict(errors[n], ties=ties[n]) for n in got}
        passing = {n: settled[n] for n in got if errors[n] <= tolerance and not fixed_point}
        for n, error in self._small_value_errors(passing, tolerance).items():
            note = f"its small values are off by {error:.2g} of their own size"
            verdicts[n] = Verdict(error, note, ties[n])
        return verdicts

    def settle(
        self, got: Mapping[int, Array], tolerance: float, only_ties: bool
    ) -> tuple[dict[int, Array], dict[int, int]]:
        """Put the reference's value wherever rounding explains the difference, and count them.

        With ``only_ties``, rounding counts only where it tips a decision. Then a net gains nothing
        from magnifying its rounding errors.
        """
        settled, counts = dict(got), dict.fromkeys(got, 0)
        excess = {
            n: distance(got[n], self.outputs[n]) - tolerance * (largest(self.outputs[n]) or 1)
            for n in got
            if got[n].shape == self.outputs[n].shape
            and relative_error(got[n], self.outputs[n]) > tolerance
        }
        for n, reach in self._reach(excess, tolerance * _ROUNDING, only_ties).items():
            explained = (excess[n] > 0) & (excess[n] <= reach)
            settled[n] = np.where(explained, self.outputs[n], got[n])
            counts[n] = int(explained.sum())
        return settled, counts

    def _reach(self, excess: Mapping[int, Array], size: float, only_ties: bool) -> dict[int, Array]:
        """How far each value can move under rounding errors of this size, with a margin."""
        reach = {n: np.zeros_like(excess[n]) for n in excess}
        wrong = sum(int((values > 0).sum()) for values in excess.values())
        for trial in range(_MOST_TRIALS if wrong and size else 0):
            jitter = Jitter(size, trial)
            moves = self._moves(jitter, excess)
            if only_ties and not jitter.decisions:
                break
            if only_ties:
                moves = self._moves(Replay(jitter.decisions), excess)
            reach |= {n: np.maximum(reach[n], 2 * moves[n]) for n in moves}
            # After a few trials, most of what rounding can explain has come near.
            near = sum(int(((excess[n] > 0) & (excess[n] <= 4 * reach[n])).sum()) for n in excess)
            hopeless = trial + 1 >= _FEW_TRIALS and 2 * near < wrong
            if hopeless or all((excess[n] <= reach[n]).all() for n in excess):
                break
        return reach

    def _small_value_errors(self, got: Mapping[int, Array], tolerance: float) -> dict[int, float]:
        """The errors past the tolerance. How far a value moves tells the size of its terms."""
        errors = {n: small_value_error(got[n], self.outputs[n]) for n in got}
        terms: dict[int, Array] = {}
        for trial in range(_MOST_TRIALS // 2):
            failing = [n for n in errors if errors[n] > tolerance]
            if not failing or (trial >= _FEW_TRIALS and max(errors.values()) > 10 * tolerance):
                break
            for n, moved in self._moves(Jitter(tolerance, 2 * trial), failing).items():
                terms[n] = np.maximum(terms.get(n, 0), moved / tolerance)
                errors[n] = small_value_error(got[n], self.outputs[n], terms[n])
        return {n: error for n, error in errors.items() if error > tolerance}

    def _moves(self, mode: Jitter | Replay, wanted: Iterable[int]) -> dict[int, Array]:
        """How far these outputs move under the mode."""
        try:
            with mode.active():
                tensors = self._function(self.sample)
        except Exception:  # moved operands may leave the model's domain, which explains nothing
            return {}
        others = dict(enumerate(map(as_array, tensors)))
        return {
            n: distance(others[n], self.outputs[n])
            for n in wanted
            if n in others and others[n].shape == self.outputs[n].shape
        }
