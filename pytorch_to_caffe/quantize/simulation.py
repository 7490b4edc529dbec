"""A net in its chip's arithmetic, with what that costs."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..ambient import plain_floats
from ..data.loading import Data, load_samples
from ..data.preprocess import Preprocess
from ..data.samples import Samples
from ..diagnostics import ExportError, Message, Setting
from ..ir import Graph, Node
from . import dumps
from .blame import layer_rows
from .feeding import HELD_OUT, MOST_ROWS, Feeder, real_rows
from .measures import Metric, Outputs, agreement, json_number
from .pipeline import Pipeline, Step
from .precision import propose
from .rounded import RoundedNet
from .rows import Agreement, Int8Row
from .scheme import Scheme, Simulator
from .text import columns, in_decibels, shown
from .vendor import VendorNet

if TYPE_CHECKING:
    from ..targets import Target

_EXAMINED = 8  # rows that the figures of each layer rest on
_LISTED = 5  # layers in the printed form


@dataclass(frozen=True)
class Subject:
    """What is simulated."""

    pipeline: Pipeline
    reference: Callable[..., list[Tensor]]
    """The model in float, before any substitution or tuning. It takes the pipeline's inputs."""
    target: Target
    example: Sequence[Tensor]
    preprocess: Preprocess | None
    calibration: Data | None


class Simulation:
    """What ``simulate_int8`` returns. The figures of the layers are computed on first use."""

    def __init__(
        self,
        subject: Subject,
        arithmetic: Scheme | Simulator,
        calibration: Samples,
        samples: Samples | None,
        metric: Metric | None,
    ) -> None:
        self._subject, self._arithmetic = subject, arithmetic
        known = arithmetic if isinstance(arithmetic, Scheme) else None
        self._caveat = known.caveat if known else None
        self._feeder = Feeder(subject.pipeline.any_batch and bool(known), subject.preprocess)
        self._net = judged = self._calibrated(calibration, "Calibrating")
        self.calibrated_on = calibration.rows
        self.warnings = [*calibration.warnings]
        if isinstance(self._net, RoundedNet):
            self.warnings += self._net.warnings()
        if samples is None and len(calibration.singles()) > 1:
            rest, samples = calibration.split(HELD_OUT)
            judged = self._calibrated(rest, "Calibrating without the held-out samples")
        elif samples is None:
            samples = calibration
            self.warnings.append("One sample both calibrates and tests, so the figures say little.")
        self.tested_on = samples.rows
        results = self._results(judged, samples)
        self.agreement: list[Agreement] = agreement(
            results, subject.pipeline.outputs, metric, self.is_estimate
        )
        """How well it agrees with the float model, on samples that calibration did not see."""
        self._examined = list(self._feeder.inputs(samples.singles().spread(_EXAMINED)))

    @property
    def is_estimate(self) -> bool:
        return self._caveat is not None

    @plain_floats()
    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Compute the outputs in INT8. Inputs and outputs are as the model has them."""
        batches = self._feeder.batches(load_samples([inputs], self._subject.example))
        parts = [[real_rows(x, b) for x in self._net.run(*b.inputs)] for b in batches]
        return parts[0] if len(parts) == 1 else list(map(torch.cat, zip(*parts, strict=True)))

    @property
    def layers(self) -> dict[str, Int8Row]:
        """The figures of each input and layer. Among several nets, a name is ``NET/LAYER``."""
        return {self._label(node): row for node, row in self._rows.items()}

    @functools.cached_property
    def high_precision(self) -> list[str]:
        """The fewest layers to mark as 16-bit, on a chip that has such layers."""
        if not isinstance(self._net, RoundedNet):
            return []
        with plain_floats():
            wanted = [self._subject.reference(*inputs) for inputs in self._examined]
            return [node.name for node in propose(self._net, self._examined, wanted)]

    @plain_floats()
    def compare_dumps(
        self, folder: str | os.PathLike[str], *inputs: Tensor, net: str | None = None
    ) -> dumps.DumpComparison:
        """Compare the blobs that a device wrote for these inputs of the model.

        ``net`` names the net of a deployment that the dumps are of.
        """
        if not isinstance(self._net, RoundedNet):
            raise ExportError("The vendor's simulator gives no inner blobs to compare dumps with.")
        step = self._step(self._net.pipeline.nets, net)
        samples = load_samples([inputs], self._subject.example)
        first = next(Feeder(False, self._subject.preprocess).inputs(samples))
        graph, rounded = self._net.pipeline.up_to(step), self._net
        reaching = graph.run(*first, hook=lambda node, xs: rounded.compute(node, xs, rounded.grids))
        assert step.net
        dumped = dumps.read_dumps(
            Path(folder), step.graph, step.net, self._subject.target, reaching
        )
        return dumps.compare(self._net, step.graph, reaching, dumped)

    def to_dict(self) -> dict[str, Any]:
        """Give all figures in a form that JSON takes. An infinite signal to noise is None."""
        measures, layers = (
            map(dataclasses.asdict, x) for x in (self.agreement, self.layers.values())
        )
        return {
            "target": self._subject.target.name,
            "is_estimate": self.is_estimate,
            "calibrated_on": self.calibrated_on,
            "tested_on": self.tested_on,
            "agreement": [_plain(measure) for measure in measures],
            "layers": [
                {"name": n, **_plain(row)} for n, row in zip(self.layers, layers, strict=True)
            ],
            "high_precision": self.high_precision,
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        lines = [
            f"INT8 on {self._subject.target.name} against the float model, calibrated on "
            f"{self.calibrated_on} samples and tested on {self.tested_on}:",
            *columns([(measure.name, shown(measure)) for measure in self.agreement]),
        ]
        worst = sorted(self.layers.items(), key=lambda item: -(item[1].blame or 0))[:_LISTED]
        table = [
            (
                name,
                f"{row.blame:.0%}",
                in_decibels(row.snr_db),
                f"{row.low:.3g} to {row.high:.3g}",
                row.cause or "",
            )
            for name, row in worst
            if row.blame
        ]
        if table:
            heading = ("Layer", "Blame", "Signal to noise", "Range", "Cause")
            lines += ["The layers that cost most:", *columns([heading, *table])]
        if self.high_precision:
            lines.append(f"Mark as 16-bit: {', '.join(self.high_precision)}")
        return "\n".join([*lines, *self.warnings, *filter(None, [self._caveat])])

    def __repr__(self) -> str:
        measures = ", ".join(f"{measure.name}: {shown(measure)}" for measure in self.agreement)
        kind = "Estimate" if self.is_estimate else "Simulation"
        return f"<{kind} of INT8 on {self._subject.target.name}. {measures}>"

    def _rows_of(self, net: Graph) -> dict[str, Int8Row]:
        """Give the figures of one net, for its report."""
        for step, given in zip(self._own_nets, self._subject.pipeline.nets, strict=False):
            if given.graph is net:
                return {n.name: row for n, row in self._rows.items() if self._steps[n] is step}
        raise ExportError("The simulation is of another export.")

    @property
    def _own_nets(self) -> list[Step]:
        return (self._net if isinstance(self._net, RoundedNet) else self._subject).pipeline.nets

    @functools.cached_property
    def _rows(self) -> dict[Node, Int8Row]:
        with plain_floats():
            return (
                layer_rows(self._net, self._examined) if isinstance(self._net, RoundedNet) else {}
            )

    @functools.cached_property
    def _steps(self) -> dict[Node, Step]:
        steps = {blob: step for step in self._own_nets for blob in step.graph.blobs()}
        return {node: steps[node.outputs[0]] for node in self._rows}

    def _label(self, node: Node) -> str:
        return f"{self._steps[node].name}/{node.name}" if len(self._own_nets) > 1 else node.name

    def _calibrated(self, samples: Samples, label: str) -> RoundedNet | VendorNet:
        pipeline, batches = self._subject.pipeline, lambda: self._feeder.inputs(samples, label)
        if isinstance(self._arithmetic, Scheme):
            return RoundedNet(pipeline, self._arithmetic).calibrate(batches())
        return VendorNet(pipeline, self._arithmetic, batches)

    def _results(
        self, net: RoundedNet | VendorNet, samples: Samples
    ) -> Iterator[tuple[Outputs, Outputs, int]]:
        for batch in self._feeder.batches(samples, "Comparing with float", MOST_ROWS):
            sides = net.run(*batch.inputs), self._subject.reference(*batch.inputs)
            got, wanted = ([real_rows(x, batch) for x in side] for side in sides)
            yield got, wanted, batch.rows

    @staticmethod
    def _step(nets: Sequence[Step], name: str | None) -> Step:
        found = [step for step in nets if name in (None, step.name)]
        if len(found) != 1:
            names = ", ".join(step.name for step in nets)
            raise ExportError(
                Message("Say with ", Setting("net"), f" which net was dumped: {names}.")
            )
        return found[0]


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: json_number(x) if isinstance(x, float) else x for key, x in fields.items()}
