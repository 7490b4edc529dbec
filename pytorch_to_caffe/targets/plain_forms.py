"""Rules for tools that convert Caffe files: they rewrite each layer in its most usual form.

Such a tool is tested on the CNNs of the model zoos. It often misreads a rare form with no error.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from ..ir import Graph, Node, Weight, ops
from ..ir import primitives as p
from ..ir.builder import apply
from ..ir.shapes import split_sizes
from ..ir.value import Value
from ..ir.weight import optional_tensor
from ..passes.legalize import Legalizer, Lowering, RuleSet
from ..passes.legalize.stock.norms import normalize_by_moments
from ..passes.legalize.stock.products import without_dilation

_USUAL_RANKS = (2, 4)  # vectors and maps, each with a batch

RULES = RuleSet()
RULES.exact(ops.Normalize)(normalize_by_moments)


def _as_map(x: Value, first: int, last: int) -> Value:
    """Reshape to four axes, of which the channels are the axes from ``first`` to ``last``."""
    outer, count, inner = split_sizes(x.shape, first, last)
    return p.reshape(x, (outer, count, inner, 1))


@RULES.exact(ops.Scale)
def scale_per_channel(op: ops.Scale, x: Value) -> Value | None:
    if op.is_per_channel and x.ndim in _USUAL_RANKS:
        return None
    flat = replace(op, axis=1).map_weights(lambda weight: Weight(weight.tensor.reshape(-1)))
    return p.reshape(apply(flat, _as_map(x, op.axis, op.axis + op.scale.ndim - 1)), x.shape)


@RULES.exact(ops.PReLU)
def one_slope(op: ops.PReLU, x: Value) -> Value | None:
    return p.leaky_relu(x, float(op.slopes.tensor)) if op.slopes.size == 1 else None


@RULES.exact(ops.PReLU, ops.BatchNorm)
def channels_of_a_map(op: ops.PReLU | ops.BatchNorm, x: Value) -> Value | None:
    return None if x.ndim in _USUAL_RANKS else p.reshape(apply(op, _as_map(x, 1, 1)), x.shape)


@RULES.exact(ops.Softmax)
def softmax_of_a_map(op: ops.Softmax, x: Value) -> Value | None:
    if 2 <= x.ndim <= 4 and op.axis > 0:
        return None
    return p.reshape(apply(ops.Softmax(1), _as_map(x, op.axis, op.axis)), x.shape)


@RULES.exact(ops.InnerProduct)
def product_with_rows(op: ops.InnerProduct, x: Value) -> Value | None:
    if op.axis == 1 and x.ndim in _USUAL_RANKS:
        return None
    rows = p.reshape(x, (math.prod(x.shape[: op.axis]), -1))
    return p.reshape(apply(replace(op, axis=1), rows), op.infer(x.shape))


def product_as_convolution(op: ops.InnerProduct, x: Value) -> Value:
    points, kernel = p.reshape(x, (x.shape[0], -1, 1, 1)), op.weight.tensor[:, :, None, None]
    return p.reshape(p.convolve(points, kernel, optional_tensor(op.bias)), op.infer(x.shape))


@RULES.exact(ops.Convolution, ops.Deconvolution)
def one_dilation(op: ops.Sliding, x: Value) -> Value | None:
    return without_dilation(op, x) if len(set(op.window.dilation)) > 1 else None


@RULES.exact(ops.Clamp)
def relu6(op: ops.Clamp, x: Value) -> Value | None:
    return apply(ops.ReLU6(), x) if (op.low, op.high) == (0, 6) else None


def hardsigmoid_by_relu6(op: ops.HardSigmoid, x: Value) -> Value:
    return apply(ops.ReLU6(), x + 3) / 6


def sum_of_two(op: ops.EltwiseSum, *terms: Value, subtracts: bool = True) -> Value | None:
    """Scale the terms first and add them in pairs. With ``subtracts``, 1 and -1 may stay."""
    if len(terms) == 2 and op.coefficients in [(), *[(1, -1)] * subtracts]:
        return None
    pairs = zip(terms, op.coefficients or (1,) * len(terms), strict=True)
    scaled = [x if factor == 1 else x * factor for x, factor in pairs]
    return functools.reduce(functools.partial(apply, ops.EltwiseSum()), scaled)


def is_gate(op: ops.ScaleBy, x: Value, factors: Value) -> bool:
    """Tell whether a map is scaled per sample and channel, as in squeeze and excitation."""
    return (op.axis, x.ndim, factors.ndim) == (0, 4, 2)


def product_of_equal_shapes(op: ops.ScaleBy, x: Value, factors: Value) -> Value:
    ones = (1,) * x.ndim
    aligned = p.reshape(factors, (*ones[: op.axis], *factors.shape, *ones)[: x.ndim])
    return apply(ops.EltwiseProduct(), x, p.expand(aligned, x.shape))


def scale_only_by_gates(op: ops.ScaleBy, x: Value, factors: Value) -> Value | None:
    return None if is_gate(op, x, factors) else product_of_equal_shapes(op, x, factors)


def restore_usual_forms(lowering: Lowering, graph: Graph) -> None:
    """Lower once more the nodes that the usual passes have moved across a Reshape."""
    if moved := [node for node in graph.nodes if _is_unusual(node)]:
        legalizer = Legalizer(graph, lowering)
        legalizer.replace(dict.fromkeys(moved, legalizer.lowered))


def _is_unusual(node: Node) -> bool:
    match node.op:
        case ops.Scale(is_per_channel=usual_axis):
            pass
        case ops.InnerProduct(axis=axis):
            usual_axis = axis == 1
        case _:
            return False
    return not usual_axis or len(node.inputs[0].shape) not in _USUAL_RANKS


def problems(node: Node, max_rank: int) -> Iterator[str]:
    """Say what no rule here can mend. Layers that only move data may have one axis more."""
    limit = max_rank + isinstance(node.op, (ops.Reshape, ops.Flatten, ops.Transpose))
    ranks = [len(blob.shape) for blob in (*node.inputs, *node.outputs)]
    if isinstance(node.op, ops.Sliding) and len(node.op.kernel) > 2:
        yield "its convolutions are 2-D only"
    elif max(ranks) > limit:
        yield f"its {node.op.type} takes at most {limit} axes, not {max(ranks)}"
    if min(ranks) == 0:
        yield "its blobs need at least one axis"
    if isinstance(node.op, ops.PoolingWithIndices):
        yield "its Pooling gives no indices"
