"""What a target adds to a deployment's folder, so that the vendor's tool needs nothing else."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from caffe_proto import Array, Net

from ..backend.board import PcNets, Runner
from ..backend.buffers import BufferFormat
from ..data.preprocess import Normalization
from ..data.samples import Samples
from ..diagnostics import ExportError
from ..ir import Graph, Grids, Plan, Shape


@dataclass(frozen=True, eq=False)
class BundledNet:
    """One net of a deployment. ``STEM.prototxt`` and ``STEM.caffemodel`` are written already."""

    stem: str
    """Only ASCII letters, digits and underscores."""
    net: Net
    graph: Graph
    """The same net, with the names of its files. Leave both unchanged."""
    normalization: Normalization | None = None
    """If it has one input and that is an image: the answer of ``Bundler.normalization``."""
    images: Samples | None = None
    """The calibration data, if it is images and there is a ``normalization``."""
    tensors: Callable[[], list[Array]] | None = None
    """Computes what the calibration data feeds it: for each input, ``(count, *shape)``.

    None without calibration data. The arrays are mapped from disk.
    """
    grids: Grids | None = None
    """The Plan's table, if it has one."""

    @property
    def inputs(self) -> dict[str, Shape]:
        return {blob.name: blob.shape for blob in self.graph.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        return {blob.name: blob.shape for blob in self.graph.outputs}


@dataclass(frozen=True)
class Notes:
    """What a bundler tells the user."""

    readme: list[str] = field(default_factory=list)
    """Lines of Markdown that give the next commands."""
    warnings: list[str] = field(default_factory=list)
    """What is still missing before the vendor's tool can run."""


class Bundler:
    """Writes a vendor's files. This one writes none, and leaves all preprocessing to the net."""

    chip_normalizes: bool = False
    """The chip applies the normalization itself, so a program on the board feeds it pixels."""
    most_tensors: int = 50
    """How many calibration samples the vendor's tool is given at most, as images or tensors."""
    input_layout: str = "NCHW"
    output_layout: str = "NCHW"
    """The order of a feature map's axes in the chip's own buffers."""
    buffers: Sequence[BufferFormat] = ()
    """The formats of those buffers. The host's code gets functions that convert each."""
    products: Sequence[str] = ()
    """Patterns of the files that the vendor's tool makes from a net, with ``{}`` for its stem."""

    runner: Runner | None = None
    """What calls the chip's runtime in the board's program."""

    def int8_nets(self, plan: Plan) -> PcNets | None:
        """Give the nets for ``make pc``, if the folder's own files fix their numbers as int8."""
        return None

    def normalization(self, wanted: Normalization) -> Normalization | None:
        """Choose the part of the model's preprocessing that the vendor's files can state.

        The rest goes into the net. Another scale or order folds into the first convolution. Another
        mean costs a layer if that convolution pads. With None, the net does it all.
        """
        return None

    def packages(self, takes_image: bool, has_files: bool) -> dict[str, str]:
        """Name the modules that it needs to write a net's calibration data, each with its extra.

        ``takes_image``: the net has a ``normalization``. ``has_files``: it also has ``images``.
        """
        return {}

    def require_packages(self, takes_image: bool, has_files: bool) -> None:
        for module, extra in self.packages(takes_image, has_files).items():
            if not importlib.util.find_spec(module):
                raise ExportError(
                    f"Writing the calibration data for this target needs {module}. "
                    f"Run: pip install 'pytorch_to_caffe[{extra}]'"
                )

    def quantized_files(self, stem: str, graph: Graph) -> dict[str, str]:
        """Name the files that state a net's grids if it has some, by their keys in the manifest."""
        return {}

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        """Add files to the folder. It will be renamed, so every path in them must be relative."""
        return Notes()
