"""Turns the user's names and source lines into identifiers and comments."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from ...diagnostics import Origin
from ...ir.plan import Plan

_LONGEST_STEM, _LONGEST_TEXT = 28, 160


class Identifiers:
    """Gives out identifiers. Each starts with its own number, so it is no keyword or other name."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)

    def new(self, name: str) -> str:
        words = re.findall(r"[a-z0-9]+", name.lower())
        stem = "_".join(words)[-_LONGEST_STEM:].lstrip("_")
        return f"t{next(self._numbers)}_{stem}".rstrip("_")


def one_line(text: str) -> str:
    """Shorten text, and escape each character that could end a line or hide another."""
    short = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in short)


def described(origin: Origin, before: Origin | None) -> list[str]:
    """Name a call and its module, and quote its line unless the call before was on it too."""
    call = f"{origin.module}: {origin.call}" if origin.module else origin.call
    if not origin.file or (before and before.location == origin.location):
        return [call]
    return [f"{PurePath(origin.file).name}:{origin.line}: {origin.source}".rstrip(), call]


def explained(reasons: Sequence[str]) -> list[str]:
    """Say why a step is on the host."""
    lines = [textwrap.wrap(f"- {reason}", 94, subsequent_indent="  ") for reason in reasons]
    return ["Why this is on the host:", *itertools.chain(*lines)] if reasons else []


def input_lines(plan: Plan) -> list[str]:
    """Say what each input means, as a list. The user's names are left out."""
    lines = []
    for position, name in enumerate(plan.inputs):
        meaning = plan.preprocess.get(position, "What the model itself takes.")
        text = f"- Input {position}, of shape {plan.shapes[name]}: {meaning}"
        lines += textwrap.wrap(text, 94, subsequent_indent="  ")
    return lines


def digits(number: float) -> str:
    """Write the shortest text that gives the same float32: ``0.1``, ``-inf`` or ``nan``."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return repr(float(np.format_float_scientific(single)))


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
