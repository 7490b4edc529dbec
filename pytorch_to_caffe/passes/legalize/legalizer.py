"""The builder that applies a target's rules to every op that it is given."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ...diagnostics import THE_OUTPUT, Blocker, Code, Unsupported, cause_of
from ...ir import Blob, Graph, Node, Op, Substitution, ops
from ...ir.builder import Builder, builder
from ...ir.value import Value, as_value
from .rule import Arithmetic, Precision, Rule

logger = logging.getLogger(__name__)

Replacement = Callable[..., Value | list[Value]]
"""Takes a node's op and its inputs, and computes its outputs in another way."""


@dataclass
class Lowering:
    """A target's rules, and what came of applying them to one graph.

    While it is ``active()``, passes and rules find it by ``lowering()``.
    """

    layer_types: Collection[str]
    arithmetic: Arithmetic
    rules: Sequence[Rule]
    """In the order that they are tried. An op that no rule takes stays as it is."""
    allowed: Sequence[Rule] = ()
    """The substitutions that the user allows, for the model's own nodes."""
    blockers: list[Blocker] = field(default_factory=list)
    substitutions: list[Substitution] = field(default_factory=list)

    @contextmanager
    def active(self) -> Iterator[Lowering]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current: ContextVar[Lowering] = ContextVar("lowering")
lowering = _current.get


class Legalizer(Builder):
    """Rewrites nodes of a graph. The ops that a rule makes go through the rules in their turn."""

    def __init__(self, graph: Graph, rules: Iterable[Rule] | None = None) -> None:
        """Apply the target's rules, unless others are given."""
        super().__init__(graph)
        self._rules: dict[type[Op], list[Rule]] = {}
        for rule in lowering().rules if rules is None else rules:
            self._rules.setdefault(rule.op_type, []).append(rule)

    def build(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        arithmetic, withheld = lowering().arithmetic, False
        for rule in self._rules.get(type(op), ()):
            if not arithmetic.holds(rule.precision):
                withheld = True
            elif (result := rule.lower(op, *inputs)) is not None:
                if rule.precision is Precision.CHANGES_VALUES:
                    lowering().substitutions.append(Substitution(rule.name, self.origin))
                return result if isinstance(result, list) else [result]
        if withheld and not has_layer(type(op)):
            raise Unsupported(
                f"its Caffe form needs float32, and this target computes in {arithmetic.value}",
                code=Code.ARITHMETIC,
            )
        return self.add(op, inputs)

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
            lowering().blockers.append(cause_of(error).at(node.origin))
            made = self.refuse(kept, inputs, shapes)
        for old, value in zip(node.outputs, made, strict=True):
            if value.blob is not None and value.blob.symbol is None:
                value.blob.symbol = old.symbol
        if nodes[kept:]:
            nodes[-1].absorbed += node.absorbed
        return made

    def extend_output(self, position: int, layers: Callable[[Value], Value]) -> None:
        """Add layers after one output of the graph. Their result takes its place."""
        old = self.graph.outputs[position]
        with self.active():
            self.start(THE_OUTPUT)
            new = self.blob(layers(Value(old.shape, blob=old)))
        self.graph.outputs[position], new.symbol = new, old.symbol


def rewrite(
    graph: Graph,
    nodes: Iterable[Node],
    replacement: Replacement,
    rules: Iterable[Rule] | None = None,
) -> None:
    """Put what a function builds in place of each of these nodes."""
    if replacements := dict.fromkeys(nodes, replacement):
        Legalizer(graph, rules).replace(replacements)


def lowered(op: Op, *inputs: Value) -> Value | list[Value]:
    """Replace an op by what the rules make of it."""
    if isinstance(op, ops.Constant):  # it gets a node again only if a layer must read it
        return as_value(op.value.tensor)
    return builder().apply(op, inputs)


def has_layer(op_type: type[Op]) -> bool:
    """Tell whether the target has the layer that this op type is written as."""
    return op_type.layer in lowering().layer_types


def keep(op: Op, *inputs: Value) -> Value:
    """Add a node that no rule will replace. A rule uses this for the op type that it handles."""
    return builder().add(op, inputs)[0]
