"""Reads the ``substitute`` option."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...diagnostics import ExportError
from ...frontend.dequantize import DEQUANTIZE
from ..legalize import Rule
from .smooth import DEFAULT_TERMS, SMOOTH_AS_RELUS, TERMS


class Allowed(NamedTuple):
    """The substitutions that the user asked for."""

    rules: list[Rule]
    dequantize: bool
    relu_terms: int
    """How many ReLUs stand for a smooth activation. 0 leaves those as they are."""

    @classmethod
    def parse(cls, names: Iterable[str], known: Sequence[Rule]) -> Allowed:
        """Look up names, among the ``known`` rules and the substitutions of this package."""
        plain, terms = set(), set()
        for name in names:
            stem, colon, argument = str(name).partition(":")
            if stem == SMOOTH_AS_RELUS:
                terms.add(_terms(argument) if colon else DEFAULT_TERMS)
            elif name in substitution_names(known):
                plain.add(name)
            else:
                choices = ", ".join(substitution_names(known))
                raise ExportError(f"Unknown substitution {name!r}. Choose from: {choices}.")
        if len(terms) > 1:
            raise ExportError(f"{SMOOTH_AS_RELUS} is given with different numbers. Give it once.")
        rules = [rule for rule in known if rule.name in plain]
        return cls(rules, DEQUANTIZE in plain, max(terms, default=0))


def substitution_names(known: Sequence[Rule]) -> list[str]:
    return [*dict.fromkeys(rule.name for rule in known), SMOOTH_AS_RELUS, DEQUANTIZE]


def _terms(text: str) -> int:
    if not text.strip().isdecimal() or int(text) not in TERMS:
        raise ExportError(
            f"{SMOOTH_AS_RELUS} takes from {TERMS[0]} to {TERMS[-1]} terms, as in "
            f"{SMOOTH_AS_RELUS}:{DEFAULT_TERMS}, and not {text!r}."
        )
    return int(text)
