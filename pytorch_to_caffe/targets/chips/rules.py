"""Lowering rules for every chip. They take feature maps and give feature maps."""

from __future__ import annotations

import itertools

import torch
import torch.nn.functional as F

from ...diagnostics.limits import check_helper
from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply, optional_weight, weight_of
from ...ir.primitives.reductions import halving
from ...ir.shapes import common_shape
from ...ir.value import Value
from ...passes.legalize import RuleSet, keep
from ...passes.legalize.stock.padding import shift_by_convolution
from .filters import MAX_KERNEL, MAX_STRIDE, filtered, narrowed, repeated, resampled
from .shuffles import pick_channels

MODERATE = 256  # a larger constant would round away the values that it is added to

RULES = RuleSet()


@RULES.exact(ops.Crop)
def crop(op: ops.Crop, x: Value) -> Value | None:
    """Cut both axes with one kernel, if that is small enough."""
    fits = all(-sum(margin) < MAX_KERNEL for margin in op.margins)
    return shift_by_convolution(x, op.margins) if fits and not x.infinite else None


@RULES.exact(ops.Narrow)
def narrow(op: ops.Narrow, x: Value) -> Value | None:
    if op.axis == 1:
        return pick_channels(x, torch.arange(op.start, op.start + op.length))
    return None if x.infinite else narrowed(x, op.axis, op.start, op.length)


def cut_apart(op: ops.Slice, x: Value) -> list[Value] | None:
    """Take each part of a Slice by convolutions."""
    ranges = zip(itertools.accumulate([0, *op.sizes]), op.sizes, strict=False)
    parts = [narrow(ops.Narrow(op.axis, start, size), x) for start, size in ranges]
    found = [part for part in parts if part is not None]
    return found if len(found) == len(parts) else None


@RULES.exact(ops.Gather)
def gather(op: ops.Gather, x: Value) -> Value | None:
    picks, steps = op.indices, op.indices.diff()
    if op.axis == 1 or x.infinite:
        return pick_channels(x, picks)
    if len(picks) > 1 and steps.min() == steps.max() > 0:
        return filtered(x, op.axis, torch.ones(1), int(picks[0]), int(steps[0]), len(picks))
    check_helper(len(picks), x.shape[op.axis])
    return p.along(x, op.axis, F.one_hot(picks, x.shape[op.axis]).float())


@RULES.exact(ops.MatMulOnAxis)
def matmul_on_axis(op: ops.MatMulOnAxis, x: Value) -> Value:
    """Use filters. Failing that, the node stays and is refused."""
    matrix = op.matrix.tensor
    # A host enlarges better than hundreds of layers do. To shrink, it would need a large transfer.
    blends_more = len(matrix) > matrix.shape[1] and matrix.count_nonzero() > len(matrix)
    filters = None if x.infinite else resampled(x, op.axis, matrix, 128 if blends_more else 512)
    return keep(op, x) if filters is None else filters


@RULES.exact(ops.Tile)
def tile(op: ops.Tile, x: Value) -> Value | None:
    if op.axis == 1:
        return pick_channels(x, torch.arange(x.shape[1]).repeat(op.count))
    return repeated(x, op.axis, op.count) if x.shape[op.axis] == 1 and not x.infinite else None


@RULES.exact(ops.Pad)
def pad(op: ops.Pad, x: Value) -> Value | None:
    """Pad with zeros, between taking the value away and adding it back."""
    if op.value and abs(op.value) <= MODERATE:
        return apply(ops.Pad(op.margins), x - op.value) + op.value
    (before, after), spatial = op.margins[1], ((0, 0), (0, 0), *op.margins[2:])
    if op.value or not (before or after):
        return None
    picked = pick_channels(x, torch.arange(-before, x.shape[1] + after))
    return None if picked is None else p.pad(picked, spatial)


@RULES.exact(ops.ZeroPad)
def wide_padding(op: ops.ZeroPad, x: Value) -> Value | None:
    """Pad in several steps, because the padding must be smaller than the kernel."""
    if all(sum(margin) < MAX_KERNEL for margin in op.margins):
        return None
    step = tuple((min(a, MAX_STRIDE - 1), min(b, MAX_STRIDE - 1)) for a, b in op.margins)
    rest = tuple((a - c, b - d) for (a, b), (c, d) in zip(op.margins, step, strict=True))
    return apply(ops.ZeroPad(rest), apply(ops.ZeroPad(step), x))


@RULES.exact(ops.Add, ops.Multiply)
def broadcast(op: ops.Add | ops.Multiply, a: Value, b: Value) -> Value | None:
    """Repeat the smaller operand, unless it has one number per channel."""
    shape = common_shape(a.shape, b.shape)
    if a.is_constant or b.is_constant:
        return None
    per_channel = (*shape[:2], 1, 1) if len(shape) == 4 and shape[1] > 1 else shape
    wanted = [per_channel if x.shape[2:] == (1, 1) else shape for x in (a, b)]
    if wanted == [a.shape, b.shape]:
        return None
    return apply(op, p.expand(a, wanted[0]), p.expand(b, wanted[1]))


@RULES.exact(ops.Maximum)
def maximum(op: ops.Maximum, a: Value, b: Value) -> Value | None:
    moderate = not a.is_constant or float(a.tensor.abs().max()) <= MODERATE
    return a + p.relu(b - a) if moderate and not (a.infinite or b.infinite) else None


@RULES.exact(ops.Reduce)
def reduce(op: ops.Reduce, x: Value) -> Value | None:
    if op.method == "MAX" and op.axis == 1:
        return halving(x, 1, p.maximum)
    if op.method != "SUM" or op.axis == 1 or not op.integers:
        return None
    for axis in range(op.axis, op.last + 1):  # a mean would round
        x = p.along(x, axis, torch.ones(1, x.shape[axis]))
    return x


def by_groups(op: ops.Sliding, x: Value, most: int) -> Value:
    """Split a grouped convolution into several, each with at most this many groups."""
    groups = op.window.groups
    counts = [min(most, groups - start) for start in range(0, groups, most)]

    def shares(size: int) -> list[int]:
        return [size // groups * count for count in counts]

    inputs = p.split(x, 1, shares(x.shape[1]))
    weights = op.weight.tensor.split(shares(op.weight.shape[0]))
    biases = op.bias.tensor.split(shares(op.num_output)) if op.bias else [None] * len(counts)
    layers = (
        type(op)(weight_of(weight), optional_weight(bias), op.window._replace(groups=count))
        for weight, bias, count in zip(weights, biases, counts, strict=True)
    )
    return p.cat(list(map(apply, layers, inputs)), 1)
