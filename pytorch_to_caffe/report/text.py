"""Names and figures as people read them."""

from __future__ import annotations

from collections.abc import Iterable

from ..ir.shapes import Shape

THE_MODEL = "(model)"  # its path is empty


def shapes(each: Iterable[Shape]) -> str:
    return " ".join("x".join(map(str, shape)) or "scalar" for shape in each)


def count(number: float) -> str:
    return _scaled(number, 1000, ["", " k", " M", " G", " T"])


def size(number: float) -> str:
    return _scaled(number, 1024, [" B", " KiB", " MiB", " GiB", " TiB"])


def _scaled(number: float, step: int, units: list[str]) -> str:
    if round(number, 1) >= step and units[1:]:
        return _scaled(number / step, step, units[1:])
    return f"{number}{units[0]}" if isinstance(number, int) else f"{number:.1f}{units[0]}"
