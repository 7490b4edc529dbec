"""Replaces smooth activations with simpler ones, which are fitted on calibration data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from torch import Tensor

from ...diagnostics import Origin
from ...estimate import Speed
from ...ir import Blob, Graph, Node, Op, Smoothing, Substitution, drop_dead_nodes
from .activations import Activation, smooth_activations
from .histogram import Histogram


class Add(Protocol):
    def __call__(self, op: Op, *inputs: Blob) -> Blob: ...


class Site(NamedTuple):
    """An activation, with the points to fit it on. Those have the shape (channels, points)."""

    activation: Activation
    x: Tensor
    y: Tensor
    weights: Tensor


class Stand(NamedTuple):
    """What stands in for one activation."""

    terms: int
    build: Callable[[Add], object]
    """Adds its nodes. The last of them gives the result."""


@dataclass(frozen=True)
class Smoother(ABC):
    """One way to replace them. The user names it in ``substitute``, perhaps as ``name:terms``."""

    terms: int | None = None

    name: ClassVar[str]
    choices: ClassVar[range]
    """The numbers of terms that it takes."""
    record: ClassVar[type[Smoothing]] = Smoothing
    makes_gates: ClassVar[bool] = False
    """Its activations are products, so it is for a chip that has those, and it replaces gates."""

    @abstractmethod
    def fit(self, sites: Sequence[Site], graph: Graph, speed: Speed) -> list[Stand]:
        """Find what stands in for each activation."""

    def find(self, graph: Graph, inner_only: bool) -> list[Activation]:
        found = smooth_activations(graph, inner_only, self.makes_gates)
        return [each for each in found if not (self.makes_gates and each.is_hard)]

    def apply(
        self,
        graph: Graph,
        speed: Speed,
        batches: Iterable[Sequence[Tensor]] = (),
        inner_only: bool = True,
        spared: Collection[Origin] = (),
    ) -> tuple[list[Substitution], int]:
        """Replace the activations in place. List them, and give the most terms that one has.

        With ``inner_only``, an activation that no weights follow stays exact, for a host to
        compute. So does one that a call in ``spared`` made.
        """
        every = self.find(graph, inner_only)
        parts = {node for each in every for node in each.nodes[:-1]}  # as in x * sigmoid(x)
        found = {each.nodes[-1]: each for each in every if each.nodes[-1] not in parts}
        found = {node: each for node, each in found.items() if node.origin not in spared}
        stands = self.fit(_sites(graph, found, batches), graph, speed) if found else []
        builds = {node: stand.build for node, stand in zip(found, stands, strict=True)}
        old_nodes, graph.nodes = graph.nodes, []
        for node in old_nodes:
            if node in builds:
                builds[node](_adding(graph, node.origin))
                graph.nodes[-1].outputs = node.outputs
                graph.nodes[-1].absorbed = [part.origin for part in found[node].nodes[:-1]]
            else:
                graph.nodes.append(node)
        drop_dead_nodes(graph)
        made = [Substitution(self.name, node.origin) for node in found]
        return made, max((stand.terms for stand in stands), default=0)


def _adding(graph: Graph, origin: Origin) -> Add:
    return lambda op, *inputs: graph.add(op, *inputs, origin=origin)


def _sites(
    graph: Graph, found: Mapping[Node, Activation], batches: Iterable[Sequence[Tensor]]
) -> list[Site]:
    histograms = {node: Histogram(a.source.shape[a.axis]) for node, a in found.items()}

    def watch(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        if activation := found.get(node):
            x = inputs[node.inputs.index(activation.source)]
            histograms[node].add(
                x.movedim(activation.axis, 0).reshape(x.shape[activation.axis], -1)
            )
        return node.op.outputs(*inputs)

    observed = Graph(graph.inputs, graph.nodes, [node.output for node in found])
    drop_dead_nodes(observed)
    observed.outputs = []
    for batch in batches:
        observed.run(*batch, hook=watch)
    points = ((found[node], *histogram.points()) for node, histogram in histograms.items())
    return [Site(activation, x, activation(x), weights) for activation, x, weights in points]
