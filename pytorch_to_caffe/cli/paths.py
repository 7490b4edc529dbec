"""Which files a command line reads, and which it writes."""

from __future__ import annotations

import contextlib
import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..data.paths import ARRAY_ENDINGS, IMAGE_ENDINGS, files_of, names_images
from ..diagnostics import ExportError
from . import values

TAKE_A_FOLDER = ("verify", "report", "simulate")

_NOT_READ = {"command", "output", "report", "name", "format", "folder"}
_NEVER_DATA = {".prototxt", ".caffemodel", ".html", ".htm", ".csv", ".json"}


def outputs(flags: Namespace) -> dict[str, Path]:
    """List the files to write, by kind. A report's format is settled on the way."""
    files = {}
    if flags.command == "convert":
        files["prototxt"], files["caffemodel"] = net_files([flags.output])
        if flags.calibration_list:
            files["calibration"] = Path(f"{flags.output}.calibration.prototxt")
    if flags.command == "probe" and flags.output:
        files["target"] = flags.output
    if report := getattr(flags, "report", None):
        files["report"] = report
        flags.format = getattr(flags, "format", None) or values.report_format(report)
    return files


def inputs(flags: Namespace, written: Iterable[Path]) -> list[Path]:
    """List the files that the flags name, and the data that their folders and lists hold."""
    named = [Path(name) for name in _names(flags) if name]
    # A folder can be huge, so it is searched only for the endings that are about to be written.
    endings = {Path(os.path.realpath(path)).suffix.lower() for path in written} - _NEVER_DATA
    held: list[Path] = []
    for path in filter(names_images, named) if endings else ():
        held += path.glob("*")
        with contextlib.suppress(ExportError):  # its reader will say what is wrong
            held += files_of(path) if endings & (IMAGE_ENDINGS | ARRAY_ENDINGS) else []
    return named + [path for path in held if path.suffix.lower() in endings]


def deployment(flags: Namespace) -> Path | None:
    """Find the deployment's folder that a command was given, if it was given one."""
    if flags.command not in TAKE_A_FOLDER:
        return None
    files = getattr(flags, "files", [])
    path = Path(files[0] if len(files) == 1 else flags.model)
    if path.name == "manifest.json":
        return path.parent
    is_stem = files and os.path.exists(f"{path}.prototxt")  # noqa: PTH110
    return path if os.path.isdir(path) and not is_stem else None  # noqa: PTH112


def names_caffe_files(flags: Namespace) -> bool:
    """Tell whether MODEL is a prototxt. With a caffemodel as its weights, any name will do."""
    endings = {Path(name).suffix.lower() for name in (flags.model, flags.weights or "")}
    return bool(endings & {".prototxt", ".caffemodel"}) and not values.REFERENCE.fullmatch(
        flags.model
    )


def net_files(names: Sequence[str]) -> tuple[Path, Path]:
    """Give the prototxt and the caffemodel that a stem, or two names, stand for."""
    match names:
        case [stem]:
            return Path(f"{values.stem(stem)}.prototxt"), Path(f"{values.stem(stem)}.caffemodel")
        case [prototxt, caffemodel]:
            return Path(prototxt), Path(caffemodel)
    raise ArgumentTypeError("after MODEL, give a STEM, or a prototxt and then a caffemodel")


def _names(flags: Namespace) -> Iterator[str | Path]:
    """Every value counts as a possible path, so that a new flag is covered too."""
    for name, value in vars(flags).items():
        if name not in _NOT_READ:
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, (str, Path)))
    for text in getattr(flags, "input", None) or ():
        if parts := values.INPUT.fullmatch(text.strip()):
            yield parts["source"].strip()
    _, _, settings = (getattr(flags, "target", None) or "").partition(":")
    yield from (setting.partition("=")[2] for setting in settings.split(","))
    for name in ("model", "metric"):
        if parts := values.REFERENCE.fullmatch(getattr(flags, name, None) or ""):
            home = parts["home"]
            yield home if home.endswith(".py") else f"{home.replace('.', '/')}.py"
    if flags.command == "verify" and not flags.deployment:
        yield from net_files(flags.files)
