"""The result of a deployment."""

from __future__ import annotations

import functools
import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from caffe_proto import Array

from .. import runtimes
from ..ambient import float32_defaults
from ..data.loading import Data
from ..diagnostics import ExportError, Origin
from ..frontend.capture import Program
from ..ir import Graph, Shape, Substitution, what_fixes_batch
from ..quantize.measures import Metric
from ..quantize.simulation import Simulation
from ..quantize.tuning import Tuning
from ..report import Report, StepRow
from ..report.build import module_types, placed_rows, report_of
from ..verify import MismatchError, Verification
from ..verify.chain import MaxChange, Step, check_max_change, with_defaults
from ..verify.comparison import as_array
from ..verify.samples import Trials, resized
from . import int8
from .changes import Smoothing
from .folder import summary
from .folder.contents import Contents
from .folder.folder import write_folder, write_steps
from .folder.manifest import manifest
from .folder.report import by_row, layer_rows
from .folder.running import SavedNets, tolerance_of
from .folder.steps import pipeline_of
from .folder.verification import Session
from .nets import first_divergence
from .result import Export, StrPath

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False, eq=False)
class Deployment:
    """A model as nets for a chip and steps for its host. It is a snapshot, like an ``Export``."""

    name: str
    target: str
    nets: list[Export]
    """In the order that they run. Each one's name is the stem of its files."""
    kept_branches: list[Origin]
    substitutions: list[Substitution]
    smoothing: Smoothing | None
    """The cost and the effect of ``smooth_as_relus``, if it was made."""
    tuning: Tuning | None
    """What ``tune_int8`` did, if it was asked for."""
    warnings: list[str]
    _contents: Contents
    _program: Program
    _exact: Graph
    """The model behind its preprocessing, before it was split or changed."""
    _chain: Sequence[Step]
    """What the model became, step by step. Empty if no values were changed."""
    _check: tuple[Sequence[Tensor], Sequence[Array]]
    """A sample other than the example, and the model's outputs for it."""
    _advice: Callable[[], list[str]]

    @property
    def steps(self) -> list[StepRow]:
        """Every net and every step of the host, in order, with its cost and its reasons."""
        return list(self._contents.steps)

    @property
    def inputs(self) -> dict[str, Shape]:
        plan = self._contents.plan
        return {name: plan.shapes[name] for name in plan.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        plan = self._contents.plan
        return {name: plan.shapes[name] for name in plan.outputs}

    @property
    def chip_share(self) -> float:
        """The share of the MACs that the nets do, from 0 to 1."""
        return summary.chip_share(self.steps)

    @property
    def advice(self) -> list[str]:
        """The substitutions that would give fewer nets. Its first use splits the model again."""
        return self._advice()

    @property
    def _changes(self) -> list[str]:
        return [step.name for step in self._chain if step.changes_values]

    def _any_batch(self) -> bool:
        graph = self._exact
        return not (
            graph.batch_fixed_by or what_fixes_batch(graph) or self._program.batch_fixed_by()
        )

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Run all steps in PyTorch, in float32. With ``preprocess``, the first input is pixels.

        If the model treats each sample on its own, another batch size goes through in parts.
        """
        tensors = [torch.as_tensor(x).detach().cpu() for x in inputs]
        given, wanted = [tuple(x.shape) for x in tensors], list(self.inputs.values())
        if any(emitted.has_custom_layers for emitted in self._contents.nets.values()):
            raise ExportError("A net has a custom layer, so only your own Caffe can run it.")
        if given == wanted:
            with float32_defaults():
                return self._contents.plan.run(self._contents.forward(), *tensors)
        rows = given[0][0] if given and given[0] else 0
        if not rows or given != [(rows, *shape[1:]) for shape in wanted] or not self._any_batch():
            raise ExportError(
                f"The inputs have the shapes {given}, and the deployment takes {wanted}. "
                "Give one tensor for each, in the example's shape."
            )
        size = wanted[0][0]
        parts = (resized([x[start:] for x in tensors], size) for start in range(0, rows, size))
        results = [self.run(*part) for part in parts]
        return [torch.cat(pieces)[:rows] for pieces in zip(*results, strict=True)]

    def save(self, folder: StrPath, *, simulation: Simulation | None = None) -> list[str]:
        """Write the folder, whole or not at all. Return what the vendor's tool still lacks.

        An earlier deployment's files in it are replaced. Other files stay, and are never replaced.
        With what ``simulate_int8`` returned, the folder's report has the INT8 figures.
        """
        if not isinstance(folder, (str, os.PathLike)) or not os.fspath(folder):
            raise ExportError(f"Saving needs the path of a folder, not {folder!r}.")
        contents, (sample, outputs) = self._contents, self._check
        inputs = contents.fed(sample)
        outputs = list(map(as_array, self.run(*inputs))) if self._chain else outputs
        document = manifest(contents, self.advice, self._changes)
        reference = list(map(as_array, inputs)), outputs
        report = self.report(simulation=simulation)
        with float32_defaults():
            warnings = write_folder(Path(folder), contents, document, report, reference)
        for warning in warnings:
            logger.warning(warning)
        return warnings

    def verify(
        self,
        runtime: str | None = None,
        *,
        samples: int | Data = 2,
        tolerance: float | None = None,
        max_change: MaxChange = None,
        folder: StrPath | None = None,
        check: bool = True,
    ) -> Verification:
        """Run the saved ``host.py`` and nets, and compare them with the model as that is now.

        ``folder`` is a saved deployment to check, in place of this one's own files. The other
        arguments are those of ``Export.verify``.
        """
        check_max_change(max_change)
        max_change = with_defaults(max_change, self._changes)
        contents, model = self._contents, self._program.run
        runtime = runtimes.default_runtime(contents.target) if runtime is None else runtime
        tolerance = tolerance_of(runtime, tolerance)
        with float32_defaults(), tempfile.TemporaryDirectory() as scratch:
            trials = Trials(model, self._program.example.tensors, samples, contents.preprocess)
            place = Path(scratch if folder is None else folder)
            if folder is None:
                write_steps(contents, place)
            outputs = {net.name: {b.name: b.shape for b in net._graph.outputs} for net in self.nets}
            schemas = {name: e.schema for name, e in contents.nets.items() if e.has_custom_layers}
            nets = SavedNets(place, outputs, runtime, contents.target, schemas)
            blame = functools.partial(first_divergence, self.nets, place, runtime, tolerance)
            session = Session(contents, place, nets, tolerance, blame)
            result = session.verification(runtime, model, trials, self._chain, max_change)
        if check and not result.ok:
            raise MismatchError(result)
        return result

    def simulate_int8(
        self, data: Data | None = None, *, samples: Data | None = None, metric: Metric | None = None
    ) -> Simulation:
        """Run the nets in the chip's arithmetic and the host in float, as ``Export``'s does."""
        contents, example = self._contents, self._program.example.tensors
        graphs = {name: emitted.graph for name, emitted in contents.nets.items()}
        pipeline = pipeline_of(contents.plan, graphs, {n: e.net for n, e in contents.nets.items()})
        subject = int8.Subject(
            pipeline,
            self._exact.run,
            contents.target,
            example,
            contents.preprocess,
            contents.calibration,
        )
        return int8.simulate(subject, data, samples, metric)

    def report(
        self,
        path: StrPath | None = None,
        *,
        format: str | None = None,
        by: str | None = None,
        depth: int | None = None,
        timings: StrPath | Mapping[str, float] | None = None,
        verification: Verification | None = None,
        simulation: Simulation | None = None,
    ) -> Report:
        """Show each step and each layer, as ``Export.report`` does. ``by`` may be ``"step"``."""
        nets = {net.name: placed_rows(net._emitted, net.segments, simulation) for net in self.nets}
        rows = layer_rows(self._contents.plan, nets)
        checked = None if verification is None else by_row(verification, rows)
        types = module_types(self._program.modules)
        agreement = simulation.agreement if simulation else []
        more = {"steps": self.steps, "advice": self.advice, "agreement": agreement}
        report = report_of(self.name, self.target, types, rows, depth, timings, checked, **more)
        if path is not None:
            report.save(path, format, by=by)
        return report

    def __repr__(self) -> str:
        return f"<Deployment {self.name!r} for {self.target}: {summary.headline(self.steps)}>"

    def __str__(self) -> str:
        lines = [f"{self.name} for {self.target}: {summary.headline(self.steps)}."]
        lines += [f"  {line}" for line in summary.step_lines(self.steps)]
        return "\n".join([*lines, *self.advice])
