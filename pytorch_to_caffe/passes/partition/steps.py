"""Splitting a whole graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...diagnostics import THE_OUTPUT
from ...ir import Graph, Op, ops
from .costs import SMALL, SMALL_SHARE, is_heavy
from .probe import Prober
from .products import PRODUCTS, with_convolutions
from .splitter import Split, Splitter


def split(graph: Graph, probe: Prober, mixing: Collection[Op], state: Mapping[int, int]) -> Split:
    """Split a graph in several ways, also with refused products as convolutions. Give the fastest.

    ``mixing`` are the ops whose results no INT8 tensor can hold. ``state`` is the Plan's. The
    given graph stays unchanged.
    """
    graph = _with_own_outputs(graph)
    found = list(Splitter(graph, probe).candidates(mixing, state))
    refused = (node for node, reason in found[0].on_host.items() if reason != SMALL)
    if products := {node for node in refused if isinstance(node.op, PRODUCTS) and is_heavy(node)}:
        rewritten = _with_own_outputs(with_convolutions(graph, products))
        found += Splitter(rewritten, probe).candidates(mixing, state)
    enough = (1 - SMALL_SHARE) * max(one.chip_macs for one in found)
    return min((one for one in found if one.chip_macs >= enough), key=lambda one: one.ms)


def _with_own_outputs(graph: Graph) -> Graph:
    """Copy the graph, and give each output a blob of its own, which can carry its name."""
    graph = graph.clone()
    taken = {*graph.inputs, *(n.output for n in graph.nodes if isinstance(n.op, ops.Constant))}
    for position, blob in enumerate(graph.outputs):
        if blob in taken:
            graph.outputs[position] = graph.add(ops.Reshape(blob.shape), blob, origin=THE_OUTPUT)
        taken.add(blob)
    return graph
