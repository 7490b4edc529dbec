"""Picks the functions that a generated file needs, so that it holds no others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from importlib import resources


def read_source(package: str, name: str) -> str:
    return (resources.files(package) / name).read_text("utf-8")


def called_in(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])(\w+)\(", code))


def needed(definitions: Sequence[str], called: Iterable[str]) -> list[str]:
    """Keep the functions that are called, directly or not. Each must follow those that it calls."""
    wanted, kept = set(called), []
    for definition in reversed(definitions):
        name = re.search(r"^(?:def|static)\b[^(]*?(\w+)\(", definition, re.MULTILINE)
        if name and name[1] in wanted:
            wanted |= called_in(definition)
            kept.append(definition.strip())
    return kept[::-1]
