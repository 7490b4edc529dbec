"""Decides, for each node, between the chip and the host."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...diagnostics import THE_OUTPUT, ExportError
from ...ir import Graph, Node, Op, ops
from . import costs
from .groups import Group, connected_groups, host_groups, packed
from .probe import Attempt, Prober
from .ranges import MIXED, holding_mixed_values
from .wiring import Wiring

COPY = "the model returns an input, a constant, or one tensor twice"


class Part(NamedTuple):
    """One step's share of the graph. It holds the whole graph's own nodes and blobs."""

    graph: Graph
    attempt: Attempt | None = None
    """The fit that confirmed a net. None for the host."""


class Split(NamedTuple):
    graph: Graph
    parts: list[Part]
    """In the order that they run."""
    on_host: dict[Node, str]
    """The host's nodes, each with its reason."""

    @property
    def nets(self) -> list[Part]:
        return [part for part in self.parts if part.attempt]

    @property
    def host_macs(self) -> int:
        return costs.macs(self.on_host)

    def inner_nodes(self) -> set[Node]:
        """Find the nodes of each net that its heavy work depends on."""
        wiring = Wiring(self.graph)
        return {n for net in self.nets for n in costs.leading_to_heavy(wiring, net.graph.nodes)}


class Splitter:
    """Moves nodes to the host until the target takes every net.

    No node ever moves back, and only a net that changed is fitted again.
    """

    def __init__(self, graph: Graph, probe: Prober) -> None:
        self._wiring, self._probe = Wiring(graph), probe
        self._on_host: dict[Node, str] = {}
        self._sides: dict[Node, int] = {}
        self._new_sides = itertools.count(1)
        self._confirmed: dict[tuple[Node, ...], Part] = {}
        self._dropped_macs = 0

    def split(self, mixing: Collection[Op]) -> Split:
        graph = self._wiring.graph
        self._move((node, COPY) for node in self._wiring.nodes if node.origin is THE_OUTPUT)
        has_mixed = self._move((n, MIXED.reason) for n in holding_mixed_values(graph, mixing))
        if nodes := [node for node in self._wiring.nodes if node not in self._on_host]:
            attempt = self._probe.attempt(whole := self._wiring.part(nodes))
            if attempt.ok and whole.inputs and not has_mixed:
                self._confirmed[tuple(nodes)] = Part(whole, attempt)
                return Split(graph, self._parts([Group(0, nodes, set(), 0)]), self._on_host)
            self._move(attempt.refused.items())
        while True:
            groups = connected_groups(self._wiring, self._probe, self._on_host, self._sides)
            if self._trim(groups) or self._drop_small_subgraphs(groups):
                continue
            nets = packed(self._wiring, self._probe, groups)
            if all([self._confirm(net) for net in nets]):  # noqa: C419, each must have its turn
                return Split(graph, self._parts(nets), self._on_host)

    def _move(self, reasons: Iterable[tuple[Node, str]]) -> bool:
        """Give nodes to the host, and tell whether there were any. It cannot run a custom layer."""
        movable = {n: why for n, why in reasons if not isinstance(n.op, (ops.Opaque, ops.Constant))}
        self._on_host.update(movable)
        return bool(movable)

    def _trim(self, groups: list[Group]) -> bool:
        wiring, light = self._wiring, list[Node]()
        for nodes in (group.nodes for group in groups if any(map(costs.is_heavy, group.nodes))):
            light += costs.light_start(wiring, nodes)
            light += costs.light_end(wiring, self._probe, nodes, self._on_host)
        return self._move((node, costs.BESIDE) for node in light)

    def _drop_small_subgraphs(self, groups: list[Group]) -> bool:
        sizes = {group: costs.macs(group.nodes) for group in groups}
        allowed = costs.SMALL_SHARE * (sum(sizes.values()) + self._dropped_macs)
        dropped: list[Node] = []
        for group in sorted(groups, key=sizes.__getitem__):
            affordable = not sizes[group] or self._dropped_macs + sizes[group] <= allowed
            if affordable and costs.is_small(self._wiring, group.nodes):
                self._dropped_macs += sizes[group]
                dropped += group.nodes
        return self._move((node, costs.SMALL) for node in dropped)

    def _confirm(self, net: Group) -> bool:
        """Fit a net. If the target refuses it, change something for the next round."""
        if tuple(net.nodes) in self._confirmed:
            return True
        graph = self._wiring.part(net.nodes)
        attempt = self._probe.attempt(graph)
        if self._move(attempt.refused.items()):
            return False
        if not attempt.blockers and not attempt.unplaced:
            self._confirmed[tuple(net.nodes)] = Part(graph, attempt)
            return True
        reason = next(iter([*attempt.unplaced, *attempt.refused.values()]))
        end = costs.rearranging_end(self._wiring, net.nodes)
        if self._probe.takes_outputs(len(graph.outputs)) and self._move((n, reason) for n in end):
            return False
        if len(net.nodes) > 1:
            later = net.nodes[len(net.nodes) // 2 :]
            self._sides.update(dict.fromkeys(later, next(self._new_sides)))
        elif not self._move([(net.nodes[0], reason)]):
            raise ExportError.listing(attempt.blockers) if attempt.blockers else ExportError(reason)
        return False

    def _parts(self, nets: list[Group]) -> list[Part]:
        parts = {net: self._confirmed[tuple(net.nodes)] for net in nets}
        for group in host_groups(self._wiring, nets, self._on_host):
            parts[group] = Part(self._wiring.part(group.nodes))
        return [parts[group] for group in sorted(parts, key=lambda group: group.stage)]
