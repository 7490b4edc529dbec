"""Convolutions that the DPU cannot run as they are, as others that it can."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ...ir import Graph, Node, ops
from ...ir import primitives as p
from ...ir.primitives.arithmetic import weighted_sum
from ...ir.value import Value
from ...ir.weight import optional_tensor
from ...passes.legalize import rewrite
from ..chips.filters import MAX_KERNEL, MAX_STRIDE
from ..chips.rules import by_groups
from ..chips.shuffles import MOST_CHANNELS
from ..forms import FORMS, is_grouped
from ..rewrites import ungrouped
from .architecture import BANK_DEPTH, Architecture


def grouped(architecture: Architecture, op: ops.Convolution, x: Value) -> Value | None:
    """Turn groups into one dense kernel, or into one layer per group if that is too large."""
    if not is_grouped(op, x):
        return None
    fits = architecture.fits_weight_bank(op.kernel, x.shape[1]) and not x.infinite
    return ungrouped(op, x) if fits else by_groups(op, x, 1)


def bundle_groups(architecture: Architecture, graph: Graph) -> None:
    """Give each few groups a layer of their own, as many as fill the DPU's parallel channels.

    The channels can then come straight from parts of the convolution before.
    """

    def is_wide(node: Node) -> bool:
        if not (isinstance(node.op, ops.Convolution) and FORMS["Convolution.groups"].is_in(node)):
            return False
        channels = node.inputs[0].shape[1]
        return math.prod(node.op.kernel) > 1 and channels > 2 * architecture.channel_parallel

    def bundled(op: ops.Convolution, x: Value) -> Value:
        return by_groups(op, x, math.ceil(architecture.channel_parallel / op.weight.shape[1]))

    rewrite(graph, filter(is_wide, graph.nodes), bundled, rules=())


def without_depthwise_engine(architecture: Architecture, op: ops.Sliding, x: Value) -> Value | None:
    """Make a dense layer of a depthwise one that only scales, or treats all channels alike."""
    if architecture.depthwise or op.window.groups == 1:
        return None
    weight = op.weight.tensor
    is_helper = math.prod(op.kernel) == 1 or bool((weight == weight[:1]).all())
    fits = architecture.fits_weight_bank(op.kernel, x.shape[1])
    return ungrouped(op, x) if is_helper and fits else None


def large_patches(op: ops.Convolution, x: Value) -> Value | None:
    """Gather small cells into channels first, where windows lie side by side but are too large."""
    stride, pad, dilation, groups = op.window
    if groups > 1 or any(pad) or max(dilation) > 1 or x.infinite:
        return None
    cell = []
    for size, kernel, step in zip(x.shape[2:], op.kernel, stride, strict=True):
        largest = MAX_KERNEL if size == kernel else MAX_STRIDE if step == kernel else kernel
        sides = (n for n in range(1, MAX_STRIDE + 1) if kernel % n == 0 and kernel <= n * largest)
        cell.append(next(sides, 1))
    (height, width), depth = cell, x.shape[1] * math.prod(cell)
    if cell == [1, 1] or depth > MOST_CHANNELS:
        return None
    cells = p.convolve(x, torch.eye(depth).reshape(depth, -1, *cell), None, cell)
    weight = op.weight.tensor.unflatten(3, (-1, width)).unflatten(2, (-1, height))
    steps = [math.ceil(step / side) for step, side in zip(stride, cell, strict=True)]
    weight = weight.permute(0, 1, 3, 5, 2, 4).flatten(1, 3)
    return p.convolve(cells, weight, optional_tensor(op.bias), steps)


def in_parts(architecture: Architecture, op: ops.Convolution, x: Value) -> Value | None:
    """Split a convolution with too many channels: join parts of its outputs, add up its inputs."""
    limit, channels = architecture.max_channels, x.shape[1]
    if op.window.groups > 1 or max(op.kernel) > MAX_KERNEL or channels > limit or x.infinite:
        return None
    bias = optional_tensor(op.bias)

    def part(y: Value, weights: Tensor, biases: Tensor | None) -> Value:
        return p.convolve(y, weights, biases, *op.window)

    if (count := math.ceil(op.num_output / limit)) > 1:
        biases = [None] * count if bias is None else bias.tensor_split(count)
        pairs = zip(op.weight.tensor.tensor_split(count), biases, strict=True)
        return p.cat([part(x, *pair) for pair in pairs], 1)
    in_bank = BANK_DEPTH // math.prod(op.kernel) * architecture.channel_parallel
    most = min(in_bank, limit // max(op.window.dilation))
    if not 0 < most < channels:
        return None
    weights = op.weight.tensor.tensor_split(math.ceil(channels / most), 1)
    inputs = p.split(x, 1, [w.shape[1] for w in weights])
    terms = list(map(part, inputs, weights, [bias, *[None] * len(weights)]))
    return weighted_sum(terms, [1.0] * len(terms))
