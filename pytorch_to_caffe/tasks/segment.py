"""One class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from typing_extensions import Self

from . import kernels
from .task import Array, BuiltInTask, Count, LastStep, Output, Size

Form = Literal["scores", "labels", "mask"]

PER_PIXEL = "Per-pixel agreement"


@dataclass(frozen=True)
class Segment(BuiltInTask):
    """An output gives each pixel a class. Results agree by their mean IoU over the classes.

    A class counts if either side has it in any sample, so that a lost rare class shows.
    """

    output: int | None = None
    form: Form | None = None
    """A score for each class along ``axis``, the label itself, or one score for class 1."""
    axis: int | None = None
    threshold: float | None = None
    """In a mask, class 1 is above this: 0.5 for probabilities, and 0 for logits."""

    measure = "Mean IoU"

    def __post_init__(self) -> None:
        self._require_integers("output", least=0)
        self._require_integers("axis")
        self._require("form", self.form in (None, *get_args(Form)), " or ".join(get_args(Form)))

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        need = "one feature map of class scores or of labels"
        number = self._choose(outputs, "output", lambda output: len(output.axes) > 1, need)
        output, axis, threshold = outputs[number], self.axis, self.threshold
        form = self.form or ("scores" if axis is not None else _form_of(output))
        axis = self._class_axis(outputs, number, axis) if form == "scores" else 0
        if threshold is None:
            threshold = 0.5 if 0 <= output.values.min() <= output.values.max() <= 1 else 0.0
        return replace(self, output=number, form=form, axis=axis, threshold=float(threshold))

    def last_step(self) -> LastStep:
        settings = {"form": self.form, "axis": self.axis, "threshold": self.threshold}
        return LastStep(kernels.label_map, [self.output or 0], settings)

    def counts(self, got: Sequence[Array], wanted: Sequence[Array]) -> dict[str, Count]:
        ours, theirs = (self.results(side).ravel().clip(0) for side in (got, wanted))
        same, classes = ours == theirs, max(ours.max(), theirs.max()) + 1
        both, *sides = (np.bincount(x, minlength=classes) for x in (ours[same], ours, theirs))
        return {
            self.measure: Count(both, sum(sides) - both),
            PER_PIXEL: Count(same.sum(), same.size),
        }


def _form_of(output: Output) -> Form:
    if output.holds_labels:
        return "labels"
    return "scores" if len(output.axes) > 2 or output.class_axis in output.axes else "mask"
