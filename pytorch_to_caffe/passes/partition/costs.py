"""Decides what is not worth the chip's while."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ...estimate import CALL, TRANSFER, Speed, elements, host_cost, total
from ...ir import Node, ops
from .probe import Prober
from .wiring import Wiring

SMALL_SHARE = 0.05
"""The share of the chip's MACs that speed may take from it, so a small model still runs there."""

SMALL = "it is too little work for a net of its own"
BESIDE = "it is light work next to the host's"

MOVES_DATA = (ops.Reshape, ops.Flatten, ops.Transpose, ops.Concat, ops.Slice, ops.Narrow)
_BEGIN_THE_END = (*MOVES_DATA, ops.HardSigmoid)  # a nearly shut gate has few steps on the chip


def macs(nodes: Iterable[Node]) -> int:
    return sum(node.macs for node in nodes)


def is_heavy(node: Node) -> bool:
    """Tell whether a node multiplies more often than it reads. An unknown layer counts too."""
    return isinstance(node.op, ops.Opaque) or node.macs > elements(node.inputs)


def is_small(wiring: Wiring, nodes: Sequence[Node], speed: Speed) -> bool:
    """Tell whether the host may do this work sooner than a net of its own would.

    The host rounds nothing, so it is judged by the low end of its range.
    """
    if any(isinstance(node.op, ops.Opaque) for node in nodes):
        return False
    transferred = elements([*wiring.inputs(nodes), *wiring.outputs(nodes)])
    as_net = (CALL + TRANSFER * transferred).low + sum(map(speed.layer_ms, nodes))
    return total(map(host_cost, nodes)).low < as_net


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
        if node not in before_heavy and (follows or isinstance(node.op, _BEGIN_THE_END)):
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
