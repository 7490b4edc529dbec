"""Brings the outputs into the form that the task's last step in C takes."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...ir import Blob, ops
from ...ir.outputs import sample_axes
from ...tasks import Classify, Detect, Embed, Segment, Text, kernels, last_step_of
from ..host.c.syntax import array, literal, string
from .detector import EVERY_ROW, Columns, Run, runs_of, write_run
from .functions import Source
from .stages import Staged
from .tensors import BoardTensor

_LONGEST_NUMBER = 11  # bytes of a class's number in a text, with its space


class Ending:
    """Gives the last stage its targets."""

    def __init__(self, staged: Staged) -> None:
        plan, self._stage = staged.plan, staged.stages[-1]
        self._graph, self._axes = self._stage.graph, sample_axes(plan.joined())
        self.whole = self._graph
        """The last stage's graph, with every blob that its targets and its runs read."""
        self.sources = self._stage.sources
        self.targets: dict[Blob, BoardTensor] = {}
        self.runs: list[Run] = []
        self.columns: list[Columns] = []
        """For a detector: its boxes, and their scores."""
        self._fields: dict[str, Any] = {"task": "BOARD_OUTPUTS", "samples": 1}
        self._task = plan.task if last_step_of(plan.task) else None
        self._homes = dict(zip(self._graph.inputs, self._stage.sources, strict=True))
        if isinstance(self._task, Detect):
            self._detect(self._task)
        elif isinstance(self._task, (Classify, Embed, Segment, Text)):
            self._by_place(self._task)
        else:
            shown = [n for n in range(len(plan.outputs)) if n not in plan.state.values()]
            for number in shown or range(len(plan.outputs)):
                self._target(self._graph.outputs[number], plan.outputs[number])
            self._fields |= dict.fromkeys(("places", "most"), len(self.targets))
        self.states = {
            position: self._target(self._graph.outputs[number], plan.outputs[number])
            for position, number in plan.state.items()
        }
        """For each input that is fed back, the tensor that holds its next value."""
        for tensor in self.targets.values():
            tensor.step = len(staged.steps) - 1
        self._stage.keep(list(self.targets), list(self.targets.values()))

    def initializer(self, source: Source) -> list[str]:
        """Add a detector's functions, and give the fields of the ``board_ending``."""
        fields = dict(self._fields)
        if isinstance(self._task, Detect):
            rows = [
                write_run(source, run, self._homes | self.targets, self._task.score)
                for run in self.runs
            ]
            if any("every_row" in row for row in rows):
                source.add(EVERY_ROW)
            fields |= {"run_count": len(rows), "runs": array("const board_rows", rows)}
        else:
            fields["tensor"] = source.tensors.index(next(iter(self.targets.values())))
        return [f".{name} = {value}" for name, value in fields.items()]

    def _target(self, blob: Blob, name: str) -> BoardTensor:
        if blob not in self.targets:
            self.targets[blob] = BoardTensor(name, blob.shape)
        return self.targets[blob]

    def _by_place(self, task: Classify | Embed | Segment | Text) -> None:
        """Arrange the task's output as samples x places x classes."""
        number = task.output or 0
        blob, first = self._graph.outputs[number], self._axes[number]
        rest = [axis for axis in range(len(blob.shape)) if axis != first]
        last = rest if isinstance(task, (Classify, Embed)) else []
        if isinstance(task, Text) or (isinstance(task, Segment) and task.form == "scores"):
            last = [task.axis or 0]
        groups = [] if first is None else [first], [axis for axis in rest if axis not in last], last
        samples, places, classes = (math.prod(blob.shape[axis] for axis in g) for g in groups)
        order = tuple(axis for group in groups for axis in group)
        self._target(self._graph.add(ops.Transpose(order), blob), "the output")
        self._fields = {"task": f"BOARD_{task.name.upper()}", "samples": samples}
        self._fields |= {"places": places, "classes": classes, "most": classes}
        match task:
            case Classify():
                self._fields["most"] = task.top
            case Segment():
                sides = [1, *(blob.shape[axis] for axis in groups[1] if blob.shape[axis] > 1)]
                self._fields |= {
                    "most": places,
                    "width": sides[-1],
                    "least": literal(task.threshold or 0),
                }
                self._fields["is_labels"] = int(task.form == "labels")
            case Text():
                longest = max(
                    (len(c.encode(errors="backslashreplace")) for c in task.alphabet),
                    default=_LONGEST_NUMBER,
                )
                alphabet = array("const char *const", list(map(string, task.alphabet)))
                self._fields |= {
                    "most": places * longest,
                    "blank": task.blank,
                    "alphabet": alphabet,
                }

    def _detect(self, task: Detect) -> None:
        boxes, scores = (self._graph.outputs[number or 0] for number in (task.boxes, task.scores))
        numbered = (
            torch.arange(math.prod(b.shape)).reshape(b.shape).split(1) for b in (boxes, scores)
        )
        of_samples = [
            kernels.box_columns(a.numpy(), b.numpy(), task.layout, task.first_class)
            for a, b in zip(*numbered, strict=True)
        ]
        box, objectness, by_class = (
            torch.cat(list(map(torch.tensor, x))) for x in zip(*of_samples, strict=True)
        )
        self.columns = [Columns(boxes, box), Columns(scores, torch.cat([objectness, by_class], 1))]
        gate = Columns(scores, objectness if objectness.numel() else by_class)
        self.runs = runs_of(self._graph, self.columns[0], self.columns[1], gate)
        for leaf in (x for run in self.runs for x in (*run.box.leaves, *run.scores.leaves)):
            if leaf.blob and leaf.blob not in self._homes:
                self._target(leaf.blob, "a part of the boxes")
        self._fields = {
            "task": "BOARD_DETECT",
            "samples": len(of_samples),
            "places": len(box) // len(of_samples),
            "classes": self.columns[1].places.shape[1],
            "most": min(task.most, by_class.numel()),
            "per_class": min(task.per_class, len(box)),
            "least": literal(task.score),
            "iou": literal(task.iou),
            "scale_x": literal(task.scale_x or 1),
            "scale_y": literal(task.scale_y or 1),
            "first_class": task.first_class,
            "has_objectness": objectness.shape[1],
            "is_centred": int(task.box_format == "cxcywh"),
        }
