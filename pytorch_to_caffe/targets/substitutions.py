"""Finds the rules that change values, by the names that the user gives."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnostics import ExportError
from ..legalize import SUBSTITUTIONS, Rule
from . import TARGETS, find_target
from .target import Target


def all_substitutions(*others: Target) -> list[Rule]:
    """List the substitutions. One that was made for a vendor may be used on any target."""
    targets = [*others, *map(find_target, TARGETS)]
    return [*SUBSTITUTIONS, *(rule for target in targets for rule in target.substitutions)]


def find_substitutions(names: Sequence[str], target: Target) -> list[Rule]:
    known = list(dict.fromkeys(all_substitutions(target))) if names else []
    choices = dict.fromkeys(rule.name for rule in known)
    for name in names:
        if name not in choices:
            raise ExportError(f"Unknown substitution {name!r}. Choose from: {', '.join(choices)}.")
    return [rule for rule in known if rule.name in names]
