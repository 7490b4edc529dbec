"""Tries the substitutions that a deployment does not use, and tells what each would give."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from ...ambient import float32_defaults
from ...diagnostics import ExportError, Message, Setting
from ...diagnostics.wording import counted
from ...estimate import frame_time
from ...ir import Graph, Plan
from ...passes.substitute import SMOOTHERS, Allowed
from ...quantize.accuracy.gate import why_no_verdict
from ...quantize.simulation import Simulation
from ...quantize.text import detailed
from ...targets import Target
from ...targets.substitutions import all_substitutions
from .splitting import Splitting

_FASTER = 0.9  # of the time, for a substitution that saves no net


def advice(
    plan: Plan,
    graph: Graph,
    splitting: Splitting,
    allowed: Allowed,
    planned: Callable[[Allowed], Plan],
    example: Sequence[Tensor],
) -> list[str]:
    """Describe each substitution that saves nets or time, the best first.

    ``graph`` is what was split. Its figures are those of the deployment that ``planned`` makes.
    """
    target, found = splitting.target, []
    with float32_defaults():
        for name, wider in _promising(graph, splitting, allowed, len(plan.nets)):
            try:
                other = planned(wider)
                if not (saving := _saving(plan, other, target)):
                    continue
                effects = saving, _agreement(other, target, example)
            except ExportError:  # the user would meet the same refusal, so it is no advice
                continue
            found.append((len(other.nets), name, Message(Setting("substitute", [name]), *effects)))
    return [message for *_, message in sorted(found)]


def _promising(
    graph: Graph, splitting: Splitting, allowed: Allowed, nets: int
) -> Iterator[tuple[str, Allowed]]:
    """Split the model with each substitution, but fit nothing yet."""
    speed, kinds = splitting.target.speed(), {type(node.op) for node in graph.nodes}
    if nets < 2 and not speed.basis:
        return
    known = all_substitutions(splitting.target)
    unused = [rule for rule in known if rule not in allowed.rules and rule.op_type in kinds]
    trials = []
    for name in dict.fromkeys(rule.name for rule in unused):
        rules = [*allowed.rules, *(rule for rule in unused if rule.name == name)]
        trials.append((name, allowed._replace(rules=rules), graph))
    for name, kind in () if allowed.smoother else SMOOTHERS.items():
        if kind().apply(smoothed := graph.clone(), speed)[0]:
            trials.append((name, allowed._replace(smoother=kind()), smoothed))
    ms = splitting.split(graph).ms if trials and speed.basis else 0
    for name, wider, changed in trials:
        split = replace(splitting, rules=wider.rules).split(changed)
        if 0 < len(split.nets) < nets or (len(split.nets) == nets and split.ms < _FASTER * ms):
            yield name, wider


def _saving(plan: Plan, other: Plan, target: Target) -> str | None:
    """Say what the other plan saves. None if it saves no net and too little time."""
    now, then = (frame_time(each, target).ms or 0 for each in (plan, other))
    if not (len(other.nets) < len(plan.nets) or then < _FASTER * now):
        return None
    time = f"about {then:.3g} ms a frame instead of {now:.3g}" if now and then else ""
    if len(other.nets) == len(plan.nets):
        return f" would take {time}."
    nets = f" would make {counted(len(other.nets), 'net')} of these {len(plan.nets)}"
    return f"{nets}, and take {time}." if time else f"{nets}."


def _agreement(plan: Plan, target: Target, example: Sequence[Tensor]) -> str:
    if why_no_verdict(plan, target.int8()):
        return " It changes the values."
    measures = Simulation(plan, target, example).agreement
    measure = next((each for each in measures if each.decides), measures[0])
    return f" It changes the values. In INT8, {measure.name} would be {detailed(measure)}."
