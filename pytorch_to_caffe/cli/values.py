"""Reads the value of a flag."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from fractions import Fraction
from pathlib import Path

from ..report import FORMAT_OF
from ..targets import TARGETS

DTYPE_NAMES = ("float32", "int64", "int32", "uint8", "bool")

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
INPUT = re.compile(
    r"(?:(?P<name>[^=/\\]+)=)?(?P<source>.*?)(?::(?P<shape>\d+(?:x\d+)+))?"
    r"(?::(?P<dtype>[a-z]\w*))?"
    rf"(?::(?P<low>{_NUMBER})\.\.(?P<high>{_NUMBER}))?",
    re.DOTALL,
)
"""``[NAME=]SHAPE[:TYPE][:LOW..HIGH]`` or ``[NAME=]FILE[:SHAPE][:TYPE]``. Any text matches."""

REFERENCE = re.compile(r"(?P<home>.+?\.py|[\w.]+):(?P<name>[\w.]+)(?P<call>\(.*)?", re.DOTALL)
"""``package.module:callable(arguments)`` or ``file.py:callable(arguments)``."""


def number(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ArithmeticError):
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.5 or 1/255") from None


def numbers(text: str) -> list[float]:
    return list(map(number, text.strip("[]()").split(",")))


def not_negative(text: str) -> float:
    if (value := number(text)) < 0:
        raise ArgumentTypeError(f"{text} is negative")
    return value


def share(text: str) -> float:
    value = number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value <= 1:
        raise ArgumentTypeError(f"{text} is no share. Give one such as 0.95 or 95%")
    return value


def named_limit(text: str) -> tuple[str, float]:
    """Read ``NAME=X``, or ``X`` with an empty name."""
    name, _, limit = text.rpartition("=")
    return name, not_negative(limit)


def target(text: str) -> str:
    if text.partition(":")[0] not in TARGETS and not text.lower().endswith(".toml"):
        choices = ", ".join(TARGETS)
        raise ArgumentTypeError(f"invalid choice: {text!r} (choose from {choices}, or FILE.toml)")
    return text


def function(text: str) -> str:
    if not (parts := REFERENCE.fullmatch(text)) or parts["call"]:
        raise ArgumentTypeError(f"{text!r} names no function. Give one such as metrics.py:my_score")
    return text


def folder(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the folder's name is empty")
    return Path(text)


def toml_file(text: str) -> Path:
    if not text.lower().endswith(".toml"):
        raise ArgumentTypeError(f"a target's file ends in .toml, and {text!r} does not")
    return Path(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not an integer")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not an integer from 1 up")
    return int(text)


def size(text: str) -> int | tuple[int, ...]:
    """Read ``256`` or ``256x320``."""
    sides = tuple(positive(side.strip()) for side in re.split("[x,]", text))
    return sides[0] if len(sides) == 1 else sides


def stem(text: str) -> str:
    """Read the stem of a net's two files. The name of either also serves."""
    if not text or text.endswith(("/", "\\")) or Path(text).name in ("", ".."):
        raise ArgumentTypeError(f"{text!r} names no file. Give a stem, such as {Path(text, 'net')}")
    return text.removesuffix(".prototxt").removesuffix(".caffemodel")


def report_format(path: Path) -> str:
    if format := FORMAT_OF.get(path.suffix.lower()):
        return format
    raise ArgumentTypeError(f"{path} names no kind of report. End it in .txt, .csv, .json or .html")
