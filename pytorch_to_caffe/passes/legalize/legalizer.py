"""The builder that applies a target's rules to every op that it is given."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from ...diagnostics import THE_OUTPUT, Blocker, Code, Unsupported, cause_of
from ...ir import Blob, Graph, Node, Op, Substitution
from ...ir.builder import Builder, builder
from ...ir.value import Value
from .rule import Arithmetic, Precision, Rule

logger = logging.getLogger(__name__)

Replacement = Callable[..., Value | list[Value]]
"""Takes a node's op and its inputs, and computes its outputs in another way."""


class Lowering(NamedTuple):
    """All that legalizing needs to know of a target."""

    layer_types: Collection[str]
    arithmetic: Arithmetic
    rules: Sequence[Rule]
    """In the order that they are tried. An op that no rule takes stays as it is."""


class Legalizer(Builder):
    """Rewrites nodes of a graph. The ops that a rule makes go through the rules in their turn."""

    def __init__(self, graph: Graph, lowering: Lowering) -> None:
        super().__init__(graph)
        self.lowering = lowering
        self.blockers: list[Blocker] = []
        self.substitutions: list[Substitution] = []
        self.postponed: Collection[type[Op]] = ()
        """Kinds that stay as they are for now."""
        self._rules: dict[type[Op], list[Rule]] = {}
        for rule in lowering.rules:
            self._rules.setdefault(rule.kind, []).append(rule)

    def build(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        arithmetic, withheld = self.lowering.arithmetic, False
        for rule in () if type(op) in self.postponed else self._rules.get(type(op), ()):
            if not arithmetic.holds(rule.precision):
                withheld = True
            elif (result := rule.lower(op, *inputs)) is not None:
                if rule.precision is Precision.CHANGES_VALUES:
                    self.substitutions.append(Substitution(rule.name, self.origin))
                return result if isinstance(result, list) else [result]
        if withheld and op.layer not in self.lowering.layer_types:
            raise Unsupported(
                f"its Caffe form needs float32, and this target computes in {arithmetic.value}",
                code=Code.ARITHMETIC,
            )
        return self.add(op, inputs)

    def lowered(self, op: Op, *inputs: Value) -> list[Value]:
        """Replace an op by what the rules make of it."""
        return self.apply(op, inputs)

    def replace(self, replacements: Mapping[Node, Replacement]) -> None:
        """Put new nodes in place of these. One that fails becomes a ``Refused`` and a blocker."""
        graph = self.graph
        values: dict[Blob, Value] = {}

        def value_of(blob: Blob) -> Value:
            return values[blob] if blob in values else Value(blob.shape, blob=blob)

        self.forget()
        old_nodes, graph.nodes = graph.nodes, []
        with self.active():
            for node in old_nodes:
                self.start(node.origin)
                if node in replacements:
                    made = self._replace(node, replacements[node], list(map(value_of, node.inputs)))
                    values.update(zip(node.outputs, made, strict=True))
                else:
                    node.inputs = [self.blob(values[b]) if b in values else b for b in node.inputs]
                    graph.nodes.append(node)
                    self.forget()
            self.start(THE_OUTPUT)
            graph.outputs = [self.blob(value_of(blob)) for blob in graph.outputs]

    def _replace(self, node: Node, replacement: Replacement, inputs: list[Value]) -> list[Value]:
        nodes, shapes = self.graph.nodes, [blob.shape for blob in node.outputs]
        kept = len(nodes)
        try:
            result = replacement(node.op, *inputs)
            made = result if isinstance(result, list) else [result]
            if [value.shape for value in made] != shapes:
                raise ValueError(f"a rule for {node.op} changed its shapes {shapes}")
        except Exception as error:
            logger.debug("%s was refused", node.origin, exc_info=True)
            self.blockers.append(cause_of(error).at(node.origin))
            made = self.refuse(kept, inputs, shapes)
        for old, value in zip(node.outputs, made, strict=True):
            if value.blob is not None and value.blob.symbol is None:
                value.blob.symbol = old.symbol
        if nodes[kept:]:
            nodes[-1].absorbed += node.absorbed
        return made


def has_layer(kind: type[Op]) -> bool:
    """Tell a rule whether the target has the layer that this kind is written as."""
    legalizer = builder()
    assert isinstance(legalizer, Legalizer), "only a lowering rule may ask about the target"
    return kind.layer in legalizer.lowering.layer_types


def keep(op: Op, *inputs: Value) -> Value:
    """Add a node that no rule will replace. A rule uses this for the kind that it handles."""
    return builder().add(op, inputs)[0]
