"""Finds where each frame is written, and the table that turns its levels into those numbers."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ...data.meaning import Meaning
from ...ir import Op, ops
from ...ir.plan import Transfer
from ...ir.pointwise import is_pointwise
from .stages import Staged
from .tensors import BoardTensor

_LEVELS = 256


class Framed(NamedTuple):
    """An input that takes frames."""

    tensor: BoardTensor
    meaning: Meaning
    is_image_last: bool
    """The tensor's own shape is NHWC."""
    colours: list[int]
    """For each of its channels: 0 for red, 1 for green, 2 for blue."""
    table: Tensor
    """Its number for each channel and level."""


def framed(staged: Staged, position: int) -> Framed | None:
    """Let frames go straight to the first net, if the host does nothing else with that input."""
    meaning, tensor = staged.plan.preprocess.get(position), staged.inputs[position]
    if not meaning or not meaning.is_image or meaning.white != 255 or position in staged.plan.state:
        return None
    # One row of all levels stands for the image. A second tensor follows where each colour goes.
    ramp = torch.arange(_LEVELS).double().expand(1, meaning.channels, 1, -1)
    gain, offset = (torch.tensor(x).double()[:, None, None] for x in meaning.gain_and_offset)
    order = torch.arange(meaning.channels).flip([0] if meaning.order == "BGR" else [])
    pair = [(ramp * gain + offset).float(), order[:, None, None].expand_as(ramp)]
    pair, axis = [x.movedim(1, meaning.axis) for x in pair], meaning.axis
    if found := _through_host(staged, tensor, pair, axis):
        tensor, pair, axis = found
    tensor.is_framed = True
    values, colours = (x.movedim(axis, 1)[0, :, 0] for x in pair)
    return Framed(tensor, meaning, axis == 3, colours[:, 0].tolist(), tensor.numbers(values))


def _through_host(
    staged: Staged, source: BoardTensor, pair: list[Tensor], axis: int
) -> tuple[BoardTensor, list[Tensor], int] | None:
    """Follow an input through the first stage. If it only reaches a net, take that work away."""
    stage, *later = staged.stages
    if not later or source not in stage.sources or any(source in each.sources for each in later):
        return None
    graph, readers = stage.graph, stage.graph.readers()
    blob, (values, colours) = graph.inputs[stage.sources.index(source)], pair
    while len(readers[blob]) == 1 and len(readers[blob][0].inputs) == 1:
        (node,), op = readers[blob], readers[blob][0].op
        is_alike = [output.shape for output in node.outputs] == [blob.shape]
        if isinstance(op, ops.Transpose) and (op.order, axis) == ((0, 3, 1, 2), 3):
            values, colours, axis = op.run(values), op.run(colours), 1
        elif is_alike and isinstance(op, ops.Gather) and op.axis == axis:
            values, colours = op.run(values), op.run(colours)
        elif is_alike and _is_by_colour(op, axis):
            values = values if isinstance(op, Transfer) else op.outputs(values)[0]
        else:
            return None
        blob = node.output
    target = dict(zip(graph.outputs, stage.targets, strict=True)).get(blob)
    if readers[blob] or not target or target not in staged.ports[0] or target.shape != blob.shape:
        return None
    if axis == 3 and target.is_channels_last:
        return None
    others = [
        pair for pair in zip(graph.outputs, stage.targets, strict=True) if pair[0] is not blob
    ]
    stage.keep([blob for blob, _ in others], [tensor for _, tensor in others])
    return target, [values, colours], axis


def _is_by_colour(op: Op, axis: int) -> bool:
    if isinstance(op, ops.Scale):
        return (op.axis, op.scale.ndim) == (axis, 1)
    return is_pointwise(op) and (axis == 1 or not op.weights)
