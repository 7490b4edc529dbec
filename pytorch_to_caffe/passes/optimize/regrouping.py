"""Decides where a pass may regroup arithmetic.

Regrouping changes a result by one rounding error of its largest term. That is harmless, except
where the model relies on an exact value: the zero of ``1 - mask``, or the epsilon in
``log(1 - p + 1e-8)``. So a blob is *delicate* if its values reach a node that magnifies rounding,
such as a logarithm or a comparison. No pass may change how a delicate blob is rounded.

A learnt shift ends that reach. Nobody can rely on an exact value across it.
"""

from __future__ import annotations

import numpy as np

from caffe_proto import Array

from ...ir import Blob, Graph, Op, Weight, ops

_LARGE_SHIFT = 2**8


def delicate_blobs(graph: Graph) -> set[Blob]:
    """Find the blobs whose exact values the model may rely on."""
    delicate: set[Blob] = set()
    for node in reversed(graph.nodes):
        if _adds_large_shift(node.op):
            delicate.update(node.outputs)
        passes_on = not delicate.isdisjoint(node.outputs) and not _adds_learnt_shift(node.op)
        if passes_on or node.op.magnifies_rounding:
            delicate.update(node.inputs)
    return delicate


def _adds_large_shift(op: Op) -> bool:
    """Tell whether an op adds so much that it rounds or cancels its input visibly."""
    match op:
        case ops.Affine():
            return abs(op.shift) > _LARGE_SHIFT
        case ops.Bias(shift=shift) | ops.Scale(shift=Weight() as shift, is_norm=False):
            return bool(np.abs(shift.array).max() > _LARGE_SHIFT)
    return False


def _adds_learnt_shift(op: Op) -> bool:
    match op:
        case ops.BatchNorm() | ops.Scale(is_norm=True):
            return True
        case ops.Scale():
            return looks_learnt(op.scale) and looks_learnt(op.shift)
        case ops.Weighted():
            return looks_learnt(op.bias)
    return False


def looks_learnt(weight: Weight | None) -> bool:
    """Tell learnt numbers from written ones, which are mostly all the same, or integers."""
    if weight is None:
        return False
    numbers = weight.array
    return bool(numbers.min() != numbers.max() and (numbers != numbers.round()).any())


def scales_exactly(factors: Array) -> bool:
    """Tell whether multiplying by these never rounds: each is a moderate power of two."""
    mantissas, exponents = np.frexp(factors)
    return bool((np.abs(mantissas) == 0.5).all() and (np.abs(exponents) < 60).all())
