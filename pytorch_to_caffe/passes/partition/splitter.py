"""Decides, for each node, between the chip and the host."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from ...diagnostics import THE_OUTPUT, ExportError
from ...estimate import host_step_cost
from ...ir import Graph, Node, Op, ops
from . import costs
from .groups import Group, connected_groups, host_groups, packed
from .helpers import COSTLY, costly_nodes
from .probe import Attempt, Prober
from .ranges import MIXED, holding_mixed_values
from .state import CARRIED, carrying_nodes
from .wiring import Wiring

COPY = "the model returns an input, a constant, or one tensor twice"
_MOST_CANDIDATES = 4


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
    def chip_macs(self) -> int:
        return sum(net.graph.macs for net in self.nets)

    @property
    def ms(self) -> float:
        """The estimated time of all steps, with the nets' helper layers."""
        return sum(
            (p.attempt.cost if p.attempt else host_step_cost(p.graph)).ms for p in self.parts
        )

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

    def candidates(self, mixing: Collection[Op], state: Mapping[int, int]) -> Iterator[Split]:
        """Give the split with the most on the chip, then others with fewer helper layers."""
        yield (found := self._first(mixing, state))
        for _ in range(_MOST_CANDIDATES - 1 if self._probe.target.is_chip else 0):
            nets = ((net.graph, net.attempt) for net in found.parts if net.attempt)
            costly = (node for net in nets for node in costly_nodes(self._wiring, *net))
            if not self._move((node, COSTLY) for node in costly):
                return
            yield (found := self._settled())

    def _first(self, mixing: Collection[Op], state: Mapping[int, int]) -> Split:
        graph = self._wiring.graph
        self._move((node, COPY) for node in self._wiring.nodes if node.origin is THE_OUTPUT)
        needs_float = self._move((n, MIXED.reason) for n in holding_mixed_values(graph, mixing))
        if self._probe.target.is_chip:
            needs_float |= self._move((node, CARRIED) for node in carrying_nodes(graph, state))
        if nodes := [node for node in self._wiring.nodes if node not in self._on_host]:
            attempt = self._probe.attempt(whole := self._wiring.part(nodes))
            if attempt.ok and whole.inputs and not needs_float:
                self._confirmed[tuple(nodes)] = Part(whole, attempt)
                return self._split([Group(0, nodes, set(), 0)])
            self._move(attempt.refused.items())
        return self._settled()

    def _settled(self) -> Split:
        while True:
            groups = connected_groups(self._wiring, self._probe, self._on_host, self._sides)
            if self._trim(groups) or self._drop_small_subgraphs(groups):
                continue
            nets = packed(self._wiring, self._probe, groups)
            if all([self._confirm(net) for net in nets]):  # noqa: C419, each must have its turn
                return self._split(nets)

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
            if affordable and costs.is_small(self._wiring, group.nodes, self._probe.speed):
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

    def _split(self, nets: list[Group]) -> Split:
        parts = {net: self._confirmed[tuple(net.nodes)] for net in nets}
        for group in host_groups(self._wiring, nets, self._on_host):
            parts[group] = Part(self._wiring.part(group.nodes))
        ordered = [parts[group] for group in sorted(parts, key=lambda group: group.stage)]
        return Split(self._wiring.graph, ordered, dict(self._on_host))
