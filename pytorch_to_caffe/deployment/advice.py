"""Finds the substitutions that would save handovers, by splitting the model with each."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..diagnostics import Message, Setting
from ..ir import Graph
from ..legalize import Rule
from ..partition import Probe, split
from ..substitute import SMOOTH_AS_RELUS, smooth_as_relus
from ..targets import Target
from ..targets.substitutions import all_substitutions


def advice(
    graph: Graph,
    nets: int,
    target: Target,
    used: Sequence[Rule],
    probe_with: Callable[[Sequence[Rule]], Probe],
) -> list[str]:
    """Name each substitution that would give fewer than this many nets."""
    if nets < 2:
        return []
    kinds = {type(node.op) for node in graph.nodes}
    unused = [rule for rule in all_substitutions(target) if rule not in used and rule.kind in kinds]
    trials = {
        name: (graph, [*used, *(rule for rule in unused if rule.name == name)])
        for name in dict.fromkeys(rule.name for rule in unused)
    }
    if smooth_as_relus(smoothed := graph.clone(), 2, (), inner_only=True):
        trials[SMOOTH_AS_RELUS] = smoothed, list(used)
    counts = {name: len(split(g, probe_with(rules)).nets) for name, (g, rules) in trials.items()}
    better = sorted((count, name) for name, count in counts.items() if 0 < count < nets)
    return [_line(name, nets, count) for count, name in better]


def _line(name: str, nets: int, fewer: int) -> str:
    saving = f" would make {fewer} net{'s' * (fewer > 1)} of these {nets}. It changes the values."
    return Message(Setting("substitute", [name]), saving)
