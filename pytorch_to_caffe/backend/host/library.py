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
    """Keep the functions that are called, directly or not, in their own order."""
    heads = (re.search(r"^(?:def|static)\b[^(]*?(\w+)\(", x, re.MULTILINE) for x in definitions)
    by_name = {head[1]: head.string.strip() for head in heads if head}
    wanted = [name for name in set(called) if name in by_name]
    for name in wanted:
        wanted += called_in(by_name[name]) & by_name.keys() - set(wanted)
    return [definition for name, definition in by_name.items() if name in wanted]
