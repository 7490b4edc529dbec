"""Small pieces of wording that messages share."""

from __future__ import annotations

import math
from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str], shown: int = 5, separator: str = ", ") -> str:
    """Join the first few names, and count the rest."""
    every = list(names)
    rest = f" and {len(every) - shown} more" if len(every) > shown else ""
    return separator.join(every[:shown]) + rest


def one_line(error: BaseException) -> str:
    """Give the gist of an exception from other people's code."""
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if any(line.startswith("Traceback of TorchScript") for line in lines):
        return lines[-1].rstrip(".")
    has_heading = bool(lines) and lines[0].endswith(":")
    text = " ".join(lines[: 1 + has_heading]).rstrip(".?")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def reason_of(error: BaseException) -> str:
    """Give an error's own words, without an ``OSError``'s number and path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    has_text = len(error.args) == 1 and isinstance(error.args[0], str)
    return error.args[0] if has_text else str(error)  # so that a Message keeps its parts


def printable(text: str) -> str:
    """Write control characters, line breaks and changes of direction as escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def json_number(value: float | None) -> float | None:
    """Give None for an infinity or a NaN, which JSON lacks."""
    return value if value is None or math.isfinite(value) else None
