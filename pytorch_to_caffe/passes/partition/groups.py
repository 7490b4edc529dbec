"""Gathers the chip's nodes into nets, and puts nets and host work in order.

Stages alternate: the chip has the even ones and the host the odd ones, from -1. A node of the chip
takes the earliest stage that it can, which gives the fewest stages.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ...ir import Blob, Node, ops
from .costs import BESIDE, is_heavy
from .probe import Prober
from .wiring import Wiring

_BEFORE_ALL = -1


@dataclass(eq=False)
class Group:
    """Nodes that can run in one net."""

    stage: int
    nodes: list[Node]
    inputs: set[Blob]
    side: int
    """Which side of the cuts it is on. A net that was refused as a whole is cut in two."""


def connected_groups(
    wiring: Wiring, probe: Prober, on_host: dict[Node, str], sides: Mapping[Node, int]
) -> list[Group]:
    """Join each node to the nodes before it. One whose inputs no net may take goes to the host."""
    stages: dict[Blob, int] = defaultdict(lambda: _BEFORE_ALL)
    group_of: dict[Node | None, Group] = {}
    for node in wiring.nodes:
        operands, side = wiring.operands(node), sides.get(node, 0)
        ready = max((stages[blob] for blob in operands), default=_BEFORE_ALL)
        if node not in on_host:
            stage = ready + ready % 2
            sources = {blob: group_of.get(wiring.writers.get(blob)) for blob in operands}
            joined = list(dict.fromkeys(g for g in sources.values() if g and g.stage == stage))
            inputs = {blob for blob, source in sources.items() if source not in joined}
            inputs.update(*(group.inputs for group in joined))
            if joined and (any(g.side != side for g in joined) or probe.input_problem(inputs)):
                stage, joined, inputs = stage + 2, [], set(operands)
            problem = None if joined else probe.input_problem(operands)
            if problem and not isinstance(node.op, ops.Opaque):
                on_host[node] = problem if is_heavy(node) or ready == _BEFORE_ALL else BESIDE
            else:
                group = max(
                    joined, key=lambda g: len(g.nodes), default=Group(stage, [], set(), side)
                )
                added = [node, *(n for other in joined if other is not group for n in other.nodes)]
                group.nodes += added
                group.inputs = inputs
                group_of.update(dict.fromkeys(added, group))
        if node in on_host:
            stage = ready + 1 - ready % 2
        stages.update(dict.fromkeys(node.outputs, stage))
    groups = list(dict.fromkeys(group_of.values()))
    for group in groups:
        group.nodes = wiring.ordered(group.nodes)
    return sorted(groups, key=lambda group: group.stage)


def packed(wiring: Wiring, probe: Prober, groups: list[Group]) -> list[Group]:
    """Put groups of one stage into one net, as far as the target's limits allow."""
    nets: list[Group] = []
    counts: dict[Group, int] = {}
    by_inputs: dict[tuple[int, frozenset[Blob]], Group] = {}
    for group in groups:
        key, count = (group.stage, frozenset(group.inputs)), len(wiring.outputs(group.nodes))
        for net in filter(None, [by_inputs.get(key), *nets[-1:]]):
            if (
                (net.stage, net.side) == (group.stage, group.side)
                and probe.takes_outputs(counts[net] + count)
                and not probe.input_problem(net.inputs | group.inputs)
            ):
                break
        else:
            nets.append(net := Group(group.stage, [], set(), group.side))
        net.nodes += group.nodes
        net.inputs |= group.inputs
        counts[net], by_inputs[key] = counts.get(net, 0) + count, net
    for net in nets:
        net.nodes = wiring.ordered(net.nodes)
    return nets


def host_groups(wiring: Wiring, nets: list[Group], on_host: Collection[Node]) -> list[Group]:
    """Give the host's nodes the latest stage that they can, so that its steps are few."""
    stages = {node: net.stage for net in nets for node in net.nodes}
    last = max(stages.values(), default=0) + 1
    found: defaultdict[int, list[Node]] = defaultdict(list)
    for node in reversed(wiring.nodes):
        if node in on_host:
            needed = min((stages[reader] for reader in wiring.followers(node)), default=last)
            stages[node] = needed - 1 + needed % 2
            found[stages[node]].append(node)
    return [Group(stage, nodes[::-1], set(), 0) for stage, nodes in found.items()]
