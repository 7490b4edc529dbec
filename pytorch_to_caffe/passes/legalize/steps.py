"""The passes that make a graph legal."""

from __future__ import annotations

from collections.abc import Iterable

from ...ir import Graph, ops
from ...ir.primitives import duplicate
from .legalizer import Legalizer, lowered, lowering, rewrite
from .rule import Rule

_DATA_MOVEMENT = (ops.Transpose, ops.ZeroPad)


def lower_by(graph: Graph, rules: Iterable[Rule]) -> None:
    """Apply these rules to every node, except to the user's own layers."""
    known = (node for node in graph.nodes if not isinstance(node.op, ops.Opaque))
    rewrite(graph, known, lowered, rules)


def lower_computation(graph: Graph) -> None:
    """Apply the allowed substitutions and the rules, but leave transposes and padding whole."""
    rules = [*lowering().allowed, *lowering().rules]
    lower_by(graph, (rule for rule in rules if rule.op_type not in _DATA_MOVEMENT))


def lower_data_movement(graph: Graph) -> None:
    """Apply the rules to transposes and padding."""
    rewrite(graph, (node for node in graph.nodes if type(node.op) in _DATA_MOVEMENT), lowered)


def isolate_outputs(graph: Graph) -> None:
    """Give each output a layer of its own, by copying it where needed.

    Caffe returns only blobs that nothing reads, and some runtimes only one per layer.
    """
    read, writers, legalizer = set(graph.readers()), graph.writers(), Legalizer(graph)
    for position, blob in enumerate(graph.outputs):
        writer = writers.get(blob)
        has_own_layer = writer is not None and writer.inputs and len(writer.outputs) == 1
        if not has_own_layer or blob in read or graph.outputs.count(blob) > 1:
            legalizer.extend_output(position, duplicate)
            read.add(blob)
