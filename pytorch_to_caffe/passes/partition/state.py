"""Finds the work that carries a state from one frame to the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...ir import Graph, Node
from .costs import is_heavy

CARRIED = "it carries a state from frame to frame, which would drift in 8 bits"


def carrying_nodes(graph: Graph, state: Mapping[int, int]) -> Iterator[Node]:
    """Find the light work that leads from a state straight to its next value.

    A small update of such a state is rounded away, or is always rounded the same way. A state that
    only passes through layers with weights is computed anew in each frame, and may be on the chip.
    """
    light = [node for node in graph.nodes if not is_heavy(node)]
    for position, number in state.items():
        reached, wanted = {graph.inputs[position]}, {graph.outputs[number]}
        for node in light:
            reached.update(() if reached.isdisjoint(node.inputs) else node.outputs)
        for node in reversed(light):
            if reached & wanted & set(node.outputs):
                wanted.update(node.inputs)
                yield node
