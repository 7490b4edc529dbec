"""Looks inside checkpoints, which keep what is wanted under keys of their own choosing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from ...diagnostics.wording import listed
from .failures import LoadError

T = TypeVar("T")

_DEEPEST = 4


def entries(content: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
    """The content itself under ``""``, then all that is nested in it, under dotted keys."""
    yield ".".join(keys), content
    if isinstance(content, Mapping) and len(keys) < _DEEPEST:
        for key, value in content.items():
            if isinstance(key, str):
                yield from entries(value, (*keys, key))


def entry_at(found: Mapping[str, T], key: str, path: Path) -> T:
    if key not in found:
        keys = listed(map(repr, found))
        raise LoadError(f"{path} has nothing usable under {key!r}. Choose from: {keys}.")
    return found[key]
