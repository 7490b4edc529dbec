"""How a failure to load is put into words."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from ...diagnostics import ExportError


class LoadError(ExportError):
    """A model, its weights or an input could not be loaded."""


def damaged(path: Path, detail: str) -> LoadError:
    return LoadError(f"{path} is truncated or damaged ({detail}). Copy or save it again.")


def opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def untrusted(path: Path, reason: str) -> LoadError:
    return LoadError(
        f"{path} {reason}, so loading it can run code. If you trust its source, pass --trust."
    )
