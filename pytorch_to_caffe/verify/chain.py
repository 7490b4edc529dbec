"""The links between the model and a graph whose values were changed on purpose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..diagnostics import Message, Setting, VerificationError
from .outcome import MODEST_CHANGE, Link
from .reference import Function, Reference
from .scales import relative_change

MaxChange = float | Mapping[str, float] | None
"""The largest change allowed: one number for all, or one for each by its name."""

# These only fit weights and ranges to a chip. The user need not accept them, as a substitution.
_ROUTINE = frozenset({"tune_int8", "drop_fake_quantization"})


class Step(NamedTuple):
    name: str
    result: Function
    """What the model has become after this step."""
    changes_values: bool = True


class Chain:
    """Measures each step against the one before it, starting from the model."""

    def __init__(self, steps: Sequence[Step], tolerance: float, max_change: MaxChange) -> None:
        self._steps, self._tolerance = steps, tolerance
        self.links = [
            Link(step.name, "change", 0.0, _limit(step.name, max_change, tolerance), True)
            if step.changes_values
            else Link(step.name, "error", 0.0, tolerance, True)
            for step in steps
        ]

    def follow(self, reference: Reference) -> Reference:
        """Take one sample from the model through every step, and return the last."""
        for position, (step, link) in enumerate(zip(self._steps, self.links, strict=True)):
            after = Reference(step.result, reference.sample)
            got = {n: reference.shaped(n, values) for n, values in enumerate(after.outputs)}
            if step.changes_values:
                found = [relative_change(got[n], reference.outputs[n]) for n in got]
            else:
                found = [v.error for v in reference.judge(got, self._tolerance).values()]
            worst = max(link.value, *found)
            self.links[position] = replace(link, value=worst, ok=worst <= link.limit)
            reference = after
        return reference


def check_max_change(max_change: MaxChange) -> None:
    limits = max_change.values() if isinstance(max_change, Mapping) else [max_change or 0]
    if not all(isinstance(limit, int | float) and limit >= 0 for limit in limits):
        problem = f" must be a number from 0 up, or one for each change by name, not {max_change}."
        raise VerificationError(Message(Setting("max_change"), problem))


def with_defaults(max_change: MaxChange, names: Iterable[str]) -> MaxChange:
    """Allow changes with these names by default, if every one of them is a routine one."""
    routine = all(_ROUTINE.issuperset(_parts(name)) for name in names)
    return MODEST_CHANGE if max_change is None and routine else max_change


def _limit(name: str, max_change: MaxChange, tolerance: float) -> float:
    if max_change is not None and not isinstance(max_change, Mapping):
        return max_change
    limits = {**dict.fromkeys(_ROUTINE, MODEST_CHANGE), **(max_change or {})}
    return min(limits.get(part, tolerance) for part in _parts(name))


def _parts(name: str) -> list[str]:
    """Substitutions that were made together are one link, whose name lists them."""
    return name.split(", ")
