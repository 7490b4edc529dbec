"""A model as nets for a chip and steps for its host."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from ..ambient import float32_defaults
from ..backend.files import HOST, StrPath
from ..backend.host import host_files
from ..diagnostics import ExportError
from ..estimate.gate import require_in_time
from ..ir import Change, NetStep, Plan
from ..quantize.accuracy.gate import check_bar, require_fit, why_no_verdict
from ..quantize.rows import Verdict
from ..quantize.simulation import Simulation
from ..report import Report
from ..report.build import Inventory, report_of
from ..report.steps import headline, step_lines
from ..verify.comparison import as_array
from ..verify.samples import Trials
from ..verify.sides import GraphSide, Model
from .compile import Frontend, compile
from .export import Export
from .folder.folder import write_folder
from .folder.manifest import manifest, recorded
from .options import Options, takes_options
from .result import Result

logger = logging.getLogger(__name__)


@takes_options
def deploy(
    model: nn.Module, args: Any, kwargs: dict[str, Any] | None = None, **options: Any
) -> Deployment:
    """Run ``model(*args, **kwargs)`` once, and split it into nets for a chip and work for its host.

    It takes what ``export`` takes, and ``name_by_keys`` is on by default. So is ``tune_int8``,
    where there is calibration data and the chip's arithmetic is known.

    Raises:
        ExportError: With every reason why the steps would not compute what the model does.
    """
    return Deployment(Frontend(model, args, kwargs, Options(**{"name_by_keys": True, **options})))


class SplitResult(Result):
    """A result that has a host: a deployment, or its saved folder."""

    @functools.cached_property
    def nets(self) -> list[Export]:
        """Each net as an export of its part of the model. Its name is the stem of its files."""
        return list(map(self._as_export, self._plan.nets))

    @property
    def verdict(self) -> Verdict | None:
        """Whether it is fit to ship in INT8. None for a target that computes in float.

        A deployment simulates on its calibration data on first use. A folder has it stored.
        """
        simulation = self._own_simulation
        return simulation.verdict if simulation else self._inventory().verdict

    def _as_export(self, net: NetStep) -> Export:
        source, plan, model = net.source or net.graph, self._plan, self._model
        made = ", ".join(dict.fromkeys(one.name for one in net.substitutions))
        changes = [Change(made, source)] if made else []
        changes += [Change("tune_int8", net.untuned)] if net.untuned else []
        alone = replace(
            Plan.of(net, [blob.shape for blob in (*source.inputs, *source.outputs)]),
            target=plan.target,
            exact=source if changes else None,
            changes=changes,
            substitutions=net.substitutions,
        )

        @functools.cache
        def example() -> list[Tensor]:
            reaching = plan.up_to(net).run(*plan.feed(model.example()))
            return [x.reshape(b.shape) for x, b in zip(reaching, source.inputs, strict=True)]

        part = Model(GraphSide(source), example, model.batch_fixed_by)
        return Export(alone, self._target, part, self._modules)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} for {self.target}: {headline(self.steps)}>"

    def __str__(self) -> str:
        lines = [f"{self.name} for {self.target}: {headline(self.steps)}."]
        lines += [f"  {line}" for line in step_lines(self.steps)]
        lines += [str(self.frame_time)] if self._target.is_chip else []
        return "\n".join([*lines, *self.advice, *(self.verdict.lines() if self.verdict else ())])


class Deployment(SplitResult):
    """A model as nets for a chip and steps for its host. It is a snapshot, like an ``Export``."""

    def __init__(self, frontend: Frontend) -> None:
        plan, program = compile(frontend, split=True), frontend.program
        super().__init__(plan, frontend.target, Model.of(program), program.modules)
        self._options = recorded(replace(frontend.options, tune_int8=plan.tuning is not None))
        with float32_defaults():
            check = Trials(program.run, program.example.tensors, 1).fresh()
        self._check: tuple[Sequence[Tensor], list[Any]] = check.sample, check.outputs
        """A sample other than the example, and the model's outputs for it."""

    def save(
        self,
        folder: StrPath,
        *,
        simulation: Simulation | Literal[False] | None = None,
        min_agreement: float | None = None,
        max_ms: float | None = None,
    ) -> list[str]:
        """Write the folder, whole or not at all. Return warnings, such as what is still lacking.

        An earlier deployment's files in it are replaced. Those that were edited or compiled since
        are renamed to ``NAME.1.bak``. Other files stay, and are never replaced.

        Args:
            simulation: What ``simulate_int8`` returned, for the verdict and the folder's report.
                By default one on the calibration data, if that can be made. False makes none.
            min_agreement: The share that INT8 must reach. By default only a net that is clearly
                ruined is refused. With 0, none is.
            max_ms: The longest that ``frame_time`` may be.

        Raises:
            AgreementError: If INT8 ruins the net. Nothing is written.
            ExportError: If it is too slow. Nothing is written.
        """
        if not isinstance(folder, (str, os.PathLike)) or not os.fspath(folder):
            raise ExportError(f"Saving needs the path of a folder, not {folder!r}.")
        check_bar(min_agreement)
        if self._plan.grids:
            self._refuse_edits()
        require_in_time(self._plan, self._target, max_ms)
        if min_agreement:
            self._require_share()
        report = self._judged_report(simulation, min_agreement)
        require_fit(report.verdict, min_agreement)
        plan, (sample, outputs) = self._plan, self._check
        inputs = plan.feed(sample)
        outputs = list(map(as_array, plan.joined().run(*inputs))) if plan.changes else outputs
        document = manifest(plan, self._target, self._options, report.verdict)
        reference = list(map(as_array, inputs)), outputs
        with float32_defaults():
            warnings = write_folder(Path(folder), plan, self._target, document, report, reference)
        if report.verdict and report.verdict.falls_short:
            warnings.append(report.verdict.message)
        for warning in warnings:
            logger.warning(warning)
        return warnings

    def _own_code(self) -> bytes:
        return host_files(self._plan, self._target.bundler().buffers)[HOST]

    @functools.cached_property
    def _own_simulation(self) -> Simulation | None:
        return None if why_no_verdict(self._plan, self._target.int8()) else self.simulate_int8()

    def _inventory(self) -> Inventory:
        if not self._target.is_chip:
            return super()._inventory()
        reason = why_no_verdict(self._plan, self._target.int8()) or "INT8 was not simulated."
        return replace(super()._inventory(), verdict=Verdict.without_simulation(reason))

    def _judged_report(
        self, simulation: Simulation | Literal[False] | None, min_agreement: float | None
    ) -> Report:
        if simulation is None:
            simulation = self._own_simulation
        if simulation is not None and simulation is not False:
            self._require_own(simulation)
            simulation = simulation._as_saved()._held_to(min_agreement)
        return report_of(self._plan, self._inventory(), None, None, None, simulation or None)
