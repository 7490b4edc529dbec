"""Guesses what the outputs mean, where no task says it. Every guess is told to the user."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ...ir import Graph, Shape
from ...ir.outputs import described, sample_axes
from ...tasks import Classify, Count, Output, Segment, Task, Text
from ...tasks.segment import PER_PIXEL
from ...tasks.task import Array

_PER_POSITION = "Per-position agreement"
_FEWEST_CHARACTERS = 10
_MOST_LABELS = 4096  # larger integers are rather positions or counts


class Reading(NamedTuple):
    """One way to read the outputs: the user's task, or a guess for one output."""

    task: Task
    measure: str
    """The share that stands for it. Of a guess, that is the mildest: the same class is chosen."""
    is_trusted: bool = True
    """False if the output may well be something else, such as an image or features."""
    output: int | None = None
    meaning: str = ""
    of_labels: bool = False


def guesses(graph: Graph, outputs: Sequence[Tensor], states: Collection[int] = ()) -> list[Reading]:
    """Read each output that holds classes, from the float model's outputs for one batch."""
    shape, axes = graph.inputs[0].shape, sample_axes(graph)
    is_batch = (shape or (1,))[0] > 1
    found = _readings(described(graph, outputs, states), shape)
    return [x for x in found if not (is_batch and axes[x.output or 0] is None)]


def _readings(outputs: Sequence[Output], input_shape: Shape) -> Iterator[Reading]:
    for number, output in enumerate(outputs):
        if output.holds_labels and output.values.max() < _MOST_LABELS:
            yield _as_labels(number, output)
        elif len(output.axes) == 1:
            is_known = output.class_axis in output.axes
            yield Reading(
                Classify(output=number), Classify.measure, is_known, number, "class scores"
            )
        elif (axis := output.class_axis) is not None and axis in output.axes:
            # A detector's heads come several at a time, and a denoiser's output is like its input.
            classes = output.values.shape[axis]
            may_be_image = classes == 3 and 3 in input_shape[1:]
            is_trusted = output.sums_to_one(axis) or (len(outputs) == 1 and not may_be_image)
            meaning = f"class scores along axis {axis}"
            if len(output.axes) == 2:
                yield Reading(_Line(number, axis), _PER_POSITION, is_trusted, number, meaning)
            else:
                yield Reading(
                    Segment(number, "scores", axis, 0), PER_PIXEL, is_trusted, number, meaning
                )


def _as_labels(number: int, output: Output) -> Reading:
    if len(output.axes) > 1:
        task = Segment(number, "labels", 0, 0)
        return Reading(task, PER_PIXEL, True, number, "a label map", of_labels=True)
    # Several labels in a row may be the best classes, whose order is easily changed.
    return Reading(_Line(number), _PER_POSITION, not output.axes, number, "labels", of_labels=True)


@dataclass(frozen=True)
class _Line(Task):
    """A class for each position. With enough classes it may be text, whose blank is not known."""

    output: int
    axis: int | None = None
    """None if the output holds the labels themselves."""

    def results(self, outputs: Sequence[ArrayLike]) -> Array:
        values = np.asarray(outputs[self.output])
        return (values if self.axis is None else values.argmax(self.axis)).ravel()

    def counts(self, got: Sequence[Array], wanted: Sequence[Array]) -> dict[str, Count]:
        labels = self.results(wanted)
        found = {_PER_POSITION: Count((self.results(got) == labels).sum(), len(labels))}
        if (
            self.axis is None
            or (last := wanted[self.output].shape[self.axis] - 1) < _FEWEST_CHARACTERS
        ):
            return found
        blank = max(0, last, key=lambda number: (labels == number).sum())
        return found | Text(blank, "", self.output, self.axis).counts(got, wanted)
