"""What a graph tells about its outputs: where their samples, classes and joined parts lie."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor

from ..tasks import Output
from . import ops
from .graph import Graph
from .node import Blob, Node
from .op import Elementwise
from .plan import Transfer
from .shapes import Shape

_RESHAPING = (ops.Reshape, ops.Flatten, Transfer)
_PICKING = (ops.Slice, ops.Narrow, ops.Gather)
_MOVING = (*_RESHAPING, *_PICKING, ops.Transpose)
_IN_PLACE = (Elementwise, ops.Scale, ops.Bias, ops.Broadcasting, ops.Eltwise)


def sample_axes(graph: Graph) -> list[int | None]:
    """Find the axis of each output that counts the samples of a batch."""
    rows = (graph.inputs[0].shape or (1,))[0]
    return [blob.shape.index(rows) if rows in blob.shape else None for blob in graph.outputs]


def some_samples(
    outputs: Sequence[Tensor], axes: Sequence[int | None], first: int, count: int = 1
) -> list[Tensor]:
    """Take samples out of a batch's outputs. Each output keeps its axes."""
    pairs = zip(outputs, axes, strict=True)
    return [x if axis is None else x.narrow(axis, first, count) for x, axis in pairs]


def described(
    graph: Graph, outputs: Sequence[Tensor], states: Collection[int] = ()
) -> list[Output]:
    """Describe a graph's outputs for a task, from the first sample of one pass.

    Those that are only ``states`` are given as a number, so that no task takes them.
    """
    first = some_samples(outputs, sample_axes(graph), 0)
    hidden = states if len(set(states)) < len(outputs) else ()
    first = [torch.tensor(math.nan) if n in hidden else x for n, x in enumerate(first)]
    axes: dict[Blob, int | None] = {}
    for node in graph.nodes:
        axes.update((blob, _class_axis(node, blob.shape, axes)) for blob in node.outputs)
    pairs = zip(first, graph.outputs, strict=True)
    return [Output(x.detach().cpu().float().numpy(), axes.get(blob)) for x, blob in pairs]


def joined_parts(graph: Graph) -> list[Tensor | None]:
    """Number each element of each output by the part that it was joined from. None if whole."""
    parts: dict[Blob, Tensor] = {}

    def numbers(blob: Blob) -> Tensor:
        return parts[blob] if blob in parts else torch.zeros(blob.shape)

    for node in reversed(list(_after_last_layers(graph))):
        known = [parts[blob] for blob in node.inputs if blob in parts]
        if isinstance(node.op, ops.Concat):
            apart, first = [], 0
            for x in map(numbers, node.inputs):
                apart.append(x + first)
                first += int(x.max()) + 1
            parts[node.output] = node.op.run(*apart)
        elif known and isinstance(node.op, _MOVING):
            parts.update(zip(node.outputs, node.op.outputs(*known), strict=True))
        elif known and known[0].shape == node.output.shape:
            parts[node.output] = known[0]
    return [parts.get(blob) for blob in graph.outputs]


def _after_last_layers(graph: Graph) -> Iterator[Node]:
    """Walk back from the outputs, as long as no element is mixed with its neighbours."""
    wanted = set(graph.outputs)
    for node in reversed(graph.nodes):
        if wanted & set(node.outputs) and isinstance(node.op, (ops.Concat, *_MOVING, *_IN_PLACE)):
            wanted.update(node.inputs)
            yield node


def _class_axis(node: Node, shape: Shape, known: dict[Blob, int | None]) -> int | None:
    """Follow the channels of the last layer with weights to one of a node's outputs."""
    op = node.op
    if isinstance(op, (ops.Threshold, ops.AtLeast, ops.IsZero)):  # the class is already chosen
        return None
    if isinstance(op, (ops.Softmax, ops.LogSoftmax, ops.InnerProduct)):
        return op.axis
    if isinstance(op, (ops.Sliding, ops.DynamicConvolution)):
        return 1
    if isinstance(op, ops.MatMul):
        return len(shape) - 1
    for blob in node.inputs:
        if (axis := known.get(blob)) is None:
            continue
        if isinstance(op, ops.Transpose):
            return op.order.index(axis)
        if isinstance(op, _RESHAPING):
            place = math.prod(blob.shape[:axis]), blob.shape[axis]
            places = [(math.prod(shape[:n]), size) for n, size in enumerate(shape)]
            return places.index(place) if place in places else None
        stays = len(blob.shape) == len(shape) and blob.shape[axis] == shape[axis]
        if stays or isinstance(op, (*_PICKING, ops.MatMulOnAxis)):
            return axis
    return None
