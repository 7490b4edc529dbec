"""The files with which Xilinx's tools quantize and compile a deployment's nets."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from caffe_proto import Array, Net, write_net

from ...backend.buffers import BufferFormat, Layout
from ...data.samples import Samples
from ...diagnostics.message import Message, Setting
from ..bundle import BundledNet, Bundler, Normalization, Notes
from ..images import write_images
from .architecture import Architecture
from .data_layers import Layer, main_input, with_data_layers, with_image_source

_SCRIPT = """\
#!/bin/sh
# Quantizes and compiles each net. Run it in the Caffe environment of Vitis AI 2.0 or earlier.
#
#     ./compile.sh [ARCH_JSON]
set -eu
arch=${1:-$(dirname "$0")/arch.json}
if [ ! -f "$arch" ]; then
    echo "There is no $arch. A board runs only what was compiled for its own DPU." >&2
    echo "Give the board's arch.json: $0 ARCH_JSON" >&2
    echo "Or deploy again for a board, as with: -t dpu:board=kv260,vitis_ai=2.0" >&2
    exit 2
fi
arch=$(realpath "$arch")
cd "$(dirname "$0")"
mkdir -p quantized compiled
"""

_COMMANDS = """
vai_q_caffe quantize -model {stem}.calibration.prototxt -weights {stem}.caffemodel \\
    -input_blob {blob} -calib_iter {batches} -output_dir quantized/{stem}
vai_c_caffe --prototxt quantized/{stem}/deploy.prototxt \\
    --caffemodel quantized/{stem}/deploy.caffemodel \\
    --arch "$arch" --output_dir compiled --net_name {stem}
"""


@dataclass(frozen=True)
class DpuBundler(Bundler):
    build: Architecture

    input_layout = output_layout = "NHWC"
    buffers = (
        BufferFormat(
            "dpu",
            "The DPU's int8 steps of `2**-position`. The position is the tensor's `fix_point`.",
            "int8",
            Layout.CHANNELS_LAST,
        ),
    )
    most_tensors = 100
    products = ("compiled/{}.xmodel", "quantized/{}/*")

    def normalization(self, wanted: Normalization) -> Normalization:
        """Take the means, and a scale that makes the pixels fill the input's 256 steps.

        A step is a power of two, so the model's own scale may leave half of them unused.
        """
        means = wanted.in_order("BGR").mean
        reach = max(max(mean / 128, (255 - mean) / 127) for mean in means)  # levels in a step
        step = 2.0 ** round(math.log2(reach * max(map(abs, wanted.scale))))
        return Normalization(means, (float(f"{step / reach:.6g}"),) * len(means), "BGR")

    def packages(self, takes_image: bool, has_files: bool) -> dict[str, str]:
        """The quantizer reads all but image files from HDF5."""
        return {} if has_files else {"h5py": "hdf5"}

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        if not nets:
            return Notes()
        script, lacking = _SCRIPT, []
        for net in nets:
            fed, batches = _calibration(net, folder)
            write_net(fed, folder / f"{net.stem}.calibration.prototxt")
            blob = shlex.quote(main_input(net.inputs))
            script += _COMMANDS.format(stem=net.stem, blob=blob, batches=batches or 100)
            lacking += [] if batches else [net]
        if self.build.is_exact:
            (folder / "arch.json").write_text(self.build.arch_json, "utf-8")
        (folder / "compile.sh").write_text(script, "utf-8", newline="\n")
        (folder / "compile.sh").chmod(0o755)
        return Notes(_readme(self.build), _warnings(lacking))


def _readme(build: Architecture) -> list[str]:
    if build.is_exact:
        argument, which = "", f"This folder's `arch.json` names `{build.value}`."
    else:
        argument = " /opt/vitis_ai/compiler/arch/DPUCZDX8G/YOUR_BOARD/arch.json"
        which = "No board and release were named, so the script needs the `arch.json` of yours."
    return [
        "This quantizes and compiles each net, in the Caffe environment of Vitis AI up to 2.0:",
        "",
        f"    ./compile.sh{argument}",
        "",
        "The results are `compiled/*.xmodel`. A board runs only what was compiled for its own DPU.",
        which,
    ]


def _calibration(net: BundledNet, folder: Path) -> tuple[Net, int]:
    """Write a net's calibration data. Returns the net that reads it, and the number of batches."""
    data = Path("calibration", net.stem)
    listing = (data / "list.txt").as_posix()
    batch_size = next(iter(net.inputs.values()))[0]
    if (stated := net.normalization) and (net.images or not net.tensors):
        fed = with_image_source(net.net, listing, "", batch_size, stated.mean, stated.scale[0])
        count = _write_images(net.images, folder, data) if net.images else 0
        return fed, math.ceil(count / batch_size)

    def source(name: str, top: str) -> list[Layer]:
        dataset = f"input{list(net.inputs).index(name)}"  # a blob's name may not suit HDF5
        reading = {"source": listing, "batch_size": net.inputs[name][0]}
        # The quantizer copies a transform to the deploy files, where a program looks it up.
        transform = {"mean_value": stated.mean, "scale": stated.scale[0]} if stated else None
        return [
            {"name": dataset, "type": "HDF5Data", "top": [dataset], "hdf5_data_param": reading},
            {"name": top, "type": "Power", "bottom": [dataset], "top": [top]}
            | {"transform_param": transform},
        ]

    fed = Net(with_data_layers(net.net.message, net.inputs, source), net.net.weights)
    return fed, _write_tensors(net.tensors(), folder, data) if net.tensors else 0


def _write_images(images: Samples, folder: Path, data: Path) -> int:
    paths = write_images(images, folder, data)
    (folder / data / "list.txt").write_bytes("".join(f"{path} 0\n" for path in paths).encode())
    return len(paths)


def _write_tensors(inputs: list[Array], folder: Path, data: Path) -> int:
    """One file for each batch, as the quantizer holds a whole file in memory."""
    import h5py  # type: ignore[import-untyped]

    (folder / data).mkdir(parents=True)
    paths = [(data / f"{number:05}.h5").as_posix() for number in range(len(inputs[0]))]
    for path, *batch in zip(paths, *inputs, strict=True):
        with h5py.File(folder / path, "w") as file:
            for number, tensor in enumerate(batch):
                file.create_dataset(f"input{number}", data=tensor, dtype="<f4", track_times=False)
    (folder / data / "list.txt").write_bytes("".join(f"{path}\n" for path in paths).encode())
    return len(paths)


def _warnings(lacking: Sequence[BundledNet]) -> list[str]:
    if not lacking:
        return []
    start = f"The quantizer has no calibration data for {', '.join(net.stem for net in lacking)}. "
    return [Message(start, "Deploy again with ", Setting("calibration", ...), ".")]
