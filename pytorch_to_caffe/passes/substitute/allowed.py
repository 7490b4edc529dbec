"""Reads the ``substitute`` option."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...diagnostics import ExportError
from ...frontend.dequantize import DEQUANTIZE
from ..legalize import Rule
from .as_hard import AsHard
from .as_relus import AsRelus
from .smoother import Smoother

SMOOTHERS: dict[str, type[Smoother]] = {cls.name: cls for cls in (AsRelus, AsHard)}


class Allowed(NamedTuple):
    """The substitutions that the user asked for."""

    rules: list[Rule]
    dequantize: bool
    smoother: Smoother | None
    """What replaces the smooth activations."""

    @classmethod
    def parse(cls, names: Iterable[str], known: Sequence[Rule]) -> Allowed:
        """Look up names, among the ``known`` rules and the substitutions of this package."""
        plain, smoothers = set(), set()
        for name in names:
            stem, colon, argument = str(name).partition(":")
            if kind := SMOOTHERS.get(stem):
                smoothers.add(kind(_terms(kind, argument) if colon else None))
            elif name in substitution_names(known):
                plain.add(name)
            else:
                choices = ", ".join(substitution_names(known))
                raise ExportError(f"Unknown substitution {name!r}. Choose from: {choices}.")
        if len(smoothers) > 1:
            given = " and ".join(sorted({each.name for each in smoothers}))
            raise ExportError(f"Smooth activations are replaced twice, by {given}. Give it once.")
        rules = [rule for rule in known if rule.name in plain]
        return cls(rules, DEQUANTIZE in plain, next(iter(smoothers), None))


def substitution_names(known: Sequence[Rule]) -> list[str]:
    return [*dict.fromkeys(rule.name for rule in known), *SMOOTHERS, DEQUANTIZE]


def _terms(kind: type[Smoother], text: str) -> int:
    choices = kind.choices
    if not text.strip().isdecimal() or int(text) not in choices:
        raise ExportError(
            f"{kind.name} takes from {choices[0]} to {choices[-1]} terms, as in "
            f"{kind.name}:{choices[1]}, and not {text!r}."
        )
    return int(text)
