"""The links between the model and a graph whose values were changed on purpose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..diagnostics import Message, Setting, VerificationError
from ..diagnostics.typed import require_known
from ..ir import Graph, Plan
from ..passes.substitute import SMOOTHERS, substitution_names
from ..targets import Target
from ..targets.substitutions import all_substitutions
from .outcome import MODEST_CHANGE, Link
from .reference import Reference
from .scales import relative_change
from .sides import GraphSide

MaxChange = float | Mapping[str, float] | None
"""The largest change allowed: one number for all, or one for each by its name."""

# These only fit weights and ranges to a chip. The user need not accept them, as a substitution.
# Tuning makes up for rounding, so its net is meant to differ more in float than in INT8.
_ROUTINE = {"tune_int8": 0.5, "drop_fake_quantization": MODEST_CHANGE}


class Chain:
    """Measures each change against the one before it, starting from the model."""

    def __init__(self, plan: Plan, result: Graph, tolerance: float, max_change: MaxChange) -> None:
        """``result`` is the graph that the last change gave."""
        self._tolerance = tolerance
        self.links = [
            Link(change.name, "change", 0.0, _limit(change.name, max_change, tolerance), True)
            for change in plan.changes
        ]
        graphs = [*(change.before for change in plan.changes), result]
        if plan.changes and graphs[0]:  # otherwise the first change starts from the model itself
            self.links.insert(0, Link("float graph", "error", 0.0, tolerance, True))
        self._sides = [GraphSide(graph, plan.preprocess) for graph in graphs if graph]

    def follow(self, reference: Reference) -> Reference:
        """Take one sample from the model through every link, and return the last."""
        for position, (side, link) in enumerate(zip(self._sides, self.links, strict=True)):
            after = Reference(side.run, reference.sample)
            got = {n: reference.shaped(n, values) for n, values in enumerate(after.outputs)}
            if link.measure == "change":
                found = [relative_change(got[n], reference.outputs[n]) for n in got]
            else:
                found = [v.error for v in reference.judge(got, self._tolerance).values()]
            worst = max(link.value, *found)
            self.links[position] = replace(link, value=worst, ok=worst <= link.limit)
            reference = after
        return reference


def check_max_change(max_change: MaxChange, plan: Plan, target: Target) -> None:
    if isinstance(max_change, Mapping):
        made = [part for change in plan.changes for part in _parts(change.name)]
        known = [*made, *_ROUTINE, *substitution_names(all_substitutions(target))]
        require_known(max_change, dict.fromkeys(known), "change")
    limits = max_change.values() if isinstance(max_change, Mapping) else [max_change or 0]
    if not all(isinstance(limit, int | float) and limit >= 0 for limit in limits):
        problem = f" must be a number from 0 up, or one for each change by name, not {max_change}."
        raise VerificationError(Message(Setting("max_change"), problem))


def with_defaults(max_change: MaxChange, names: Iterable[str]) -> MaxChange:
    """Allow changes with these names by default, if every one of them is a routine one."""
    routine = all(part in _ROUTINE for name in names for part in _parts(name))
    return {} if max_change is None and routine else max_change


def _limit(name: str, max_change: MaxChange, tolerance: float) -> float:
    if max_change is not None and not isinstance(max_change, Mapping):
        return max_change
    limits = {**_ROUTINE, **(max_change or {})}
    parts = _parts(name)
    if "tune_int8" in parts[1:]:  # a folder keeps its changes as one link, so their limits add up
        return limits["tune_int8"] + _limit(", ".join(parts[:-1]), max_change, tolerance)
    return min(limits.get(part, tolerance) for part in parts)


def _parts(name: str) -> list[str]:
    """Substitutions that were made together are one link, whose name lists them."""
    return name.split(", ")


def modest_limits(plan: Plan, gets_verdict: bool = False) -> dict[str, float]:
    """Allow each of a plan's changes to move the outputs a little, as the command does.

    If a verdict will compare INT8 with the model, a fitted substitution may do as much as tuning.
    """
    usual = _ROUTINE | (dict.fromkeys(SMOOTHERS, _ROUTINE["tune_int8"]) if gets_verdict else {})
    names = (part for change in plan.changes for part in _parts(change.name))
    return {name: usual.get(name, MODEST_CHANGE) for name in names}
