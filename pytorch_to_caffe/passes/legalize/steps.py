"""Legalizing a whole graph."""

from __future__ import annotations

from collections.abc import Sequence

from ...diagnostics import Blocker
from ...ir import Graph, Pass, Substitution, drop_dead_nodes, ops, run_passes
from ...ir.value import Value, as_value
from .legalizer import Legalizer, Lowering, Replacement

# Other rules make these too. They often cancel or fold, so they are lowered last.
_DATA_MOVEMENT = (ops.Transpose, ops.ZeroPad)


def legalize(
    graph: Graph, lowering: Lowering, layout_passes: Sequence[Pass] = ()
) -> tuple[list[Blocker], list[Substitution]]:
    """Rewrite a graph by a target's rules, in place.

    ``layout_passes`` run while each transpose and each padding is still one node.
    """
    legalizer = Legalizer(graph, lowering)

    def lower_computation(graph: Graph) -> None:
        replacements: dict[object, Replacement] = {ops.Constant: _constant_value}
        legalizer.postponed = _DATA_MOVEMENT
        legalizer.replace(
            {
                node: replacements.get(type(node.op), legalizer.lowered)
                for node in graph.nodes
                if not isinstance(node.op, ops.Opaque)
            }
        )

    def lower_data_movement(graph: Graph) -> None:
        legalizer.postponed = ()
        if waiting := [node for node in graph.nodes if type(node.op) in _DATA_MOVEMENT]:
            legalizer.replace(dict.fromkeys(waiting, legalizer.lowered))

    run_passes(graph, [lower_computation, drop_dead_nodes, *layout_passes, lower_data_movement])
    return legalizer.blockers, legalizer.substitutions


def _constant_value(op: ops.Constant) -> Value:
    """Let rules see a constant's numbers. It gets a node again only if a layer must read it."""
    return as_value(op.value.tensor)
