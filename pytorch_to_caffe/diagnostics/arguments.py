"""How users give an argument: as a flag of the command, or as one name in place of a list."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    """How the command line takes an option. One without a ``metavar`` is a switch."""

    names: tuple[str, ...]
    metavar: str | None = None
    repeated: bool = False


def as_list(names: Iterable[str]) -> list[str]:
    """Turn one name into a list of one, and any other collection into a list."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
