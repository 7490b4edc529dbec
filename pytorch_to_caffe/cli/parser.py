"""The commands' flags. Each is a promise to scripts, so none can be abbreviated."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from fractions import Fraction
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from ..report import FORMATS
from ..runtimes import RUNTIMES
from ..targets import SUBSTITUTIONS, TARGETS
from .failures import UsageError
from .loading import DTYPES

_NEEDS = {
    "weights_key": "weights",
    "allow_surplus_keys": "weights",
    **{f"calibration_{part}": "calibration_list" for part in ("root", "batch", "mean", "scale")},
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse(words: Sequence[str]) -> Namespace:
    parser = _Parser(
        prog="pytorch-to-caffe", description="Export PyTorch models to Caffe.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=metadata.version("pytorch_to_caffe"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, groups) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for add_flags in groups:
            add_flags(command)
        command.add_argument("--json", action="store_true", help="print one JSON document")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    flags = parser.parse_args(words)
    command = commands.choices[flags.command]
    for name, value in vars(flags).items():
        needed = _NEEDS.get(name)
        if needed and value != command.get_default(name) and not getattr(flags, needed):
            command.error(f"--{name} needs --{needed}".replace("_", "-"))
    return flags


def _model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "model",
        metavar="MODEL",
        help="package.module:callable or file.py:callable, perhaps with (arguments); or a "
        "TorchScript, .pt2, torch.package or pickled model",
    )
    add(
        "-i",
        "--input",
        action="append",
        required=True,
        help="[NAME=]SHAPE[:TYPE][:LOW..HIGH] such as 1x3x224x224, or [NAME=]FILE.npy or "
        f"FILE.npz; once for each input. TYPE is one of {', '.join(DTYPES)}",
    )
    add("-w", "--weights", type=Path, metavar="FILE", help="a checkpoint or a safetensors file")
    add("--weights-key", metavar="KEY", help="which of several state dicts in that file")
    add("--model-key", metavar="KEY", help="which of several models in MODEL's file")
    add("--allow-surplus-keys", action="store_true", help="leave out weights that the model lacks")
    add("--trust", action="store_true", help="load files whose unpickling can run code")


def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("export").add_argument
    add("-t", "--target", choices=TARGETS, default="caffe", help="default: caffe")
    add("--name", help="the net's name")
    add("--input-name", action="append", metavar="NAME", help="once for each input blob")
    add("--output-name", action="append", metavar="NAME", help="once for each output blob")
    add("--classic-names", action="store_true", help="name layers and blobs as trans_net does")
    add(
        "--optimize",
        action=BooleanOptionalAction,
        help="fold and merge layers; on by default, except with --classic-names",
    )
    add("--stop-at", action="append", default=[], metavar="MODULE", help="make this an output")
    add("--keep-branches", action="store_true", help="freeze what the example input decides")
    add(
        "--substitute",
        action="append",
        default=[],
        choices=SUBSTITUTIONS,
        help="allow a replacement that changes the values",
    )


def _preprocessing(parser: ArgumentParser) -> None:
    about = "The net is fed pixels, and gives the model (pixels * scale - mean) / std."
    add = parser.add_argument_group("preprocessing", about).add_argument
    add("--scale", type=_number, metavar="X", help="such as 1/255")
    add("--mean", type=_numbers, metavar="X,...", help="one, or one for each channel")
    add("--std", type=_numbers, metavar="X,...", help="one, or one for each channel")
    add("--bgr", action="store_true", help="the net is fed the channels in reverse")


def _verification(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("verification").add_argument
    add("--runtime", choices=RUNTIMES, help="default: builtin, or opencv for that target")
    add(
        "--samples",
        action="append",
        default=[],
        metavar="N|FILE",
        help="how many fresh inputs (default: 2), or .npy or .npz files of your own",
    )
    add(
        "--tolerance",
        type=_tolerance,
        default=1e-3,
        metavar="X",
        help="the largest error, relative to the largest value (default: 1e-3)",
    )
    add("--dumps", type=Path, metavar="FOLDER", help="a device's .npy blobs, in place of a runtime")


def _layer_table(parser: ArgumentParser) -> None:
    parser.add_argument("--layers", action="store_true", help="show each layer's error")


def _no_verify(parser: ArgumentParser) -> None:
    parser.add_argument("--no-verify", action="store_true", help="do not run the net")


def _calibration(parser: ArgumentParser) -> None:
    about = "STEM.calibration.prototxt, from which Xilinx's quantizer reads its images."
    add = parser.add_argument_group("calibration", about).add_argument
    add("--calibration-list", metavar="FILE", help="write it, for this list of images")
    add("--calibration-root", default="", metavar="FOLDER", help="where the images are")
    add("--calibration-batch", type=_positive, default=10, metavar="N", help="default: 10")
    add("--calibration-mean", type=_numbers, default=(), metavar="B,G,R", help="from 0 to 255")
    add("--calibration-scale", type=_number, default=1.0, metavar="X", help="after the mean")


def _convert(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        required=True,
        metavar="STEM",
        help="write STEM.prototxt and STEM.caffemodel",
    )
    add(
        "--report", type=Path, metavar="FILE", help="also write a .txt, .csv, .json or .html report"
    )


def _verify(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILES",
        help="after MODEL: STEM, or a prototxt and a caffemodel",
    )


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write it here, not to stdout")
    add("--format", choices=FORMATS, help="default: by the extension of FILE, or table")
    add("--by", choices=("layer", "module"), help="what a row of the table or the CSV is")
    add("--depth", type=_positive, metavar="N", help="add up by module, down to this depth")
    add("--timings", type=Path, metavar="FILE", help="`caffe time` output, or a CSV of layer, time")


def _ops(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-t", "--target", choices=TARGETS, default="caffe", help="default: caffe")
    add("--markdown", action="store_true", help="one Markdown table of all targets")


def _number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.5 or 1/255") from None


def _numbers(text: str) -> list[float]:
    return list(map(_number, text.strip("[]()").split(",")))


def _tolerance(text: str) -> float:
    if (number := _number(text)) < 0:
        raise ArgumentTypeError(f"{text} is negative")
    return number


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


_NET = (_model, _export, _preprocessing)
_COMMANDS: dict[str, tuple[str, Sequence[Callable[[ArgumentParser], None]]]] = {
    "convert": (
        "Write a verified prototxt and caffemodel.",
        [*_NET, _verification, _calibration, _convert, _layer_table, _no_verify],
    ),
    "check": ("List the blockers and the CPU layers, and write nothing.", _NET),
    "verify": (
        "Compare existing files with a model.",
        [*_NET, _verification, _verify, _layer_table],
    ),
    "report": (
        "Show which module became which layers.",
        [*_NET, _verification, _report, _no_verify],
    ),
    "ops": ("List the operators that a target supports.", [_ops]),
    "install-caffe": ("Install BVLC Caffe 1.0 for --runtime caffe (460 MB).", []),
}
