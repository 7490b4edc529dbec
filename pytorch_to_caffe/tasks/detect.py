"""Boxes around the objects in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .task import Array, Count, Output, Size, Task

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


class _Boxes(NamedTuple):
    corners: Array
    scores: Array
    classes: Array


@dataclass(frozen=True)
class Detect(Task):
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

    measure = "Detections kept"

    def __post_init__(self) -> None:
        self._require("layout", self.layout in get_args(Layout), " or ".join(get_args(Layout)))
        formats = get_args(BoxFormat)
        self._require("box_format", self.box_format in (None, *formats), " or ".join(formats))
        self._require_shares("score", "iou")
        self._require_integers("most", least=1)
        self._require_integers("boxes", "scores", "first_class", least=0)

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

    def results(self, outputs: Sequence[ArrayLike]) -> list[dict[str, Any]]:
        """List the boxes after NMS, the best first, as corners in the input's pixels."""
        return [
            {"box": box.tolist(), "score": float(score), "class": int(number)}
            for box, score, number in zip(*self._found(outputs), strict=True)
        ]

    def counts(self, got: Sequence[Array], wanted: Sequence[Array]) -> dict[str, Count]:
        ours, theirs = self._found(got), self._found(wanted)
        kept, confirmed = self._clear_in(theirs, ours), self._clear_in(ours, theirs)
        details = {"kept": sum(kept), "lost": kept.count(False), "extra": confirmed.count(False)}
        return {self.measure: Count(sum(kept + confirmed), len(kept + confirmed), details)}

    def _clear_in(self, found: _Boxes, others: _Boxes) -> list[bool]:
        """Tell for each clear detection whether the others have it."""
        clear = found.scores > self.score + _MARGIN * (1 - self.score)
        return [
            bool((_iou(box, others.corners[others.classes == number]) > _SAME_OBJECT).any())
            for box, number in zip(found.corners[clear], found.classes[clear], strict=True)
        ]

    def _found(self, outputs: Sequence[ArrayLike]) -> _Boxes:
        task, arrays = self._ready(outputs)
        boxes, table = (self._table(arrays[number or 0]) for number in (task.boxes, task.scores))
        first = task.first_class or 0
        by_class = table[:, _FIRST_SCORE[self.layout] + first :]
        scores = by_class.max(1) * (table[:, 4] if self.layout == "yolov5" else 1)
        order = np.flatnonzero(scores > self.score)
        order = order[np.argsort(-scores[order], kind="stable")]
        near, far = boxes[order, :2], boxes[order, 2:4]
        if task.box_format == "cxcywh":
            near, far = near - far / 2, near + far / 2
        corners = np.hstack([near, far]) * np.array([task.scale_x, task.scale_y] * 2, np.float32)
        classes = by_class[order].argmax(1) + first
        best = self._suppressed(corners, classes)
        return _Boxes(corners[best], scores[order][best], classes[best])

    def _suppressed(self, corners: Array, classes: Array) -> list[int]:
        """Run NMS on boxes that are sorted by score, and list those that stay."""
        left, kept = np.arange(len(corners)), list[int]()
        while len(left) and len(kept) < self.most:
            best, left = left[0], left[1:]
            overlaps = _iou(corners[best], corners[left]) > self.iou
            left = left[~(overlaps & (classes[left] == classes[best]))]
            kept.append(best)
        return kept

    def _table(self, values: Array) -> Array:
        """Give an output with one row for each box."""
        if self.layout == "yolov8":
            return values[0].T
        return values.reshape(values.shape[1], -1)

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


def _iou(box: Array, others: Array) -> Array:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
