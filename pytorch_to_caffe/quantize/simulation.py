"""A net in its chip's arithmetic, with what that costs."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from ..ambient import plain_floats
from ..data.loading import Data, load_calibration, load_inputs, load_measured
from ..data.samples import Samples
from ..diagnostics import THE_MODEL, ExportError, Message, Setting
from ..diagnostics.wording import json_number
from ..ir import Graph, NetStep, Node, Plan
from ..runtimes.tooling import HasTooling
from . import dumps
from .blame import layer_rows
from .calibration import require_known_layers
from .feeding import MOST_ROWS, batches_for, inputs_for, real_rows
from .measures import Metric, Outputs, agreement
from .precision import propose
from .rounded import RoundedNet
from .rows import Agreement, Int8Row
from .scheme import Scheme, Simulator
from .text import columns, in_decibels, shown
from .trial import Int8Net, Trial

logger = logging.getLogger(__name__)

_EXAMINED = 8  # rows that the figures of each layer rest on
_LISTED = 5  # layers in the printed form


class Bundler(Protocol):
    most_tensors: int


class Int8Target(HasTooling, Protocol):
    """All that a simulation needs to know of a target."""

    def int8(self) -> Scheme | Simulator | None: ...

    def bundler(self) -> Bundler: ...


class Simulation:
    """What ``simulate_int8`` returns. The figures of the layers are computed on first use."""

    @plain_floats()
    def __init__(
        self,
        plan: Plan,
        target: Int8Target,
        example: Sequence[Tensor],
        data: Data | None = None,
        samples: Data | None = None,
        metric: Metric | None = None,
    ) -> None:
        """Calibrate on ``data``, or on the plan's own, and test on ``samples``."""
        if (arithmetic := target.int8()) is None:
            reason = f"The target {plan.target} has no INT8 arithmetic to simulate. Export with"
            raise ExportError(Message(reason, " a chip as the ", Setting("target"), "."))
        if metric is not None and not callable(metric):
            raise ExportError("The metric must be a function of the outputs in INT8 and in float.")
        require_known_layers(plan)
        data = None if data is None else load_calibration(data, example, plan.preprocess)
        samples = None if samples is None else load_measured(samples, example, plan.preprocess)
        self._plan, self._target, self._example = plan, target, example
        self._reference = (plan.exact or plan.joined()).run
        self._caveat = arithmetic.caveat if isinstance(arithmetic, Scheme) else None
        self._fixed = replace(plan, batch_fixed_by=THE_MODEL)
        trial = Trial(plan, arithmetic, target.bundler().most_tensors, data)
        self._fed, self._net, self.calibrated_on = trial.fed, trial.net, trial.calibrated_on
        judged, samples = trial.held_out() if samples is None else (trial.net, samples)
        self.warnings = [*trial.data_warnings, *trial.warnings]
        for warning in trial.warnings:
            logger.warning(warning)
        self.tested_on = samples.rows
        results = self._results(judged, samples)
        self.agreement: list[Agreement] = agreement(results, plan.outputs, metric, self.is_estimate)
        """How well it agrees with the float model, on samples that calibration did not see."""
        self._examined = list(inputs_for(self._fed, samples.singles().spread(_EXAMINED)))

    @property
    def is_estimate(self) -> bool:
        return self._caveat is not None

    @plain_floats()
    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Compute the outputs in INT8. It takes what the result's own ``run`` takes."""
        batches = batches_for(self._fed, load_inputs(inputs, self._example, self._plan.preprocess))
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
            wanted = [self._reference(*inputs) for inputs in self._examined]
            return [node.name for node in propose(self._net, self._examined, wanted)]

    @plain_floats()
    def compare_dumps(
        self, folder: str | os.PathLike[str], *inputs: Tensor, net: str | None = None
    ) -> dumps.DumpComparison:
        """Compare the blobs that a device wrote for these inputs, as ``run`` takes them.

        ``net`` names the net of a deployment that the dumps are of.
        """
        if not isinstance(self._net, RoundedNet):
            raise ExportError("The vendor's simulator gives no inner blobs to compare dumps with.")
        step = self._step(self._net.plan.nets, net)
        samples = load_inputs(inputs, self._example, self._plan.preprocess)
        first = next(inputs_for(self._fixed, samples))
        graph, rounded = self._net.plan.up_to(step), self._net
        reaching = graph.run(*first, hook=lambda node, xs: rounded.compute(node, xs, rounded.grids))
        dumped, warnings = dumps.read_dumps(Path(folder), step, self._target, reaching)
        return replace(dumps.compare(self._net, step.graph, reaching, dumped), warnings=warnings)

    def to_dict(self) -> dict[str, Any]:
        """Give all figures in a form that JSON takes. An infinite signal to noise is None."""
        measures, layers = (
            map(dataclasses.asdict, x) for x in (self.agreement, self.layers.values())
        )
        return {
            "target": self._plan.target,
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
            f"INT8 on {self._plan.target} against the float model, calibrated on "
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
        return f"<{kind} of INT8 on {self._plan.target}. {measures}>"

    def _rows_of(self, net: Graph) -> dict[str, Int8Row]:
        """Give the figures of one net, for its report."""
        for step, given in zip(self._own_nets, self._plan.nets, strict=False):
            if given.graph is net:
                return {n.name: row for n, row in self._rows.items() if self._steps[n] is step}
        raise ExportError("The simulation is of another export.")

    @property
    def _own_nets(self) -> list[NetStep]:
        return (self._net.plan if isinstance(self._net, RoundedNet) else self._plan).nets

    @functools.cached_property
    def _rows(self) -> dict[Node, Int8Row]:
        with plain_floats():
            return (
                layer_rows(self._net, self._examined) if isinstance(self._net, RoundedNet) else {}
            )

    @functools.cached_property
    def _steps(self) -> dict[Node, NetStep]:
        steps = {blob: step for step in self._own_nets for blob in step.graph.blobs()}
        return {node: steps[node.outputs[0]] for node in self._rows}

    def _label(self, node: Node) -> str:
        return f"{self._steps[node].name}/{node.name}" if len(self._own_nets) > 1 else node.name

    def _results(self, net: Int8Net, samples: Samples) -> Iterator[tuple[Outputs, Outputs, int]]:
        for batch in batches_for(self._fed, samples, "Comparing with float", MOST_ROWS):
            sides = net.run(*batch.inputs), self._reference(*batch.inputs)
            got, wanted = ([real_rows(x, batch) for x in side] for side in sides)
            yield got, wanted, batch.rows

    @staticmethod
    def _step(nets: Sequence[NetStep], name: str | None) -> NetStep:
        found = [step for step in nets if name in (None, step.name)]
        if len(found) != 1:
            names = ", ".join(step.name for step in nets)
            raise ExportError(
                Message("Say with ", Setting("net"), f" which net was dumped: {names}.")
            )
        return found[0]


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: json_number(x) if isinstance(x, float) else x for key, x in fields.items()}
