"""Finds the nodes that put values of very different ranges into one tensor.

An INT8 tensor has one step for all its values. Beside boxes in pixels, every score rounds to zero.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import torch
from torch import Tensor

from ...diagnostics import Cause, Code, StopAt
from ...ir import Blob, Bounds, Graph, Node, Op, ops
from ...ir.bounds import ZERO

MIXED = Cause(
    Code.ARITHMETIC,
    "it puts values of very different ranges into one tensor, where INT8 loses the small ones",
    [StopAt(), "return the parts as separate outputs"],
)

_AT_THE_END = 16  # the small part of an output would keep 4 bits at most
_INSIDE = 128  # it would be lost altogether, so that no later weights could make up for that
_AMONG_GAINS = 64  # a detector's anchors differ by less
_MATTERS = 0.1  # the share of an output that a lost part must be worth
UNIT = Bounds(-1.0, 1.0)
_NORMS = (ops.BatchNorm, ops.Normalize, ops.RMSNormalize)

Sizes = Mapping[Blob, float]
"""The largest absolute value of each blob."""


def mixing_nodes(graph: Graph, batches: Iterable[Sequence[Tensor]] | None = None) -> list[Node]:
    """Find them by the ranges on these inputs, or else by what the ops alone tell."""
    joins = [node for node in graph.nodes if isinstance(node.op, ops.Concat)]
    last = _nodes_at_the_end(graph)
    scales = [node for node in last if isinstance(node.op, ops.Scale)]
    parts = [blob for node in (*joins, *scales) for blob in node.inputs]
    surely = estimated_sizes(graph, parts, unknown=Bounds())
    found = {node for node in scales if surely[node.inputs[0]] < math.inf and _gains_differ(node)}
    if joins and batches is not None and not any(isinstance(n.op, ops.Opaque) for n in graph.nodes):
        inputs = list(batches)
        sizes = _measured(graph, parts, inputs)
        for join in joins:
            small = _small_parts(join, sizes, sizes, join in last)
            if small and (join in last or _matters(graph, join, small, inputs[0])):
                found.add(join)
    elif any(surely[blob] < math.inf for join in joins for blob in join.inputs):
        likely = estimated_sizes(graph, parts, unknown=UNIT)
        found.update(join for join in joins if _small_parts(join, surely, likely, join in last))
    return [node for node in graph.nodes if node in found]


def holding_mixed_values(graph: Graph, mixing: Collection[Op]) -> list[Node]:
    """List the nodes of these ops, and all that read their values up to the next weights."""
    mixed: set[Blob] = set()
    found = []
    for node in graph.nodes:
        if node.op in mixing or not mixed.isdisjoint(node.inputs):
            found.append(node)
            if not _sets_new_range(node):
                mixed.update(node.outputs)
    return found


def _sets_new_range(node: Node) -> bool:
    return isinstance(node.op, (*_NORMS, ops.Opaque)) or node.macs > 0


def _nodes_at_the_end(graph: Graph) -> set[Node]:
    """Find the nodes whose values reach an output with no weights or norm in between."""
    return set(graph.needed_for(graph.outputs, _new_ranges(graph))[0])


def _new_ranges(graph: Graph) -> set[Blob]:
    return {*graph.inputs, *(b for n in filter(_sets_new_range, graph.nodes) for b in n.outputs)}


def estimated_sizes(graph: Graph, blobs: Sequence[Blob], unknown: Bounds) -> Sizes:
    """Bound some blobs, if inputs and the results of weights and norms lie in ``unknown``."""
    found = dict.fromkeys(_new_ranges(graph), unknown)
    for node in graph.needed_for(blobs, set(found))[0]:
        # A divisor is seldom as small as its epsilon allows.
        is_reciprocal = isinstance(node.op, ops.Power) and node.op.exponent < 0
        for blob, bounds in node.bounds(found).items():
            is_telling = bounds.is_finite and not is_reciprocal
            found[blob] = bounds if is_telling else bounds.clamped(unknown)
    return {blob: found[blob].largest for blob in blobs}


def _measured(graph: Graph, blobs: Sequence[Blob], batches: Sequence[Sequence[Tensor]]) -> Sizes:
    found = dict.fromkeys(blobs, ZERO)

    def measure(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        for blob, x in zip(node.inputs, inputs, strict=True):
            if blob in found:
                found[blob] = found[blob].including(Bounds.of(x.nan_to_num(0, 0, 0)))
        return node.op.outputs(*inputs)

    for inputs in batches:
        graph.run(*inputs, hook=measure)
    return {blob: bounds.largest for blob, bounds in found.items()}


def _small_parts(join: Node, at_most: Sizes, likely: Sizes, is_last: bool) -> list[Blob]:
    limit = max(likely[blob] for blob in join.inputs) / (_AT_THE_END if is_last else _INSIDE)
    return [blob for blob in join.inputs if 0 < at_most[blob] <= limit]


def _gains_differ(node: Node) -> bool:
    assert isinstance(node.op, ops.Scale)
    gains = node.op.scale.tensor.abs()
    return bool(((gains > 0) & (gains * _AMONG_GAINS <= gains.max())).any())


def _matters(graph: Graph, join: Node, small: list[Blob], inputs: Sequence[Tensor]) -> bool:
    """Tell whether an output changes much without the small parts. A dead branch's does not."""

    def without(node: Node, given: list[Tensor]) -> list[Tensor]:
        if node is join:
            pairs = zip(node.inputs, given, strict=True)
            given = [torch.zeros_like(x) if blob in small else x for blob, x in pairs]
        return node.op.outputs(*given)

    pairs = zip(graph.run(*inputs, hook=without), graph.run(*inputs), strict=True)
    return any((got - exact).norm() > _MATTERS * exact.norm() for got, exact in pairs)
