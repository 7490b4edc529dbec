"""Splits a model for one target: with its preprocessing, and on trial with substitutions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...data.meaning import Meanings
from ...data.samples import Samples
from ...diagnostics import Message, Origin, Setting
from ...ir import Graph, Op
from ...passes.legalize import Rule
from ...passes.partition import Prober, Split, split
from ...passes.substitute import SMOOTH_AS_RELUS, smooth_as_relus
from ...passes.substitute.smooth import DEFAULT_TERMS
from ...targets import Target, fitting
from ...targets.substitutions import all_substitutions
from .feed import Feed, host_feed, net_feed, vendor_feed


@dataclass(frozen=True)
class Splitting:
    target: Target
    optimize: bool
    rules: Sequence[Rule]
    """The lowering rules that may change values."""
    mixing: Sequence[Op] = ()
    """The ops that put values of very different ranges into one tensor."""

    def split(self, graph: Graph) -> Split:
        target, optimize, rules = self.target, self.optimize, self.rules
        probe = Prober(target, lambda g: fitting.fit_to_target(g, target, optimize, rules))
        return split(graph, probe, self.mixing)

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

    def beside_host(self, graph: Graph, terms: int) -> set[Origin]:
        """Find the smooth activations that would save no transfer as ReLUs."""
        made = smooth_as_relus(trial := graph.clone(), terms, (), inner_only=True)
        inside = self.split(trial).inner_nodes() if made else ()
        return {one.origin for one in made} - {node.origin for node in inside}

    def advice(self, graph: Graph, nets: int) -> list[str]:
        """Name each substitution that would give fewer than this many nets."""
        if nets < 2:
            return []
        kinds = {type(node.op) for node in graph.nodes}
        unused = [
            r for r in all_substitutions(self.target) if r not in self.rules and r.op_type in kinds
        ]
        counts = {}
        for name in dict.fromkeys(rule.name for rule in unused):
            rules = [*self.rules, *(rule for rule in unused if rule.name == name)]
            counts[name] = len(replace(self, rules=rules).split(graph).nets)
        if smooth_as_relus(smoothed := graph.clone(), DEFAULT_TERMS, (), inner_only=True):
            counts[SMOOTH_AS_RELUS] = len(self.split(smoothed).nets)
        better = sorted((count, name) for name, count in counts.items() if 0 < count < nets)
        return [_advice(name, nets, count) for count, name in better]


def _advice(name: str, nets: int, fewer: int) -> str:
    saving = f" would make {fewer} net{'s' * (fewer > 1)} of these {nets}. It changes the values."
    return Message(Setting("substitute", [name]), saving)
