"""The files with which HiSilicon's mapper compiles a deployment's nets."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...backend.board import Runner
from ...backend.buffers import BufferFormat, Layout
from ...diagnostics.message import Message, Setting
from ..bundle import BundledNet, Bundler, Normalization, Notes
from ..images import write_as_images, write_images

Entries = list[tuple[str, object]]

_SMALLEST_SCALE = 2 / 4096  # the mapper wants more than 1/4096
_LARGEST_BATCH = 256
_IMAGE_SIDES = range(8, 4097)
_TENSOR, _IMAGE = 0, 1  # image_type
_UNCHANGED, _MEANS_THEN_SCALE = 0, 5  # norm_type

_SCRIPT = """\
#!/bin/sh
# Compiles each net to a .wk file. The mapper is nnie_mapper_11 for a Hi3559A.
#
#     ./compile.sh [--dumps] [--yvu] [MAPPER]
set -eu
log_level=""
image_type=""
while :; do
    case "${1:-}" in
        --dumps) log_level='s/^.log_level. .*/[log_level] 3/' ;;
        --yvu) image_type='s/^.image_type. 1$/[image_type] 3/' ;;
        *) break ;;
    esac
    shift
done
mapper=$(realpath "$(command -v "${1:-nnie_mapper_12}")")
cd "$(dirname "$0")"

# The mapper writes its logs and dumps under fixed names, so each net gets its own directory.
compile() (
    rm -rf "mapper/$1"
    mkdir -p "mapper/$1"
    cd "mapper/$1"
    ln -s ../../calibration calibration
    sed -e 's|] \\./|] ../../|' -e "$log_level" -e "$image_type" "../../$1.cfg" > "$1.cfg"
    "$mapper" "$1.cfg"
)

"""

_README = [
    "This runs HiSilicon's mapper on each `.cfg`, and gives one `.wk` file for each net:",
    "",
    "    ./compile.sh nnie_mapper_12",
    "",
    "That mapper is for a Hi3516 or a Hi3519. For a Hi3559A, give `nnie_mapper_11`.",
    "Each net's logs go to `mapper/STEM/`. With `--dumps` first, so do the dumps of its layers.",
    "With `--yvu` first, the chip takes a colour image as YVU420SP, and converts it itself.",
]


class NnieBundler(Bundler):
    chip_normalizes = True
    products = ("{}.wk",)
    buffers = (
        BufferFormat(
            "nnie",
            "An S32 or VEC_S32 blob, in steps of 1/4096. Give its `u32Width` and `u32Stride`.",
            "int32",
            Layout.PADDED_ROWS,
            position=12,
        ),
        BufferFormat(
            "nnie_u8",
            "A U8 blob, with a plane of pixels per channel. Give its `u32Width` and `u32Stride`.",
            "uint8",
            Layout.PADDED_ROWS,
            position=0,
        ),
    )
    runner = Runner(
        "nnie",
        Path(__file__).with_name("nnie.c"),
        "-lnnie -lmpi -lsecurec -lVoiceEngine -lupvqe -ldnvqe -lpthread -ldl",
        [
            "For the board, give the SDK's compiler and folders. Then copy this folder there:",
            "",
            "    make nnie CC=arm-himix200-linux-gcc INCLUDES=-I$MPP/include LDFLAGS=-L$MPP/lib",
        ],
    )
    most_tensors = 50  # the mapper wants 20 to 50 samples

    def normalization(self, wanted: Normalization) -> Normalization:
        """Take the means and one scale, as BGR: the board is fed that order in any case."""
        means = wanted.in_order("BGR").mean
        scale = max(*map(abs, wanted.scale), _SMALLEST_SCALE)
        # A multiple of 1/4096 stays exact if the mapper keeps it in fixed point, as it does blobs.
        return Normalization(means, (round(scale * 4096) / 4096,) * len(means), "BGR")

    def packages(self, takes_image: bool, has_files: bool) -> dict[str, str]:
        """The mapper reads an image input only from image files."""
        return {"PIL": "images"} if takes_image else {}

    def write(self, nets: Sequence[BundledNet], folder: Path) -> Notes:
        if not nets:
            return Notes()
        script, warnings = _SCRIPT, []
        for net in nets:
            entries = [*_settings(net), *self._inputs(net, folder)]
            _write_lines(folder / f"{net.stem}.cfg", [f"[{key}] {value}" for key, value in entries])
            script += f"compile {net.stem}\n"
            sides = next(iter(net.inputs.values()))[2:]
            if net.normalization and not all(side in _IMAGE_SIDES for side in sides):
                warnings.append(f"The mapper takes images of 8 to 4096 pixels a side, not {sides}.")
        (folder / "compile.sh").write_text(script, "utf-8", newline="\n")
        (folder / "compile.sh").chmod(0o755)
        if lacking := [net.stem for net in nets if not (net.images or net.tensors)]:
            start = f"The mapper has no calibration data for {', '.join(lacking)}. "
            warnings.append(Message(start, "Deploy again with ", Setting("calibration", ...), "."))
        readme = list(_README)
        if large := [net.stem for net in nets if _batch(net) > _LARGEST_BATCH]:
            names = ", ".join(large)
            readme += ["", f"Feed the batch of {names} in parts of at most {_LARGEST_BATCH}."]
        return Notes(readme, warnings)

    def _inputs(self, net: BundledNet, folder: Path) -> Entries:
        """Write each input's list, and return its entries in the prototxt's order."""
        data = Path("calibration", net.stem)
        if net.normalization:
            return self._image_input(net, net.normalization, folder, data)
        entries: Entries = []
        tensors = dict(zip(net.inputs, net.tensors(), strict=True)) if net.tensors else {}
        for number, name in enumerate(net.net.inputs):
            listing = data / f"input{number}.txt"
            if name in tensors:
                (folder / data).mkdir(parents=True, exist_ok=True)
                rows = tensors[name].reshape(-1, np.prod(net.inputs[name][1:], dtype=int))
                with (folder / listing).open("wb") as file:
                    np.savetxt(file, rows, "%.6f")  # the chip's own step is 1/4096
            entries += _input(listing, _TENSOR, _UNCHANGED, "null")
        return entries

    def _image_input(
        self, net: BundledNet, stated: Normalization, folder: Path, data: Path
    ) -> Entries:
        paths = []
        if net.images:
            paths = write_images(net.images, folder, data)
        elif net.tensors:
            (fed,) = net.tensors()
            mean, scale = (np.reshape(x, (-1, 1, 1)) for x in (stated.mean, stated.scale))
            pixels = (sample / scale + mean for batch in fed for sample in batch)
            paths = write_as_images(pixels, folder, data)
        if paths:
            _write_lines(folder / data / "list.txt", paths)
        _write_lines(folder / f"{net.stem}.mean.txt", [f"{mean:.6f}" for mean in stated.mean])
        return [
            ("RGB_order", stated.order),
            ("data_scale", f"{stated.scale[0]:.12f}".rstrip("0").rstrip(".")),
            *_input(data / "list.txt", _IMAGE, _MEANS_THEN_SCALE, f"./{net.stem}.mean.txt"),
        ]


def _batch(net: BundledNet) -> int:
    return next(iter(net.inputs.values()))[0]


def _settings(net: BundledNet) -> Entries:
    has_16_bits = any(layer.name.endswith("_hp") for layer in net.net.message.layer)
    return [
        ("prototxt_file", f"./{net.stem}.prototxt"),
        ("caffemodel_file", f"./{net.stem}.caffemodel"),
        ("instruction_name", f"./{net.stem}"),
        ("net_type", 0),
        ("batch_num", min(_batch(net), _LARGEST_BATCH)),
        ("compile_mode", 2 if has_16_bits else 0),
        ("is_simulation", 0),
        ("log_level", 1),
    ]


def _input(listing: Path, image_type: int, norm_type: int, mean_file: str) -> Entries:
    return [
        ("image_list", f"./{listing.as_posix()}"),
        ("image_type", image_type),
        ("norm_type", norm_type),
        ("mean_file", mean_file),
    ]


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
