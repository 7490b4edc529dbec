"""Decides what is not worth the chip's while. Costs are counted in MACs of the host."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

from ...ir import Blob, Node, ops
from .probe import Prober
from .wiring import Wiring

START = 200_000
"""Starting a net and waiting for it: about 0.1 ms of an ARM core."""
PER_ELEMENT = 2
"""Converting one element between the host's numbers and the chip's."""
SMALL_SHARE = 0.05
"""The share of the chip's MACs that all small subgraphs together may hold."""

SMALL = "it is too little work for a net of its own"
BESIDE = "it is light work next to the host's"

_MOVES_DATA = (ops.Reshape, ops.Flatten, ops.Transpose, ops.Concat, ops.Slice, ops.Narrow)


def elements(blobs: Iterable[Blob]) -> int:
    return sum(math.prod(blob.shape) for blob in blobs)


def macs(nodes: Iterable[Node]) -> int:
    return sum(node.macs for node in nodes)


def is_heavy(node: Node) -> bool:
    """Tell whether a node multiplies more often than it reads. An unknown layer counts too."""
    return isinstance(node.op, ops.Opaque) or node.macs > elements(node.inputs)


def is_small(wiring: Wiring, nodes: Sequence[Node]) -> bool:
    """Tell whether the host would do this work sooner than it could transfer it."""
    if any(isinstance(node.op, ops.Opaque) for node in nodes):
        return False
    transferred = elements([*wiring.inputs(nodes), *wiring.outputs(nodes)])
    return macs(nodes) < START + PER_ELEMENT * transferred


def light_start(wiring: Wiring, nodes: Sequence[Node]) -> list[Node]:
    """Find light work on the results of earlier steps, if the net then takes no more."""
    inside, start = set(nodes), dict[Node, None]()
    for node in nodes:
        writers = [wiring.writers.get(blob) for blob in wiring.operands(node)]
        if not is_heavy(node) and all(w and (w in start or w not in inside) for w in writers):
            start[node] = None
    before, after = wiring.inputs(nodes), wiring.inputs([n for n in nodes if n not in start])
    fewer = 0 < len(after) <= len(before) and elements(after) <= elements(before)
    return list(start) if fewer else []


def rearranging_end(wiring: Wiring, nodes: Sequence[Node]) -> list[Node]:
    """Find the light work from where a net starts to rearrange its results."""
    before_heavy = leading_to_heavy(wiring, nodes)
    end: dict[Node | None, None] = {}
    for node in nodes:
        follows = any(wiring.writers.get(blob) in end for blob in node.inputs)
        if node not in before_heavy and (follows or isinstance(node.op, _MOVES_DATA)):
            end[node] = None
    return [node for node in nodes if node in end]


def light_end(
    wiring: Wiring, probe: Prober, nodes: Sequence[Node], on_host: Collection[Node]
) -> list[Node]:
    """Find the start of a tail that the host must finish anyway.

    Joined or decoded on the chip, boxes and scores would share one 8-bit range.
    """
    end = rearranging_end(wiring, nodes)
    if not any(reader in on_host for node in end for reader in wiring.followers(node)):
        return []
    left_out = set(end)
    before, after = wiring.outputs(nodes), wiring.outputs([n for n in nodes if n not in left_out])
    modest = probe.takes_outputs(len(after)) and elements(after) <= 2 * elements(before)
    return end if after and modest else []


def leading_to_heavy(wiring: Wiring, nodes: Sequence[Node]) -> set[Node]:
    """Find the heavy ones of these nodes, and those of them that these depend on."""
    found: set[Node] = set()
    for node in reversed(nodes):
        if is_heavy(node) or not found.isdisjoint(wiring.followers(node)):
            found.add(node)
    return found
