"""Flags that follow from a dataclass's fields, so that a new option needs no change here."""

from __future__ import annotations

import dataclasses
from argparse import BooleanOptionalAction, Namespace, _ArgumentGroup
from collections.abc import Callable, Iterator
from typing import Any

from ..diagnostics import Flag
from . import values

_READERS: dict[str, Callable[[str], Any]] = {  # by annotation; any other takes the text as it is
    "int": values.whole,
    "float": values.number,
    "float | Sequence[float]": values.numbers,
    "int | tuple[int, int]": values.size,
}


def add_flags(group: _ArgumentGroup, declaration: Any, **more: dict[str, Any]) -> None:
    """Add a flag for each field that has one. ``more`` has further arguments for some, by name.

    A flag that is not given is None, so that the library's default holds.
    """
    for field, flag in _flagged(declaration):
        details: dict[str, Any] = {"help": field.metadata["help"].replace("%", "%%")}
        if flag.metavar is None:
            details["action"] = "store_true" if field.default is False else BooleanOptionalAction
        else:
            details["action"] = "append" if flag.repeated else "store"
            details["type"] = _READERS.get(str(field.type).removesuffix(" | None"), str)
            details["metavar"] = flag.metavar
            details["help"] += "; repeatable" * flag.repeated
        details |= more.get(field.name, {})
        group.add_argument(*flag.names, dest=field.name, default=None, **details)


def names(declaration: Any) -> list[str]:
    return [field.name for field, _ in _flagged(declaration)]


def given(flags: Namespace, declaration: Any) -> dict[str, Any]:
    """Collect the fields that the command line sets."""
    found = {name: getattr(flags, name) for name in names(declaration)}
    return {name: value for name, value in found.items() if value is not None}


def _flagged(declaration: Any) -> Iterator[tuple[dataclasses.Field[Any], Flag]]:
    for field in dataclasses.fields(declaration):
        if flag := field.metadata.get("flag"):
            yield field, flag
