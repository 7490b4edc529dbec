"""``compile.sh``, and the lines of the folder's README that explain it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .architecture import Architecture

_START = """\
#!/bin/sh
# Compiles each net for the board. Run it in the container of Vitis AI.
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
mkdir -p compiled
"""

# The compiler only warns when a layer falls to the CPU. The host's code would skip that layer.
_COMPILE = """
from_xmodel() {
    vai_c_xir --xmodel "$1_int.xmodel" --arch "$arch" --output_dir compiled --net_name "$1"
}

from_caffe_files() {
    vai_c_caffe --prototxt "quantized/$1/deploy.prototxt" \\
        --caffemodel "quantized/$1/deploy.caffemodel" \\
        --arch "$arch" --output_dir compiled --net_name "$1"
}

if command -v vai_c_xir > /dev/null; then
    compiler=from_xmodel
elif command -v vai_c_caffe > /dev/null; then
    compiler=from_caffe_files
else
    echo "Neither vai_c_xir nor vai_c_caffe is on PATH. Activate an environment of Vitis AI." >&2
    exit 2
fi

compile() {
    log=compiled/$1.log
    rm -f "compiled/$1.xmodel"
    if ! $compiler "$1" > "$log" 2>&1; then
        fault="The compiler failed on $1."
    elif ! grep -Eq 'DPU subgraph number 1([^0-9]|$)' "$log" ||
        grep -q 'assigned to CPU' "$log"; then
        fault="$1 is not one DPU subgraph, so the board would run only a part of it."
    else
        echo "$1 is one DPU subgraph: compiled/$1.xmodel"
        return
    fi
    rm -f "compiled/$1.xmodel"
    cat "$log" >&2
    echo "$fault The log above is $log." >&2
    exit 1
}

"""

_QUANTIZE = """
mkdir -p quantized
vai_q_caffe quantize -model {stem}.calibration.prototxt -weights {stem}.caffemodel \\
    -input_blob {blob} -calib_iter {batches} -output_dir quantized/{stem}
vai_c_caffe --prototxt quantized/{stem}/deploy.prototxt \\
    --caffemodel quantized/{stem}/deploy.caffemodel \\
    --arch "$arch" --output_dir compiled --net_name {stem}
"""


def compiling(stems: Sequence[str]) -> str:
    """Give the commands for nets that are quantised already."""
    return _COMPILE + "".join(f"compile {stem}\n" for stem in stems) if stems else ""


def quantizing(stem: str, quoted_input: str, batches: int) -> str:
    """Give the commands that take a net through the vendor's quantizer."""
    return _QUANTIZE.format(stem=stem, blob=quoted_input, batches=batches)


def unquantized(stem: str) -> str:
    """Give the commands for a net that no tool can take."""
    return f'echo "{stem} is not quantised. README.md says what is missing." >&2\nexit 1\n'


def write_script(commands: str, build: Architecture, folder: Path) -> None:
    if build.is_exact:
        (folder / "arch.json").write_text(build.arch_json, "utf-8")
    (folder / "compile.sh").write_text(_START + commands, "utf-8", newline="\n")
    (folder / "compile.sh").chmod(0o755)


def readme(build: Architecture, needs_quantizer: bool) -> list[str]:
    if needs_quantizer and not build.isa.reads_caffe:
        return ["The compiler takes only quantised nets. See below for what is missing."]
    if needs_quantizer:
        task = (
            "This quantizes and compiles each net, in the Caffe environment of Vitis AI up to 2.0:"
        )
    else:
        task = "Each net is quantised already. In the container of Vitis AI, this compiles them:"
    if build.is_exact:
        argument, which = "", f"This folder's `arch.json` names `{build.value}`."
    else:
        argument = " /opt/vitis_ai/compiler/arch/DPUCZDX8G/YOUR_BOARD/arch.json"
        which = "No board and release were named, so the script needs the `arch.json` of yours."
    return [
        task,
        "",
        f"    ./compile.sh{argument}",
        "",
        "The results are `compiled/*.xmodel`. A board runs only what was compiled for its own DPU.",
        which,
    ]
