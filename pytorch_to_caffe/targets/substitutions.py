"""Gathers the lowering rules that change values."""

from __future__ import annotations

from ..passes.legalize import SUBSTITUTIONS, Rule
from . import TARGETS, find_target
from .target import Target


def all_substitutions(*others: Target) -> list[Rule]:
    """List the substitutions. One that was made for a vendor may be used on any target."""
    targets = [*others, *map(find_target, TARGETS)]
    own = (rule for target in targets for rule in target.substitutions)
    return list(dict.fromkeys([*SUBSTITUTIONS, *own]))
