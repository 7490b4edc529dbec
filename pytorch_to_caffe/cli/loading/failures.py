"""How a failure to load is put into words."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from ...diagnostics import ExportError

_SHOWN = 5


class LoadError(ExportError):
    """A model, its weights or an input could not be loaded."""


def damaged(path: Path, detail: str) -> LoadError:
    return LoadError(f"{path} is truncated or damaged ({detail}). Copy or save it again.")


def opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def one_line(error: BaseException) -> str:
    """What an exception from other people's code says."""
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if any(line.startswith("Traceback of TorchScript") for line in lines):
        return lines[-1].rstrip(".")
    has_heading = bool(lines) and lines[0].endswith(":")
    text = " ".join(lines[: 1 + has_heading]).rstrip(".?")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def listed(names: Iterable[str]) -> str:
    every = list(names)
    rest = f" and {len(every) - _SHOWN} more" if len(every) > _SHOWN else ""
    return ", ".join(every[:_SHOWN]) + rest
