"""A net in its chip's arithmetic, with what that costs."""

from __future__ import annotations

import copy
import functools
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from ..ambient import plain_floats
from ..data.loading import Data, load_calibration, load_inputs, load_measured
from ..data.samples import Samples
from ..data.sequences import load_sequences, with_states
from ..diagnostics import THE_MODEL, ExportError, Message, Setting
from ..ir import Graph, NetStep, Node, Plan
from ..runtimes.tooling import HasTooling
from . import dumps
from .accuracy.comparison import Comparison, WorstSample
from .accuracy.runs import Tested
from .accuracy.verdict import judged, next_steps
from .blame import layer_rows
from .calibration import require_known_layers
from .feeding import batches_for, inputs_for, real_rows
from .measures import Metric
from .precision import propose
from .rounded import RoundedNet
from .rows import Agreement, Blamed, Int8Row, SampleRow, Verdict, as_document
from .scheme import Scheme, Simulator
from .text import blame_table, columns, detailed, shown
from .trial import Trial

logger = logging.getLogger(__name__)

_EXAMINED = 8  # rows that the figures of each layer rest on
_LISTED, _BLAMED = 5, 3  # layers in the printed form, and in the verdict
_WORST = 8  # samples
_SECOND_LOOK = 100  # rows of the calibration data
_OWN_FRAMES = Message(
    "The state was fed back, on the calibration data's own frames. Test on other sequences with ",
    Setting("samples", ...),
    ".",
)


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
        samples: Data | Tested | None = None,
        metric: Metric | None = None,
    ) -> None:
        """Calibrate on ``data``, or on the plan's own, and test on ``samples``."""
        if (arithmetic := target.int8()) is None:
            reason = f"The target {plan.target} has no INT8 arithmetic to simulate. Export with"
            raise ExportError(Message(reason, " a chip as the ", Setting("target"), "."))
        if metric is not None and not callable(metric):
            raise ExportError("The metric must be a function of the outputs in INT8 and in float.")
        require_known_layers(plan)
        self._has_own_samples = samples is not None
        calibration, sequences, tested = _loaded(plan, example, data, samples)
        self._plan, self._target, self._example = plan, target, example
        self._caveat = arithmetic.caveat if isinstance(arithmetic, Scheme) else None
        self._fixed = replace(plan, batch_fixed_by=THE_MODEL)
        trial = Trial(plan, arithmetic, target.bundler().most_tensors, calibration)
        self._fed, self._net, self.calibrated_on = trial.fed, trial.net, trial.calibrated_on
        self._data, self._holds_out, net = calibration, tested is None and not sequences, trial.net
        self._notes = [self._caveat] if self._caveat else []
        if tested is None and sequences:
            tested = Tested(sequences, is_warmed_up=True)
            self._notes.append(_OWN_FRAMES)
        elif tested is None:
            net, held_out = trial.held_out()
            tested = Tested([held_out])
        self.warnings = [*trial.data_warnings, *trial.warnings, *_undeclared_states(plan)]
        for warning in trial.warnings:
            logger.warning(warning)
        self.tested_on = tested.samples.rows
        self._comparison = Comparison(self._fed, net, tested, metric)
        self._findings = self._comparison.findings(self.is_estimate)
        self._min_agreement: float | None = None
        self.agreement: list[Agreement] = self._findings.measures
        """How well it agrees with the float model, on samples that calibration did not see."""
        unrolled = (calibration or plan.calibration) if plan.state else None
        examined = (unrolled or tested.samples).singles().spread(_EXAMINED)
        self._examined = list(inputs_for(self._fed, examined))

    @property
    def is_estimate(self) -> bool:
        return self._caveat is not None

    @property
    def verdict(self) -> Verdict:
        """Whether the net is fit to ship. If it is not, which layers to blame and what to try."""
        found = judged(self._findings, self._min_agreement)
        if found.status in ("likely", "unsure") and not self._min_agreement:
            found = self._ruined_on_calibration or found
        blame = [Blamed(name, x.blame or 0, x.cause) for name, x in self._most_blamed().items()]
        advice = found.advice
        if found.falls_short:
            can_tune = isinstance(self._net, RoundedNet)
            advice = [*advice, *next_steps(self._plan, blame, can_tune, self.high_precision)]
        notes = [*found.notes, *self._notes]
        return replace(found, blame=blame[:_BLAMED], advice=advice, notes=notes)

    @property
    def worst(self) -> list[SampleRow]:
        """The tested samples that agree least."""
        return self._comparison.worst(_WORST)

    @plain_floats()
    def worst_samples(self, count: int = 4) -> list[WorstSample]:
        """Run the samples that agree least again, and give their results in INT8 and in float."""
        return list(map(self._comparison.shown, self._comparison.worst(count)))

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
            wanted = [self._comparison.reference.run(*inputs) for inputs in self._examined]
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
        paths = self._comparison.samples.singles().paths
        return {
            "target": self._plan.target,
            "is_estimate": self.is_estimate,
            "calibrated_on": self.calibrated_on,
            "tested_on": self.tested_on,
            "verdict": as_document(self.verdict),
            "agreement": list(map(as_document, self.agreement)),
            "worst_samples": [
                as_document(x) | {"file": str(paths[x.number]) if paths else None}
                for x in self.worst
            ],
            "layers": [{"name": name, **as_document(row)} for name, row in self.layers.items()],
            "high_precision": self.high_precision,
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        return "\n".join([*self._figures(), *self.warnings, *self.verdict.lines(with_blame=False)])

    def __repr__(self) -> str:
        measures = ", ".join(f"{measure.name}: {shown(measure)}" for measure in self.agreement)
        kind = "Estimate" if self.is_estimate else "Simulation"
        return f"<{kind} of INT8 on {self._plan.target}. {measures}>"

    def _figures(self) -> list[str]:
        marked = ", ".join(self.high_precision)
        return [
            f"INT8 on {self._plan.target} against the float model, calibrated on "
            f"{self.calibrated_on} samples and tested on {self.tested_on}:",
            *columns([(measure.name, detailed(measure)) for measure in self.agreement]),
            *blame_table(self._most_blamed()),
            *([f"Mark as 16-bit: {marked}"] if marked else ()),
        ]

    def _most_blamed(self) -> dict[str, Int8Row]:
        blamed = [(name, row) for name, row in self.layers.items() if row.blame]
        return dict(sorted(blamed, key=lambda item: -(item[1].blame or 0))[:_LISTED])

    def _held_to(self, min_agreement: float | None) -> Simulation:
        """Give the same figures, with a verdict that asks for this share."""
        if not min_agreement:
            return self
        other = copy.copy(self)
        other._min_agreement, other._rows = min_agreement, self._rows
        return other

    def _as_saved(self) -> Simulation:
        """Test again on the plan's own calibration, if other data calibrated this one."""
        if self._data is None or self._plan.calibration is None:
            return self
        tested, metric = self._comparison.tested, self._comparison.metric
        given = tested if self._has_own_samples else None
        return Simulation(self._plan, self._target, self._example, None, given, metric)

    @functools.cached_property
    def _ruined_on_calibration(self) -> Verdict | None:
        """Try the calibration data too, where the few held-out samples leave the verdict open.

        A net does its best on those, so they can show that it is ruined, and never that it is fit.
        """
        if not self._holds_out or not (data := self._data or self._plan.calibration):
            return None
        with plain_floats():
            tested = Tested([data.singles().spread(_SECOND_LOOK)])
            comparison = Comparison(self._fed, self._net, tested)
        found = judged(comparison.findings(self.is_estimate), None, " on the calibration data")
        return found if found.status == "ruined" else None

    def _rows_of(self, net: Graph) -> dict[str, Int8Row]:
        """Give the figures of one net, for its report."""
        step = self._own_nets[[given.graph is net for given in self._plan.nets].index(True)]
        return {n.name: row for n, row in self._rows.items() if self._steps[n] is step}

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

    @staticmethod
    def _step(nets: Sequence[NetStep], name: str | None) -> NetStep:
        found = [step for step in nets if name in (None, step.name)]
        if len(found) != 1:
            names = ", ".join(step.name for step in nets)
            raise ExportError(
                Message("Say with ", Setting("net"), f" which net was dumped: {names}.")
            )
        return found[0]


def _loaded(
    plan: Plan, example: Sequence[Tensor], data: Data | None, samples: Data | Tested | None
) -> tuple[Samples | None, Sequence[Samples], Tested | None]:
    """Load the data to calibrate on, its sequences if there is a state, and the samples to test."""

    def load(given: Data, how: Callable[..., Samples]) -> list[Samples]:
        if plan.state:
            return load_sequences(given, example, plan.preprocess, plan.state, how)
        return [how(given, example, plan.preprocess)]

    tested = samples if isinstance(samples, Tested | None) else Tested(load(samples, load_measured))
    if data is None:
        return None, plan.sequences, tested
    sequences, model = load(data, load_calibration), plan.exact or plan.joined()
    if not plan.state:
        return sequences[0], (), tested
    return with_states(sequences, plan.state, lambda x: model.run(*plan.feed(x))), sequences, tested


def _undeclared_states(plan: Plan) -> list[str]:
    """Name each further input that an output could feed. An open loop would flatter it."""
    first, *others = plan.inputs
    fed = {plan.shapes[name]: name for name in others if plan.shapes[name] != plan.shapes[first]}
    pairs = ((fed[plan.shapes[name]], name) for name in plan.outputs if plan.shapes[name] in fed)
    return [
        Message(
            f"If {end} is fed back as {start}, errors add up. Then give ", Setting("state"), "."
        )
        for start, end in (() if plan.state else pairs)
    ]
