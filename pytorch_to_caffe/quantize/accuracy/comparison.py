"""Runs a net in INT8 beside the float model, and compares their outputs sample by sample."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ...diagnostics import ExportError, Message, Setting
from ...diagnostics.wording import listed
from ...ir import Plan
from ...ir.outputs import joined_parts, sample_axes, some_samples
from ...tasks import Count, Task
from ..measures import Metric, Outputs
from ..rows import Agreement, SampleRow
from ..trial import Int8Net
from .parts import OutputNoise
from .readings import Reading, guesses
from .runs import Pair, Tested
from .shares import share_of

Label = int | str | None


class Findings(NamedTuple):
    """The measures, sorted by what they mean for the verdict."""

    measures: list[Agreement]
    shares: list[Agreement]
    """The share that stands for the task, or for each guess."""
    doubtful: list[Agreement]
    """Those that may matter or not, since no task says what the outputs mean."""
    notes: list[str]


class WorstSample(NamedTuple):
    """A sample that INT8 harms. It holds the user's data, so no report has it unasked."""

    row: SampleRow
    path: Path | None
    inputs: Sequence[Tensor]
    """As the model sees them."""
    task: Task | None
    """The given one, or the only guess."""
    in_int8: Any
    in_float: Any
    """The task's results. Without a task, the outputs themselves."""


class Comparison:
    """Goes through the samples once, and keeps only a few numbers of each."""

    def __init__(
        self, plan: Plan, net: Int8Net, tested: Tested, metric: Metric | None = None
    ) -> None:
        self.tested, self.samples, self.metric = tested, tested.samples, metric
        self._plan, self._net = plan, net
        self.reference = plan.exact or plan.joined()
        """The float model."""
        self._axes = sample_axes(self.reference)
        self._readings = [Reading(plan.task, "")] if plan.task else []
        self._noises = list(map(OutputNoise, plan.outputs, self._first_parts()))
        self._counts = defaultdict[int, dict[str, list[Count]]](lambda: defaultdict(list))
        self._right = defaultdict[str, list[Count]](list)
        self._rows: list[SampleRow] = []
        self._notes: list[str] = []
        self._scores: list[float] = []
        labels = iter(self._labels())
        for pair in tested.pairs(plan, net, self.reference, "Comparing with float"):
            self._add(pair, labels)

    def findings(self, is_estimate: bool) -> Findings:
        def finished(measure: Agreement, decides: bool = False) -> Agreement:
            samples = measure.samples or len(self._rows)
            return replace(measure, is_estimate=is_estimate, samples=samples, decides=decides)

        found, shares, judged = [], [], set[int]()
        for number, reading in enumerate(self._readings):
            counts = self._counts[number]
            leading = reading.measure or next(iter(counts))
            for name in sorted(counts, key=lambda name: name != leading):
                if share := share_of(self._named(name, reading.output), counts[name]):
                    found.append(finished(share, name == leading and reading.is_trusted))
                    shares += found[-1:] * (name == leading)
                    if found[-1].decides:
                        every = range(len(self._noises))
                        judged.update(every if reading.output is None else [reading.output])
        found += [finished(x, number not in judged) for number, x in self._noise_measures()]
        doubtful = [] if self._plan.task else [x for x in found if not x.decides]
        found += map(finished, filter(None, map(share_of, self._right, self._right.values())))
        found += map(finished, self._metric_measures())
        return Findings(found, shares, doubtful, [*self._task_notes(bool(shares)), *self._notes])

    def worst(self, count: int) -> list[SampleRow]:
        """List the samples that agree least."""
        by_noise = sorted(self._rows, key=lambda row: row.snr_db)
        return sorted(by_noise, key=lambda x: 1 if x.agreement is None else x.agreement)[:count]

    def shown(self, row: SampleRow) -> WorstSample:
        """Run one sample again, and give its results on both sides."""
        one = self.samples.singles()[row.number : row.number + 1]
        task = self._readings[0].task if len(self._readings) == 1 else None
        # A frame of a stream depends on all before it.
        tested, skipped = (self.tested, row.number) if self._plan.state else (Tested([one]), 0)
        pairs = tested.pairs(self._plan, self._net, self.reference)
        rows = ((pair, number) for pair in pairs for number in range(pair.batch.rows))
        (_, *both), number = next(itertools.islice(rows, skipped, None))
        sides = [[x.numpy() for x in some_samples(side, self._axes, number)] for side in both]
        in_int8, in_float = map(task.results, sides) if task else sides
        return WorstSample(
            row, one.paths[0] if one.paths else None, one[0], task, in_int8, in_float
        )

    def _add(self, pair: Pair, labels: Iterator[Label]) -> None:
        batch, *sides = pair
        if not self._rows and not self._plan.task:
            self._readings = guesses(self.reference, sides[1], self._plan.state.values())
        for row in range(batch.rows):
            got, wanted = (some_samples(side, self._axes, row) for side in sides)
            self._add_sample(got, wanted, next(labels, None))
        if self.metric:
            got, wanted = (some_samples(side, self._axes, 0, batch.rows) for side in sides)
            self._scores.append(_score(self.metric, got, wanted) * batch.rows)

    def _add_sample(self, got: Outputs, wanted: Outputs, label: Label) -> None:
        snr = min(map(OutputNoise.add, self._noises, got, wanted))
        arrays = [x.numpy() for x in got], [y.numpy() for y in wanted]
        shares = []
        for number, reading in enumerate(self._readings):
            task, counts = reading.task, reading.task.counts(*arrays)
            for name, count in counts.items():
                self._counts[number][name].append(count)
            hits, total, _ = next(iter(counts.values()))
            shares += [float(np.sum(hits) / np.sum(total))] if np.any(total) else []
            if label is not None and len(self._readings) == 1:
                for side, outputs in (("float", arrays[1]), ("INT8", arrays[0])):
                    if (is_right := task.is_right(task.results(outputs), label)) is not None:
                        self._right[f"{task.accuracy} in {side}"].append(Count(is_right))
        self._rows.append(SampleRow(len(self._rows), min(shares, default=None), snr))

    def _labels(self) -> Sequence[Label]:
        """Give each row's label. A folder's place is its class only if no class lacks a folder."""
        singles = self.samples.singles()
        shapes = [self._plan.shapes[name] for name in self._plan.outputs]
        folders = singles.class_count
        if folders and not any(folders == math.prod(shape[1:]) for shape in shapes):
            self._notes.append(
                f"The {folders} folders of samples are not one for each class of the model, so "
                "they give no labels. For the accuracy, give a list of images with their labels."
            )
            return ()
        return singles.labels or ()

    def _first_parts(self) -> Iterator[Tensor | None]:
        every = zip(self._plan.outputs, joined_parts(self.reference), self._axes, strict=True)
        for name, parts, axis in every:
            if parts is not None:
                (parts,) = some_samples([parts.reshape(self._plan.shapes[name])], [axis], 0)
            yield parts

    def _noise_measures(self) -> Iterator[tuple[int, Agreement]]:
        of_labels = {reading.output for reading in self._readings if reading.of_labels}
        for number, noise in enumerate(self._noises):
            if number not in of_labels:  # the distance between two labels means nothing
                yield number, Agreement(self._named("Signal to noise", number), noise.whole, "dB")
                for part, value in noise.parts.items():
                    yield number, Agreement(f"Signal to noise of {part}", value, "dB")

    def _metric_measures(self) -> Iterator[Agreement]:
        if self.metric:
            name = getattr(self.metric, "__name__", "")
            mean = sum(self._scores) / len(self._rows)
            yield Agreement(name if name.isidentifier() else "Your metric", mean)

    def _named(self, measure: str, output: int | None) -> str:
        names = self._plan.outputs
        return f"{measure} of {names[output]}" if output is not None and len(names) > 1 else measure

    def _task_notes(self, has_share: bool) -> list[str]:
        if self._plan.task:
            return [] if has_share else ["The task finds nothing in these samples to count."]
        names = self._plan.outputs
        read = listed(f"{names[x.output or 0]} as {x.meaning}" for x in self._readings)
        guess = f"As a guess, it reads {read}" if read else "It cannot tell what the outputs mean"
        return [Message("The simulation has no ", Setting("task"), f". {guess}.")]


def _score(metric: Metric, got: list[Tensor], wanted: list[Tensor]) -> float:
    score = metric(got, wanted)
    try:
        return float(score)
    except (TypeError, ValueError, RuntimeError):
        raise ExportError(
            f"The metric must return one number for a batch, not a {type(score).__name__}."
        ) from None
