"""Each command's flags. A flag's ``dest`` is the name of its option in Python."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..api.options import Options
from ..data.preprocess import Preprocess
from ..report import FORMATS
from ..targets import TARGETS
from . import declared, values

NEEDS = {
    "arithmetic": "output",
    "net": "dumps",
    "tune_int8": "calibration",
    "min_agreement": "calibration",
    "metric": "calibration",
    "worst_samples": "calibration",
    "weights_key": "weights",
    "allow_surplus_keys": "weights",
    **{f"calibration_{part}": "calibration_list" for part in ("root", "batch", "mean", "scale")},
}
"""Flags that mean nothing without another."""

_TARGET: dict[str, Any] = {
    "type": values.target,
    "help": f"{', '.join(TARGETS)}; perhaps with settings, as in dpu:arch=B2304; or your own "
    "FILE.toml (default: caffe)",
}


def _model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "model",
        metavar="MODEL",
        help="package.module:callable or file.py:callable, perhaps with (arguments); or a "
        "TorchScript, .pt2, torch.package or pickled model; or a prototxt",
    )
    add(
        "-i",
        "--input",
        action="append",
        help="[NAME=]SHAPE[:TYPE][:LOW..HIGH] such as 1x3x224x224, or [NAME=]FILE: .npy, .npz "
        f"or an image; once for each input. TYPE is one of {', '.join(values.DTYPE_NAMES)}",
    )
    add(
        "-w",
        "--weights",
        type=Path,
        metavar="FILE",
        help="a checkpoint, a safetensors file or a caffemodel",
    )
    add("--weights-key", metavar="KEY", help="which state dict in that file, or which prefix")
    add("--model-key", metavar="KEY", help="which of several models in MODEL's file")
    add("--allow-surplus-keys", action="store_true", help="leave out weights that the model lacks")
    add("--trust", action="store_true", help="run the code in a model's file or in a folder")


def _export(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("export")
    declared.add_flags(group, Options, target=_TARGET)


def _classic_names(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--classic-names",
        action="store_true",
        help="name layers and blobs as trans_net does, and by default do not optimize",
    )


def _preprocessing(parser: ArgumentParser) -> None:
    about = "The net is fed pixels, and gives the model (pixels * scale - mean) / std."
    group = parser.add_argument_group("preprocessing", about)
    declared.add_flags(group, Preprocess)
    group.add_argument(
        "--pixel-inputs",
        type=lambda text: [values.positive(part) for part in text.split(",")],
        metavar="N,...",
        help="the inputs that these flags are for, counted from 1",
    )
    group.add_argument(
        "--preprocess-outside",
        action="store_true",
        help="the net takes what the model takes; these flags only say how images are read",
    )


def _verification(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("verification").add_argument
    add(
        "--runtime",
        metavar="NAME",
        help="builtin, caffe, or a target's own, which is its default where installed",
    )
    add(
        "--samples",
        action="append",
        default=[],
        metavar="N|FILE",
        help="how many fresh inputs, or your own: .npy, .npz or images (default: 2 fresh ones, "
        "or some of --calibration after a change of values)",
    )
    add(
        "--tolerance",
        type=values.not_negative,
        metavar="X",
        help="the largest relative error (default: the runtime's, mostly 1e-3)",
    )
    add(
        "--max-change",
        action="append",
        default=[],
        type=values.named_limit,
        metavar="[NAME=]X",
        help="how far a substitution or tuning may move the outputs, as noise to signal "
        "(default: 0.2; 0.5 for tuning, and for smooth_as_* if INT8 is simulated)",
    )


def _dumps(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dumps", type=Path, metavar="FOLDER", help="a device's blobs, in place of a runtime")


def _int8(parser: ArgumentParser) -> None:
    about = "show what INT8 costs, and judge it; on by default with --calibration"
    parser.add_argument("--simulate-int8", action=BooleanOptionalAction, help=about)
    parser.set_defaults(min_agreement=None)


def _metric(parser: ArgumentParser) -> None:
    about = "your own measure: a function of a batch's outputs in INT8 and in float"
    parser.add_argument("--metric", type=values.function, metavar="FILE.py:FUNCTION", help=about)


def _min_agreement(parser: ArgumentParser) -> None:
    about = (
        "fail if INT8 agrees less with the float model, such as 0.95 or 95%%; by default only a "
        "clearly ruined net fails, and with 0 none does"
    )
    parser.add_argument("--min-agreement", type=values.share, metavar="SHARE", help=about)


def _simulate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--samples",
        action="append",
        default=[],
        metavar="FILE",
        help="inputs to test on; by default a part of --calibration is held out",
    )
    add(
        "--dumps",
        type=Path,
        metavar="FOLDER",
        help="compare a device's blobs for the one input in --samples",
    )
    add("--net", metavar="STEM", help="which net of a deployment the dumps are of")
    parser.set_defaults(simulate_int8=True, classic_names=False)


def _layer_table(parser: ArgumentParser) -> None:
    parser.add_argument("--layers", action="store_true", help="show each layer's error")


def _no_verify(parser: ArgumentParser) -> None:
    parser.add_argument("--no-verify", action="store_true", help="do not run the net")


def _calibration(parser: ArgumentParser) -> None:
    about = "STEM.calibration.prototxt, from which Xilinx's quantizer reads its images."
    add = parser.add_argument_group("calibration", about).add_argument
    add("--calibration-list", metavar="PATH", help="write it, for this list or folder of images")
    add("--calibration-root", default="", metavar="FOLDER", help="where the images are")
    add("--calibration-batch", type=values.positive, default=10, metavar="N", help="default: 10")
    add(
        "--calibration-mean", type=values.numbers, default=(), metavar="B,G,R", help="from 0 to 255"
    )
    add("--calibration-scale", type=values.number, default=1.0, metavar="X", help="after the mean")


def _convert(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        required=True,
        type=values.stem,
        metavar="STEM",
        help="write STEM.prototxt and STEM.caffemodel",
    )
    add(
        "--report", type=Path, metavar="FILE", help="also write a .txt, .csv, .json or .html report"
    )


def _deploy(parser: ArgumentParser) -> None:
    about = "write the nets, the host's code and the vendor's files here"
    parser.add_argument(
        "-o", "--output", required=True, type=values.folder, metavar="FOLDER", help=about
    )
    about = "fail if a frame is estimated to take longer"
    parser.add_argument("--max-ms", type=values.number, metavar="MS", help=about)


def _verify(parser: ArgumentParser) -> None:
    about = "after MODEL: STEM, a prototxt and a caffemodel, or a deployment's folder"
    # With nargs="*", argparse would not find the files after a flag.
    parser.add_argument(
        "files", nargs="+", default=[], metavar="FILES", help=about
    ).required = False


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        dest="report",
        type=Path,
        metavar="FILE",
        help="write it here, not to stdout",
    )
    add("--format", choices=FORMATS, help="default: by the extension of FILE, or table")
    add("--by", choices=("layer", "module", "step"), help="what a row of the table or the CSV is")
    add("--depth", type=values.positive, metavar="N", help="add up by module, down to this depth")
    about = "show the samples that INT8 harms most; the page then holds pictures of them"
    add("--worst-samples", type=values.positive, metavar="N", help=about)
    add(
        "--timings",
        type=Path,
        metavar="FILE",
        help="a profiler's output, or a CSV of layer and time",
    )


def _ops(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-t", "--target", default="caffe", **_TARGET)
    add("--markdown", action="store_true", help="one Markdown table of all targets")


def _probe(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="where the nets go, and their results/")
    add(
        "-o",
        "--output",
        type=values.toml_file,
        metavar="FILE.toml",
        help="judge the results, and write this target",
    )
    add(
        "--arithmetic",
        choices=("float32", "float16", "int8"),
        default="float32",
        help="what the tool computed the results in (default: float32)",
    )


def _install(parser: ArgumentParser) -> None:
    parser.add_argument("runtime", metavar="NAME", help="caffe, or a target's own runtime")


_MODEL = (_model, _export, _preprocessing)
_NET = (*_MODEL, _classic_names)
COMMANDS: dict[str, tuple[str, Sequence[Callable[[ArgumentParser], None]]]] = {
    "convert": (
        "Write a verified prototxt and caffemodel.",
        [
            *_NET,
            _verification,
            _dumps,
            _int8,
            _metric,
            _min_agreement,
            _calibration,
            _convert,
            _layer_table,
            _no_verify,
        ],
    ),
    "deploy": (
        "Split a model between a chip and its host, and write all that the chip needs.",
        [*_MODEL, _verification, _int8, _metric, _min_agreement, _deploy, _no_verify],
    ),
    "check": ("List the blockers and the CPU layers, and write nothing.", _NET),
    "verify": (
        "Compare existing files with a model. A deployment's folder needs no model and no flags.",
        [*_NET, _verification, _dumps, _verify, _layer_table],
    ),
    "report": (
        "Show which module became which layers. MODEL may be a deployment's folder.",
        [*_NET, _verification, _dumps, _int8, _metric, _report, _no_verify],
    ),
    "simulate": (
        "Judge what the chip's INT8 costs, and name the layers to blame. MODEL may be a "
        "deployment's folder.",
        [*_MODEL, _simulate, _metric, _min_agreement],
    ),
    "ops": ("List the operators that a target supports.", [_ops]),
    "probe": ("Write tiny nets to try in a tool, or make a target of their results.", [_probe]),
    "install": ("Install a runtime in an environment of its own.", [_install]),
}
