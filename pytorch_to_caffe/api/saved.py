"""A deployment's folder, opened without the model."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Array

from ..backend.files import StrPath
from ..data.loading import Data
from ..data.ranges import check_inputs
from ..diagnostics import ExportError, VerificationError
from ..ir import Blob
from ..quantize.simulation import Simulation
from ..report.build import Inventory
from ..report.rows import StepRow
from ..verify import Verification
from ..verify.hosts import Forward, host_of
from ..verify.run import loaded
from ..verify.sides import GraphSide, Model, Observer
from .compile import Frontend
from .deploy import SplitResult
from .folder.checksums import check_files
from .folder.manifest import read_manifest, stored_target
from .folder.reading import plan_in, read_inventory, read_reference
from .result import Result


class SavedDeployment(SplitResult):
    """A folder that ``Deployment.save`` wrote.

    Without ``trust``, none of its code is executed: the host's steps run from its stored Plan.
    With it, ``run`` executes its ``host.py``, and ``verify`` its C too.
    """

    def __init__(self, folder: StrPath, *, trust: bool = False) -> None:
        self.folder, self._trust = Path(folder), trust
        self.manifest = read_manifest(self.folder)
        target = stored_target(self.manifest, self.folder)
        plan = plan_in(self.folder, self.manifest, target)
        side = GraphSide(plan.exact or plan.joined(), plan.preprocess)
        example = functools.cache(lambda: plan.seen(read_reference(self.folder, plan)[0]))
        super().__init__(plan, target, Model(side, example), {})

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.manifest["files"]]

    @property
    def steps(self) -> list[StepRow]:
        return self._inventory().steps

    def forward(self, runtime: str = "builtin") -> Forward:
        """Give the ``forward`` that ``host.run`` takes. It runs each net from its files."""
        with loaded(self._plan, self._target, runtime, self.folder) as saved:
            return saved.forward

    def run(self, *inputs: Array, runtime: str = "builtin") -> list[Array]:  # type: ignore[override]
        """Run all steps, with each net from its files."""
        check_inputs([torch.tensor(np.array(x, np.float32)) for x in inputs], self._plan.preprocess)
        host = host_of("python" if self._trust else "plan", self._plan, self.folder)
        return host(self.forward(runtime), inputs)

    def verify(
        self, runtime: str | None = None, *, samples: int | Data | None = None, **more: Any
    ) -> Verification:
        """Run the files on the stored input, and compare with the stored outputs.

        With ``samples``, they are compared with the stored graphs. The other arguments are those
        of ``Deployment.verify``.
        """
        plan, more = self._plan, {"trust": self._trust, **more, "folder": self.folder}
        if samples is not None or self._model.program:
            if not plan.can_run:
                raise VerificationError(
                    f"{self.folder} holds no graphs to compute other samples with. "
                    "Deploy the model again, or verify it on its stored input."
                )
            return super().verify(runtime, samples=samples, **more)
        inputs, outputs = read_reference(self.folder, plan)
        warnings = list(plan.warnings)
        if changes := ", ".join(self.manifest["changes"]):
            warnings.append(f"The files were compared with the model as it is after {changes}.")
        plan = replace(plan, changes=(), preprocess={}, warnings=warnings)
        same = copy.copy(self)
        same._trust = more["trust"]
        model = Model(_Recorded(same, GraphSide(plan.joined()), inputs, outputs), lambda: inputs)
        return Result(plan, self._target, model, {}).verify(runtime, samples=[inputs], **more)

    def simulate_int8(self, data: Data | None = None, **more: Any) -> Simulation:
        """Judge the files on ``samples``. The arguments are those of a deployment's method."""
        check_files(self.folder)
        if not self._plan.can_run:
            raise ExportError(f"{self.folder} holds no graphs to simulate. Deploy the model again.")
        return super().simulate_int8(data, **more)

    def _with_model(self, frontend: Frontend) -> SavedDeployment:
        """Give the same folder, to be verified against this model instead of its stored values."""
        with frontend.converted() as converted:
            graph = converted.graph
        shapes = [[blob.shape for blob in blobs] for blobs in (graph.inputs, graph.outputs)]
        stored = [list(values.values()) for values in (self.inputs, self.outputs)]
        if shapes != stored:
            raise VerificationError(
                f"{self.folder} takes {stored[0]} and gives {stored[1]}, where the model takes "
                f"{shapes[0]} and gives {shapes[1]}. It is another model's."
            )
        other = copy.copy(self)
        other._model = Model.of(frontend.program)
        return other

    def _inventory(self) -> Inventory:
        time = self.frame_time if self._plan.can_run and self._target.is_chip else None
        return replace(read_inventory(self.folder), frame_time=time)


@dataclass(frozen=True)
class _Recorded:
    """The model's outputs for one stored input. For anything else, the folder stands in."""

    saved: SavedDeployment
    graphs: GraphSide
    inputs: Sequence[Tensor]
    outputs: list[Tensor]

    def run(self, sample: Sequence[Tensor]) -> list[Tensor]:
        if all(map(torch.equal, sample, self.inputs)):
            return self.outputs
        return list(map(torch.from_numpy, self.saved.run(*(x.numpy() for x in sample))))

    def watch(self, sample: Sequence[Tensor], blobs: Collection[Blob], observe: Observer) -> None:
        self.graphs.watch(sample, blobs, observe)
