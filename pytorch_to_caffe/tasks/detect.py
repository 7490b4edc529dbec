"""Boxes around the objects in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from typing_extensions import Self

from . import kernels
from .task import Array, BuiltInTask, Count, LastStep, Output, Size

Layout = Literal["yolov5", "yolov8", "boxes_scores"]
BoxFormat = Literal["cxcywh", "xyxy"]

_FIRST_SCORE = {"yolov5": 5, "yolov8": 4, "boxes_scores": 0}  # the column of class 0
_NEEDS = {
    "yolov5": "one output of 1 x boxes x (5 + classes)",
    "yolov8": "one output of 1 x (4 + classes) x boxes",
    "boxes_scores": "one output of 1 x boxes x 4, and one of 1 x boxes x classes",
}
_SAME_OBJECT = 0.5  # the IoU above which two boxes of a class are the same detection
_MARGIN = 0.2  # of the way from the least score to 1: a box below that may come or go by chance
_RELATIVE = 2  # boxes whose numbers mostly lie below this are shares of the image's size


@dataclass(frozen=True)
class Detect(BuiltInTask):
    """The outputs hold decoded boxes, and their scores from 0 to 1.

    The share is that of the clear detections, on either side, that the other side has too.
    """

    layout: Layout
    score: float = 0.25
    """A box needs a score above this."""
    iou: float = 0.45
    """NMS drops a box whose IoU with a better one of its class is above this."""
    most: int = 300
    boxes: int | None = None
    """The number of the output that holds the boxes."""
    scores: int | None = None
    box_format: BoxFormat | None = None
    first_class: int | None = None
    """The classes before it are background. By default 1 after a softmax, and otherwise 0."""
    scale_x: float | None = None
    scale_y: float | None = None
    """What turns a box's numbers into the input's pixels."""
    per_class: int = 0
    """Above 0, as in SSD: a box counts for every class, and NMS sees this many of each."""

    measure = "Detections kept"

    def __post_init__(self) -> None:
        self._require("layout", self.layout in get_args(Layout), " or ".join(get_args(Layout)))
        formats = get_args(BoxFormat)
        self._require("box_format", self.box_format in (None, *formats), " or ".join(formats))
        self._require_shares("score", "iou")
        self._require_integers("most", least=1)
        self._require_integers("boxes", "scores", "first_class", "per_class", least=0)

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        boxes, scores = self._places(outputs)
        is_apart = self.layout == "boxes_scores"
        table = self._table(outputs[scores].values)[:, 0 if is_apart else 4 :]
        if not -1e-3 <= table.min() <= table.max() <= 1 + 1e-3:
            need = f"scores from 0 to 1, and these run from {table.min():.3g} to {table.max():.3g}"
            raise self._misfit(outputs, need, "Check the layout, and decode inside the model")
        is_softmax = is_apart and table.shape[1] > 1 and Output(table).sums_to_one(1)
        first = int(is_softmax) if self.first_class is None else self.first_class
        classes = table.shape[1] - (self.layout == "yolov5")
        self._require("first_class", first < classes, f"one of the {classes} classes")
        is_relative = np.median(abs(self._table(outputs[boxes].values)[:, :4])) < _RELATIVE
        height, width = size if is_relative else (1, 1)
        return replace(
            self,
            boxes=boxes,
            scores=scores,
            box_format=self.box_format or ("xyxy" if is_apart else "cxcywh"),
            first_class=first,
            scale_x=float(self.scale_x or width),
            scale_y=float(self.scale_y or height),
        )

    def last_step(self) -> LastStep:
        names = "layout", "first_class", "box_format", "score", "iou", "most", "per_class"
        settings = {name: getattr(self, name) for name in names}
        settings["scale"] = self.scale_x, self.scale_y
        return LastStep(kernels.detections, [self.boxes or 0, self.scores or 0], settings)

    def counts(self, got: Sequence[Array], wanted: Sequence[Array]) -> dict[str, Count]:
        ours, theirs = self.results(got), self.results(wanted)
        kept, confirmed = self._clear_in(theirs, ours), self._clear_in(ours, theirs)
        details = {"kept": sum(kept), "lost": kept.count(False), "extra": confirmed.count(False)}
        return {self.measure: Count(sum(kept + confirmed), len(kept + confirmed), details)}

    def _clear_in(self, found: Sequence[Any], others: Sequence[Any]) -> list[bool]:
        """Tell for each clear detection whether the others have it."""

        def is_found(one: Any) -> bool:
            alike = np.reshape([x["box"] for x in others if x["class"] == one["class"]], (-1, 4))
            return bool((kernels.overlaps(np.array(one["box"]), alike) > _SAME_OBJECT).any())

        return [is_found(x) for x in found if x["score"] > self.score + _MARGIN * (1 - self.score)]

    def _table(self, values: Array) -> Array:
        return kernels.box_rows(values, self.layout)

    def _places(self, outputs: Sequence[Output]) -> tuple[int, int]:
        """Find the output with the boxes, and that with the scores."""
        need = f"{_NEEDS[self.layout]} for the layout {self.layout}"

        def is_joined(output: Output) -> bool:
            values = output.values
            return values.ndim == 3 and self._table(values).shape[1] > _FIRST_SCORE[self.layout]

        if self.layout != "boxes_scores":
            return (self._choose(outputs, "boxes", is_joined, need),) * 2

        others = [x for number, x in enumerate(outputs) if number == self.scores]

        def holds_boxes(output: Output) -> bool:
            return output.values.shape[2:] == (4,) and all(output is not x for x in others)

        number = self._choose(outputs, "boxes", holds_boxes, need)
        boxes = outputs[number]

        def holds_scores(output: Output) -> bool:
            fits = output.values.shape[:2] == boxes.values.shape[:2] and output.values.ndim <= 3
            return fits and output is not boxes

        return number, self._choose(outputs, "scores", holds_scores, need)
