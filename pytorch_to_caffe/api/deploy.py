"""A model as nets for a chip and steps for its host."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..ambient import float32_defaults
from ..backend.files import HOST, StrPath
from ..backend.host import host_files
from ..diagnostics import ExportError
from ..ir import Change, NetStep, Plan
from ..quantize.simulation import Simulation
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

    It takes what ``export`` takes, and ``name_by_keys`` is on by default.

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
        return "\n".join([*lines, *self.advice])


class Deployment(SplitResult):
    """A model as nets for a chip and steps for its host. It is a snapshot, like an ``Export``."""

    def __init__(self, frontend: Frontend) -> None:
        plan, program = compile(frontend, split=True), frontend.program
        super().__init__(plan, frontend.target, Model.of(program), program.modules)
        self._options = recorded(frontend.options)
        with float32_defaults():
            check = Trials(program.run, program.example.tensors, 1).fresh()
        self._check: tuple[Sequence[Tensor], list[Any]] = check.sample, check.outputs
        """A sample other than the example, and the model's outputs for it."""

    def save(self, folder: StrPath, *, simulation: Simulation | None = None) -> list[str]:
        """Write the folder, whole or not at all. Return warnings, such as what is still lacking.

        An earlier deployment's files in it are replaced. Those that were edited or compiled since
        are renamed to ``NAME.1.bak``. Other files stay, and are never replaced.
        With what ``simulate_int8`` returned, the folder's report has the INT8 figures.
        """
        if not isinstance(folder, (str, os.PathLike)) or not os.fspath(folder):
            raise ExportError(f"Saving needs the path of a folder, not {folder!r}.")
        plan, (sample, outputs) = self._plan, self._check
        inputs = plan.feed(sample)
        outputs = list(map(as_array, plan.joined().run(*inputs))) if plan.changes else outputs
        document = manifest(plan, self._target, self._options)
        reference = list(map(as_array, inputs)), outputs
        report = self.report(simulation=simulation)
        with float32_defaults():
            warnings = write_folder(Path(folder), plan, self._target, document, report, reference)
        for warning in warnings:
            logger.warning(warning)
        return warnings

    def _own_code(self) -> bytes:
        return host_files(self._plan, self._target.bundler().buffers)[HOST]
