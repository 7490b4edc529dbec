"""What the file names on a command line stand for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..report import FORMAT_OF
from .failures import UsageError


def net_files(stem: str) -> tuple[Path, Path]:
    """The prototxt and the caffemodel. The name of either also serves as their stem."""
    if not stem or stem.endswith(("/", "\\")) or Path(stem).name in ("", ".."):
        raise UsageError(f"{stem!r} names no file. Give a stem, such as {Path(stem, 'net')}.")
    stem = stem.removesuffix(".prototxt").removesuffix(".caffemodel")
    return Path(f"{stem}.prototxt"), Path(f"{stem}.caffemodel")


def given_net_files(names: Sequence[str]) -> tuple[Path, Path]:
    match names:
        case [stem]:
            return net_files(stem)
        case [prototxt, caffemodel]:
            return Path(prototxt), Path(caffemodel)
    raise UsageError("After MODEL, give a STEM, or a prototxt and then a caffemodel.")


def report_format(path: Path) -> str:
    if format := FORMAT_OF.get(path.suffix.lower()):
        return format
    raise UsageError(f"{path} names no kind of report. End it in .txt, .csv, .json or .html.")
