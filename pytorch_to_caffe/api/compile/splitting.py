"""Splits a model for one target: with its preprocessing, and on trial."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...data.meaning import Meanings
from ...data.samples import Samples
from ...diagnostics import Origin
from ...ir import Graph, Op
from ...passes.legalize import Rule
from ...passes.partition import Prober, Split, split
from ...passes.substitute import Smoother
from ...targets import Target, fitting
from .feed import Feed, host_feed, net_feed, vendor_feed


@dataclass(frozen=True)
class Splitting:
    target: Target
    optimize: bool
    rules: Sequence[Rule]
    """The lowering rules that may change values."""
    mixing: Sequence[Op] = ()
    """The ops that put values of very different ranges into one tensor."""
    state: Mapping[int, int] = field(default_factory=dict)

    def split(self, graph: Graph) -> Split:
        target, optimize, rules = self.target, self.optimize, self.rules
        probe = Prober(target, lambda g: fitting.fit_to_target(g, target, optimize, rules))
        return split(graph, probe, self.mixing, self.state)

    def with_preprocessing(
        self, graph: Graph, meanings: Meanings, samples: Samples | None
    ) -> tuple[Feed, Split]:
        """Split the model and its preprocessing. The vendor has a part if only nets see pixels."""
        if feed := vendor_feed(graph, meanings, samples, self.target.bundler()):
            found = self.split(feed.graph)
            readers = [part for part in found.parts if found.graph.inputs[0] in part.graph.inputs]
            if readers and all(part.attempt and len(part.graph.inputs) == 1 for part in readers):
                return feed, found
        plain = (host_feed if self.target.is_chip else net_feed)(graph, meanings)
        return plain, self.split(plain.graph)

    def beside_host(self, graph: Graph, smoother: Smoother) -> set[Origin]:
        """Find the smooth activations whose replacement would save no transfer."""
        made, _ = smoother.apply(trial := graph.clone(), self.target.speed())
        inside = self.split(trial).inner_nodes() if made else ()
        return {one.origin for one in made} - {node.origin for node in inside}
