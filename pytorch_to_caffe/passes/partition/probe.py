"""Learns what a target takes, only by fitting graphs to it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple, Protocol

from ...diagnostics import THE_INPUT, THE_OUTPUT, Blocker, Code, Origin, Unsupported
from ...estimate import Speed, StepCost, net_cost
from ...ir import Blob, Graph, Node, Shape, Substitution

Fitter = Callable[[Graph], tuple[list[Blocker], list[Substitution]]]
"""Rewrites a graph in a target's layers, in place, and says what the target refuses."""


class Target(Protocol):
    """All that splitting needs to know of a target, beside the fitter."""

    name: str
    max_outputs: int | None

    @property
    def is_chip(self) -> bool: ...

    def cpu_nodes(self, graph: Graph) -> dict[Node, str] | None: ...

    def speed(self) -> Speed: ...


class Attempt(NamedTuple):
    """What became of one graph."""

    fitted: Graph
    substitutions: list[Substitution]
    refused: dict[Node, str]
    """The given graph's nodes that the target cannot load, or would leave to its CPU.

    Each has its first reason, since later ones often only follow from that.
    """
    unplaced: list[str]
    """Reasons that no node is to blame for, such as the number of outputs."""
    blockers: list[Blocker]
    layers: dict[Node, list[Node]]
    """For the given graph's nodes, the fitted nodes that each became."""
    cost: StepCost
    """Nothing, if the target cannot load it."""

    @property
    def ok(self) -> bool:
        return not self.refused and not self.unplaced


class Prober:
    def __init__(self, target: Target, fit: Fitter) -> None:
        self.target, self.speed = target, target.speed()
        self._fitter = fit
        self._input_problems: dict[tuple[Shape, int], str | None] = {}

    def attempt(self, graph: Graph) -> Attempt:
        """Fit a copy of the graph."""
        fitted = graph.clone()
        # One call may make several nodes. An origin for each tells which of them is to blame.
        sources: dict[Origin, Node] = {}
        for node, copy in zip(graph.nodes, fitted.nodes, strict=True):
            copy.origin = replace(node.origin)
            sources[copy.origin] = node
        blockers, made = self._fit(fitted)
        problems = [(blocker.origin, blocker.reason) for blocker in blockers]
        on_cpu = None if blockers else self.target.cpu_nodes(fitted)
        for node, reason in (on_cpu or {}).items():
            problems.append((node.origin, f"{self.target.name} leaves it to the CPU: {reason}"))

        def original(origin: Origin) -> Origin:
            return sources[origin].origin if origin in sources else origin

        layers: dict[Node, list[Node]] = {}
        for node in fitted.nodes:
            if node.origin in sources:
                layers.setdefault(sources[node.origin], []).append(node)
            node.origin, node.absorbed = original(node.origin), list(map(original, node.absorbed))
        fitted.batch_fixed_by = fitted.batch_fixed_by and original(fitted.batch_fixed_by)
        return Attempt(
            fitted,
            [one._replace(origin=original(one.origin)) for one in made],
            {sources[origin]: reason for origin, reason in problems[::-1] if origin in sources},
            [reason for origin, reason in problems if origin not in sources],
            [Blocker(original(b.origin), b.reason, b.remedies, b.code) for b in blockers],
            layers,
            StepCost() if blockers else net_cost(fitted, self.speed, on_cpu or ()),
        )

    def input_problem(self, blobs: Collection[Blob]) -> str | None:
        """Say why no net may take these inputs, by their shapes or by their number."""
        shapes = [blob.shape for blob in blobs]
        trials = [(shape, 1) for shape in shapes] + [(shape, len(shapes)) for shape in shapes[:1]]
        return next(filter(None, (self._input_problem(*trial) for trial in trials)), None)

    def takes_outputs(self, count: int) -> bool:
        return count <= (self.target.max_outputs or count)

    def _fit(self, graph: Graph) -> tuple[list[Blocker], list[Substitution]]:
        try:
            return self._fitter(graph)
        except Unsupported as error:  # it cannot even copy a blob, as an output may need
            return [error.at(THE_OUTPUT)], []

    def _input_problem(self, shape: Shape, count: int) -> str | None:
        if (shape, count) not in self._input_problems:
            blobs = [Blob(shape) for _ in range(count)]
            blockers = self._fit(Graph(blobs, [], blobs[:]))[0]
            limits = (b for b in blockers if b.origin is THE_INPUT and b.code is Code.TARGET_LIMIT)
            self._input_problems[shape, count] = next((b.reason for b in limits), None)
        return self._input_problems[shape, count]
