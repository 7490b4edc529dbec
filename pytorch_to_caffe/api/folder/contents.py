"""All that a deployment consists of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...backend.emit import Emitted
from ...data.preprocess import Preprocess
from ...data.samples import Samples
from ...ir import Graph
from ...ir.plan import Forward, NetStep, Plan, writes
from ...report.rows import StepRow
from ...targets import Target
from ...targets.bundle import Normalization


@dataclass(frozen=True, eq=False)
class Contents:
    name: str
    target: Target
    plan: Plan
    nets: Mapping[str, Emitted]
    """Each net by its step's name."""
    steps: list[StepRow]
    options: Mapping[str, Any]
    """As the manifest holds them."""
    preprocess: Preprocess | None
    """With one, the plan's first input is pixels."""
    normalization: Normalization | None
    image: str
    """The name of the value that ``normalization`` describes, or else of the first input."""
    calibration: Samples | None
    warnings: list[str]

    def forward(self, instead: Mapping[str, Graph] | None = None) -> Forward:
        """Run each net as its graph, in PyTorch. ``instead`` has other graphs for some nets."""

        def forward(name: str, blobs: dict[str, Tensor]) -> dict[str, Tensor]:
            own = self.nets[name].graph
            results = (instead or {}).get(name, own).run(*(blobs[b.name] for b in own.inputs))
            return {blob.name: result for blob, result in zip(own.outputs, results, strict=True)}

        return forward

    def normalization_of(self, step: NetStep) -> Normalization | None:
        return self.normalization if step.inputs[0].value == self.image else None

    def writer_of(self, value: str) -> tuple[str, str]:
        """Name the layer or the host's node that writes a value, and its module."""
        step = next(step for step in self.plan.steps if value in writes(step))
        graph = self.nets[step.name].graph if isinstance(step, NetStep) else step.graph
        node = graph.writers()[graph.outputs[writes(step).index(value)]]
        return node.name, node.origin.module

    def fed(self, sample: Sequence[Tensor]) -> list[Tensor]:
        """Give the plan's inputs, for a sample as the model sees it."""
        first = self.preprocess.pixels_for(sample[0]) if self.preprocess else sample[0]
        return [x.cpu() for x in (first, *sample[1:])]
