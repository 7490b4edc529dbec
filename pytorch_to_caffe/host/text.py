"""Turns the user's names and source lines into identifiers and comments."""

from __future__ import annotations

import re
from pathlib import PurePath

import numpy as np

from ..diagnostics import Origin

_LONGEST_STEM, _LONGEST_TEXT = 28, 160


class Identifiers:
    """Gives out identifiers. Each ends in its own number, so it is no keyword or library name."""

    def __init__(self) -> None:
        self._count = 0

    def new(self, name: str) -> str:
        words = re.findall(r"[a-z0-9]+", name.lower())
        stem = "_".join(words)[-_LONGEST_STEM:].lstrip("_0123456789")
        self._count += 1
        return f"{stem or 'value'}_{self._count}"


def one_line(text: str) -> str:
    """Shorten text, and escape each character that could end a line or hide another."""
    short = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in short)


def described(origin: Origin) -> list[str]:
    """Name a call, its module and its source line. The file's folder is left out."""
    call = f"{origin.module}: {origin.call}" if origin.module else origin.call
    place = f"{PurePath(origin.file).name}:{origin.line}"
    return [f"{call}, at {place}", f"    {origin.source}".rstrip()] if origin.file else [call]


def digits(number: float) -> str:
    """Write the shortest text that gives the same float32: ``0.1``, ``-inf`` or ``nan``."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return repr(float(np.format_float_scientific(single)))


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
