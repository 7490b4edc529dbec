"""Clamps of values that are far smaller than their limits.

A chip's usual forms shift by a limit, as in ``6 - relu(6 - x)``. That would round such values away.
"""

from __future__ import annotations

import math

from ...ir import Bounds, Graph, Op, ops
from ...ir import primitives as p
from ...ir.value import Value
from ...passes.legalize import has_layer, rewrite
from ...passes.partition.ranges import UNIT, estimated_sizes

_FAR_SMALLER = 1e-3


def clamp_without_shifting(graph: Graph) -> None:
    """Subtract only the excess, where the ops before a clamp keep its input small."""
    limits = {node: limit for node in graph.nodes if (limit := _nearest_limit(node.op))}
    if limits:
        inputs = [node.inputs[0] for node in limits]
        surely, likely = (estimated_sizes(graph, inputs, unknown) for unknown in (Bounds(), UNIT))
        small = [
            node
            for (node, limit), x in zip(limits.items(), inputs, strict=True)
            if not x.infinite and (surely[x] <= limit or likely[x] <= limit * _FAR_SMALLER)
        ]
        rewrite(graph, small, _without_excess)


def _nearest_limit(op: Op) -> float | None:
    """Give the smallest number that a clamp around zero would shift by."""
    if not isinstance(op, ops.Clamp) or ((op.low, op.high) == (0, 6) and has_layer(ops.ReLU6)):
        return None
    below = math.inf if not op.low else -op.low
    nearest = min(below, math.inf if op.high is None else op.high)
    return nearest if 0 < nearest < math.inf else None


def _without_excess(op: ops.Clamp, x: Value) -> Value:
    if op.low is not None and op.low > -math.inf:
        x = x + p.relu(op.low - x) if op.low else p.relu(x)
    return x if op.high is None or op.high == math.inf else x - p.relu(x - op.high)
