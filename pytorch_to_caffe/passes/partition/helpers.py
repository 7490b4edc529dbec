"""Finds the work whose helper layers cost the chip more than the host would need for it."""

from __future__ import annotations

from collections.abc import Iterator

from ...estimate import CALL, TRANSFER, elements, host_cost, total
from ...ir import Graph, Node
from .costs import MOVES_DATA, is_heavy, macs
from .probe import Attempt
from .wiring import Wiring

COSTLY = "its helper layers would take the chip longer than the host needs"


def costly_nodes(wiring: Wiring, net: Graph, attempt: Attempt) -> Iterator[Node]:
    """Find the nodes of a net that the host would do sooner, with their transfers and a call."""
    inside, handed = set(net.nodes), {*net.inputs, *net.outputs}
    for node, layers in attempt.layers.items():
        ms = sum(attempt.cost.on_chip.get(layer, 0) for layer in layers)
        if is_heavy(node):  # only its share beyond its own MACs could be saved
            ms *= 1 - node.macs / max(macs(layers), node.macs, 1)
        if ms < CALL.ms:
            continue
        nodes = wiring.ordered(
            {*_moves_before(wiring, node, inside), *[node] * (not is_heavy(node))}
        )
        crossing = {*wiring.inputs(nodes), *wiring.outputs(nodes)} - handed
        if ms > total([CALL, TRANSFER * elements(crossing), *map(host_cost, nodes)]).ms:
            yield from nodes


def _moves_before(wiring: Wiring, node: Node, inside: set[Node]) -> set[Node]:
    """Find the moves of data that lead to a node. A chip makes them only where they are needed."""
    found: set[Node] = set()
    waiting = [node]
    while waiting:
        for writer in map(wiring.writers.get, waiting.pop().inputs):
            if writer in inside and writer not in found and isinstance(writer.op, MOVES_DATA):
                found.add(writer)
                waiting.append(writer)
    return found
