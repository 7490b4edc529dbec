"""What an export, a deployment and a saved folder have in common: each is a view of a Plan.

Verifying, simulating and reporting are imported on first use, to keep an export quick.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ..ambient import float32_defaults
from ..backend.files import StrPath
from ..data.ranges import check_inputs
from ..diagnostics import ExportError, Origin
from ..estimate import FrameTime, frame_time
from ..ir import Graph, Plan, Shape, Smoothing, Substitution, Tuning
from ..targets import Target
from ..tasks import Task, find_task
from ..verify import MismatchError, Verification
from ..verify.sides import GraphSide, Model

if TYPE_CHECKING:
    from ..data.loading import Data
    from ..quantize.measures import Metric
    from ..quantize.simulation import Simulation
    from ..report import Report
    from ..report.build import Inventory
    from ..report.rows import StepRow


class Result:
    """A snapshot: changing the model afterwards does not change what is saved."""

    name: str
    target: str
    task: Task | None
    """What the outputs mean, with none of its settings left open."""
    warnings: list[str]
    kept_branches: list[Origin]
    substitutions: list[Substitution]
    smoothing: Smoothing | None
    """The cost and the measured effect of replacing smooth activations, if that was done."""
    tuning: Tuning | None
    """What ``tune_int8`` did, if it ran."""

    def __init__(
        self, plan: Plan, target: Target, model: Model, modules: Mapping[str, nn.Module]
    ) -> None:
        self._plan, self._target, self._model, self._modules = plan, target, model, modules
        self.name, self.target, self.task = plan.name, plan.target, plan.task
        self.warnings, self.kept_branches = list(plan.warnings), list(plan.kept_branches)
        self.substitutions = list(plan.substitutions)
        self.smoothing, self.tuning = plan.smoothing, plan.tuning
        self._unedited = self._serialized()

    def _serialized(self) -> list[bytes]:
        return [step.net.message.SerializeToString() for step in self._plan.nets if step.net]

    def _refuse_edits(self) -> None:
        if self._serialized() != self._unedited:
            raise ExportError(
                "A net was edited, and INT8 is computed from the layers as they were exported. "
                "Make the change in the model, and export again."
            )

    def _require_own(self, simulation: Simulation) -> None:
        from ..quantize.simulation import Simulation

        if not isinstance(simulation, Simulation) or simulation._plan.steps is not self._plan.steps:
            raise ExportError("simulation takes what this result's own simulate_int8() returns.")

    @property
    def model_inputs(self) -> dict[str, Shape]:
        """Each input's name and its shape in PyTorch, in the model's order."""
        return {name: self._plan.shapes[name] for name in self._plan.inputs}

    @property
    def model_outputs(self) -> dict[str, Shape]:
        return {name: self._plan.shapes[name] for name in self._plan.outputs}

    inputs, outputs = model_inputs, model_outputs

    @property
    def input_names(self) -> list[str]:
        return list(self._plan.inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self._plan.outputs)

    @property
    def batch_fixed_by(self) -> Origin | None:
        """The call that ties the result to the example's batch size. None if any size will do.

        If the layers leave the size free, the first use traces the model at other sizes.
        """
        return self._plan.batch_fixed_by or self._model.batch_fixed_by()

    @property
    def fixed_batch(self) -> bool:
        """Whether the result is right only at the example's batch size."""
        return self.batch_fixed_by is not None

    @property
    def steps(self) -> list[StepRow]:
        """Every net and every step of the host, in order, with its cost and its reasons."""
        from ..report.steps import step_rows

        return step_rows(self._plan)

    @property
    def chip_share(self) -> float:
        """The share of the MACs that the nets do, from 0 to 1."""
        from ..report.steps import chip_share

        return chip_share(self.steps)

    @property
    def frame_time(self) -> FrameTime:
        """An estimate of one frame's time on the DPU. For another chip, only its work."""
        return frame_time(self._plan, self._target)

    @property
    def advice(self) -> list[str]:
        """The substitutions that would save nets or time. Its first use tries each of them."""
        return self._plan.advice()

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """Run all steps in PyTorch, in float32. With ``preprocess``, an image is given as pixels.

        If the model treats each sample on its own, another batch size goes through in parts.
        """
        tensors = [torch.as_tensor(x).detach().cpu() for x in inputs]
        given, wanted = [tuple(x.shape) for x in tensors], list(self.model_inputs.values())
        if any(net.has_custom_layers for net in self._plan.nets):
            raise ExportError("A net has a custom layer, so only your own Caffe can run it.")
        rows = given[0][0] if given and given[0] else 0
        in_parts = rows and given == [(rows, *shape[1:]) for shape in wanted]
        if given != wanted and (not in_parts or self.fixed_batch):
            raise ExportError(
                f"The inputs have the shapes {given}, and {self.name} takes {wanted}. "
                "Give one tensor for each, in the example's shape."
            )
        check_inputs(tensors, self._plan.preprocess)
        with float32_defaults():
            return GraphSide(self._plan.joined()).run(tensors)

    def verify(
        self,
        runtime: str | None = None,
        *,
        samples: int | Data | None = None,
        tolerance: float | None = None,
        max_change: float | Mapping[str, float] | None = None,
        layers: bool = True,
        files: tuple[StrPath, StrPath] | None = None,
        folder: StrPath | None = None,
        dumps: StrPath | None = None,
        trust: bool = False,
        check: bool = True,
    ) -> Verification:
        """Run the saved files, and compare them with the model as that is now.

        Args:
            runtime: Such as ``"builtin"`` or ``"caffe"``. By default the target's, if installed.
            samples: How many fresh inputs to draw, or your own: images or a list of tensors.
                By default two, or some of the calibration data after a change of values.
            tolerance: The largest relative error allowed. By default the runtime's, mostly 1e-3.
            max_change: How far a substitution or tuning may move the outputs, as noise to signal.
                One number, or one for each change by name. A named substitution has no default.
            layers: Also compare every blob that stands for a PyTorch tensor.
            files: A prototxt and a caffemodel to check, in place of an export's own.
            folder: A saved folder to check, in place of a deployment's own files.
            dumps: A folder of blobs from a device, to check in place of a runtime. For several
                nets, it holds a folder for each net that was dumped, named like the net.
            trust: Execute the code in ``folder``: its ``host.py``, and its C too.
            check: Raise ``MismatchError`` if the result is not ``ok``.
        """
        from ..verify.run import verify
        from .folder.verifying import verify_folder

        if (files if self._plan.is_deployment else folder) is not None:
            raise ExportError("An export is checked with files=, and a deployment with folder=.")
        run = functools.partial(
            verify,
            self._plan,
            self._target,
            self._model,
            runtime,
            samples=samples,
            tolerance=tolerance,
            max_change=max_change,
            layers=layers,
            place=(files and (files[0], files[1])) if folder is None else Path(folder),
            dumps=dumps,
        )
        if folder is None:
            result = run(code="python")
        else:
            result = verify_folder(Path(folder), run, trust, self._own_code)
        if check and not result.ok:
            raise MismatchError(result)
        return result

    def _own_code(self) -> bytes | None:
        """Give the ``host.py`` that this result would save. None if it only stands for a folder."""
        return None

    def simulate_int8(
        self,
        data: Data | None = None,
        *,
        samples: Data | None = None,
        metric: Metric | None = None,
        task: str | Task | None = None,
    ) -> Simulation:
        """Run the nets in the chip's arithmetic and the host in float, and compare with the model.

        Args:
            data: Images or tensors to calibrate on. By default the option ``calibration``.
            samples: Others to test on. By default a sixth of ``data`` is held out for that.
            metric: Your own measure of a batch: ``metric(int8_outputs, float_outputs)``.
            task: What the outputs mean. By default the option ``task``.
        """
        from ..quantize.simulation import Simulation
        from .compile.task import resolved_task

        self._refuse_edits()
        plan = self._plan
        if task is not None and plan.can_run:
            plan = replace(
                plan, task=resolved_task(find_task(task), *self._float_pass(), plan.state)
            )
        return Simulation(plan, self._target, self._model.example(), data, samples, metric)

    def _require_share(self) -> None:
        """Refuse a bar on the agreement before simulating, if the outputs give no share."""
        from ..quantize.accuracy.gate import require_share

        if not self.task and self._plan.can_run:
            require_share(*self._float_pass())

    def _float_pass(self) -> tuple[Graph, list[Tensor]]:
        """Give the float model's graph, and its outputs for the example."""
        graph = self._plan.exact or self._plan.joined()
        with float32_defaults():
            return graph, graph.run(*(x.float() for x in self._plan.feed(self._model.example())))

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
        worst_samples: int = 0,
    ) -> Report:
        """Map each module to its layers and back, with what they cost.

        Args:
            path: Where to save it too.
            format: ``"table"``, ``"csv"``, ``"json"`` or ``"html"``. By default the extension's.
            by: What a saved table or CSV has one row for: ``"layer"``, ``"module"`` or ``"step"``.
            depth: How many levels of modules the totals tell apart. By default all.
            timings: The output of ``caffe time``, a CSV, or milliseconds by layer name.
            verification: What ``verify`` returned, for each layer's error.
            simulation: What ``simulate_int8`` returned, for what rounding does to each layer.
            worst_samples: How many of the samples that INT8 harms most to show on the page. The
                report then holds pictures of them.
        """
        from ..report.build import report_of

        if simulation is not None:
            self._require_own(simulation)
        simulation = simulation or self._own_simulation
        report = report_of(self._plan, self._inventory(), depth, timings, verification, simulation)
        if worst_samples:
            from ..report.pictures import with_pictures

            report = with_pictures(report, self._plan, simulation, worst_samples)
        if path is not None:
            report.save(path, format, by=by)
        return report

    @property
    def _own_simulation(self) -> Simulation | None:
        """The simulation that is made without being asked for."""
        return None

    def _inventory(self) -> Inventory:
        from ..report.build import Inventory

        return Inventory.of(self._plan, self._target, self._modules)
