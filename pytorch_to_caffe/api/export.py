"""A model as one net."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from caffe_proto import Net

from ..backend.emit import name_map
from ..backend.files import StrPath, save_net
from ..diagnostics import ExportError, Message, Setting
from ..ir import Graph, Shape
from ..targets.segments import Segment, segments
from ..verify.sides import Model
from .compile import Frontend, compile
from .options import Options, takes_options
from .result import Result

if TYPE_CHECKING:
    from ..data.loading import Data


@takes_options
def export(
    model: nn.Module, args: Any, kwargs: dict[str, Any] | None = None, **options: Any
) -> Export:
    """Run ``model(*args, **kwargs)`` once, and return it as a Caffe net.

    ``args`` is a tensor or a tuple. Every tensor nested in it or in ``kwargs`` becomes an input.

    Raises:
        ExportError: With every reason why the net would not compute what the model does.
    """
    return export_with(Frontend(model, args, kwargs, Options(**options)))


def export_with(frontend: Frontend, classic: bool = False) -> Export:
    plan, program = compile(frontend, split=False, classic=classic), frontend.program
    return Export(plan, frontend.target, Model.of(program), program.modules)


class Export(Result):
    """A model as one net. Changing the model afterwards does not change what is saved."""

    @property
    def _is_part(self) -> bool:
        """Whether it is one net of a deployment."""
        return self._model.program is None

    @property
    def _graph(self) -> Graph:
        return self._plan.nets[0].graph

    @property
    def _net(self) -> Net:
        assert self._plan.nets[0].net
        return self._plan.nets[0].net

    @property
    def net(self) -> Any:
        """The ``NetParameter``, without its weights. Edits made to it are saved."""
        return self._net.message

    @property
    def inputs(self) -> dict[str, Shape]:
        """Each input blob's name and shape. On a chip it may have gained axes of size 1."""
        return {blob.name: blob.shape for blob in self._graph.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        return {blob.name: blob.shape for blob in self._graph.outputs}

    @property
    def name_map(self) -> dict[str, str]:
        """Module path to the last layer that it made, or that absorbed its work."""
        return name_map(self._graph)

    @property
    def segments(self) -> list[Segment]:
        """How the net splits between accelerator and CPU. Empty if the target is no accelerator."""
        return segments(self._plan.nets[0], self._target)

    def save(self, prototxt_path: StrPath | None, caffemodel_path: StrPath | None) -> None:
        """Write both files, or the one that is not None. On failure, earlier files stay whole."""
        if not self._is_part and (reason := self._target.why_not_caffe()):
            way_out = " Use deploy, with ", Setting("calibration", ...), ", which writes that."
            raise ExportError(Message(reason, *way_out))
        self._refuse_losses()
        save_net(self._plan.nets[0], prototxt_path, caffemodel_path)

    def _refuse_losses(self) -> None:
        if self._plan.losses:
            raise ExportError.listing(self._plan.losses)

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
        calibration = Calibration(
            self._net, self._model.example(), self._plan.preprocess, batch_size
        )
        calibration.save(Path(prototxt_path), image_list, os.fspath(root_folder), mean, scale)

    def __repr__(self) -> str:
        batch = (
            f"batch size fixed by {self.batch_fixed_by}" if self.fixed_batch else "any batch size"
        )
        return f"<Export {self.name!r} for {self.target}: {len(self.net.layer)} layers, {batch}>"
