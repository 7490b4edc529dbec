"""The result of an export."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caffe_proto import FormatError, Net, write_net

from ..backend.emit import Emitted, name_map
from ..data.preprocess import Preprocess
from ..diagnostics import ExportError, Origin, SaveError
from ..frontend.capture import Program
from ..ir import Change, Graph, Substitution
from ..ir.shapes import Shape
from ..targets import Target
from ..targets.segments import Segment, segments
from ..verify import MismatchError, Verification
from . import int8
from .changes import Smoothing

if TYPE_CHECKING:
    from ..data.loading import Data
    from ..quantize.measures import Metric
    from ..quantize.simulation import Simulation
    from ..quantize.tuning import Tuning
    from ..report import Report

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False)
class Export:
    """A snapshot: changing the model afterwards does not change what is saved."""

    name: str
    target: str
    kept_branches: list[Origin]
    substitutions: list[Substitution]
    warnings: list[str]
    _target: Target
    _emitted: Emitted
    _changes: tuple[Change, ...]
    _program: Program
    _preprocess: Preprocess | None
    _model_shapes: tuple[list[Shape], list[Shape]] | None = None
    smoothing: Smoothing | None = None
    """The cost and the measured effect of ``smooth_as_relus``, if that was made."""
    tuning: Tuning | None = None
    """What ``tune_int8`` did, if it was asked for."""
    _calibration: Data | None = None

    @property
    def _graph(self) -> Graph:
        return self._emitted.graph

    @property
    def _net(self) -> Net:
        return self._emitted.net

    @property
    def net(self) -> Any:
        """The ``NetParameter``, without its weights. Edits made to it are saved."""
        return self._net.message

    @property
    def inputs(self) -> dict[str, Shape]:
        """Each input blob's name and shape, in the order of the model's inputs."""
        return {blob.name: blob.shape for blob in self._graph.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        return {blob.name: blob.shape for blob in self._graph.outputs}

    @property
    def model_inputs(self) -> dict[str, Shape]:
        """Each input blob's shape in PyTorch. On a chip, the blob may have more axes of size 1."""
        return self._with_model_shapes(self.inputs, 0)

    @property
    def model_outputs(self) -> dict[str, Shape]:
        """Each output blob's shape in PyTorch. On a chip, the blob may have more axes of size 1."""
        return self._with_model_shapes(self.outputs, 1)

    def _with_model_shapes(self, blobs: dict[str, Shape], end: int) -> dict[str, Shape]:
        return (
            dict(zip(blobs, self._model_shapes[end], strict=True)) if self._model_shapes else blobs
        )

    @property
    def input_names(self) -> list[str]:
        return list(self.inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self.outputs)

    @property
    def batch_fixed_by(self) -> Origin | None:
        """The call that ties the net to the example's batch size. None if any size will do.

        If the layers leave the size free, the first use traces the model at other sizes.
        """
        return self._graph.batch_fixed_by or self._program.batch_fixed_by()

    @property
    def fixed_batch(self) -> bool:
        """Whether the net is right only at the example's batch size."""
        return self.batch_fixed_by is not None

    @property
    def name_map(self) -> dict[str, str]:
        """Module path to the last layer that it made, or that absorbed its work."""
        return name_map(self._graph)

    @property
    def segments(self) -> list[Segment]:
        """How the net splits between accelerator and CPU. Empty if the target is no accelerator."""
        cpu_nodes = self._target.cpu_nodes(self._graph)
        return [] if cpu_nodes is None else segments(self._emitted.layers, cpu_nodes)

    def save(self, prototxt_path: StrPath | None, caffemodel_path: StrPath | None) -> None:
        """Write both files, or the one that is not None. On failure, earlier files stay whole."""
        _write(self._net, prototxt_path, caffemodel_path)

    def save_calibration(
        self,
        prototxt_path: StrPath,
        image_list: Data,
        *,
        root_folder: StrPath = "",
        batch_size: int = 10,
        mean: Sequence[float] = (),
        scale: float = 1.0,
    ) -> None:
        """Write the prototxt for Xilinx's quantizer, in which an ImageData layer feeds the net.

        Args:
            prototxt_path: Where to write it.
            image_list: A folder of images, or other samples. They are written as images
                beside the prototxt. Or your own list, with an image's path and a label on each
                line. The quantizer reads those images as BGR.
            root_folder: What comes before each path in your own list.
            batch_size: How many images the quantizer takes at a time.
            mean: For blue, green and red. The layer gives ``(pixels - mean) * scale``, for pixels
                from 0 to 255.
            scale: One factor for all channels.
        """
        from ..targets.dpu.calibration import Calibration

        if not isinstance(prototxt_path, (str, os.PathLike)):
            raise ExportError(f"Saving needs the path of a file, not {prototxt_path}.")
        if self.fixed_batch:
            batch_size = self._graph.inputs[0].shape[0]
        example = self._program.example.tensors
        calibration = Calibration(self._net, example, self._preprocess, batch_size)
        calibration.save(Path(prototxt_path), image_list, os.fspath(root_folder), mean, scale)

    def verify(
        self,
        runtime: str | None = None,
        *,
        samples: int | Data = 2,
        tolerance: float | None = None,
        max_change: float | Mapping[str, float] | None = None,
        layers: bool = True,
        files: tuple[StrPath, StrPath] | None = None,
        dumps: StrPath | None = None,
        check: bool = True,
    ) -> Verification:
        """Run the saved form of the net, and compare it with the model as that is now.

        Args:
            runtime: Such as ``"builtin"`` or ``"caffe"``. By default the target's, if installed.
            samples: How many fresh inputs to draw, or your own: images or a list of tensors.
            tolerance: The largest relative error allowed. By default the runtime's, mostly 1e-3.
            max_change: How far a substitution or tuning may move the outputs, as noise to signal.
                One number, or one for each change by name. A named substitution has no default.
            layers: Also compare every blob that stands for a PyTorch tensor.
            files: A prototxt and a caffemodel to check, in place of this export's own.
            dumps: A folder of blobs from a device, to check in place of a runtime.
            check: Raise ``MismatchError`` if the result is not ``ok``.
        """
        from ..verify.run import verify  # only here, to keep the package quick to import
        from ..verify.subject import Subject

        subject = Subject(
            program=self._program,
            target=self._target,
            emitted=self._emitted,
            changes=self._changes,
            preprocess=self._preprocess,
            save=self.save,
            any_batch=lambda: not self.fixed_batch,
            warnings=self.warnings,
        )
        result = verify(
            subject,
            runtime,
            samples=samples,
            tolerance=tolerance,
            max_change=max_change,
            layers=layers,
            files=files,
            dumps=dumps,
        )
        if check and not result.ok:
            raise MismatchError(result)
        return result

    def simulate_int8(
        self, data: Data | None = None, *, samples: Data | None = None, metric: Metric | None = None
    ) -> Simulation:
        """Calibrate the net, run it in the chip's arithmetic, and compare it with the float model.

        Args:
            data: Images or tensors to calibrate on. By default the export's ``calibration``.
            samples: Others to test on. By default a sixth of ``data`` is held out for that.
            metric: Your own measure of a batch: ``metric(int8_outputs, float_outputs)``.
        """
        shapes = [*self.model_inputs.values(), *self.model_outputs.values()]
        pipeline = int8.Pipeline.of(self._graph, self._net, shapes)
        exact = next((change.before for change in self._changes if change.before), None)
        subject = int8.Subject(
            pipeline,
            (exact or pipeline.joined()).run,
            self._target,
            self._program.example.tensors,
            self._preprocess,
            self._calibration,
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
        """Map each module to its layers and back, with what they cost.

        Args:
            path: Where to save it too.
            format: ``"table"``, ``"csv"``, ``"json"`` or ``"html"``. By default the extension's.
            by: Whether the saved table or CSV has one row per ``"layer"`` or per ``"module"``.
            depth: How many levels of modules the totals tell apart. By default all.
            timings: The output of ``caffe time``, a CSV, or milliseconds by layer name.
            verification: What ``verify`` returned, for each layer's error.
            simulation: What ``simulate_int8`` returned, for what rounding does to each layer.
        """
        from ..report import build_report  # only here, to keep the package quick to import

        report = build_report(
            self.name,
            self.target,
            self._emitted,
            self._program.modules,
            self.segments,
            depth=depth,
            timings=timings,
            verification=verification,
            simulation=simulation,
        )
        if path is not None:
            report.save(path, format, by=by)
        return report

    def __repr__(self) -> str:
        batch = (
            f"batch size fixed by {self.batch_fixed_by}" if self.fixed_batch else "any batch size"
        )
        return f"<Export {self.name!r} for {self.target}: {len(self.net.layer)} layers, {batch}>"


def _write(net: Net, prototxt: StrPath | None, caffemodel: StrPath | None) -> None:
    paths = [path for path in (prototxt, caffemodel) if path is not None]
    if not paths or not all(isinstance(path, (str, os.PathLike)) for path in paths):
        raise ExportError(f"Saving needs the path of a file, not {paths or None}.")
    try:
        write_net(net, prototxt, caffemodel)
    except FormatError as error:
        raise ExportError(str(error)) from None
    except (OSError, ValueError) as error:
        raise SaveError.of(paths, error) from None
