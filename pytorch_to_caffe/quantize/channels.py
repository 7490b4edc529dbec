"""Finds the channels that can be scaled with no change to the model's outputs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..ir import Blob, Node, ops
from .linear import Linear
from .transfers import Nets

FIXED = 0  # the factor of every channel that must stay as it is

# For these f(s * x) = s * f(x), whatever s > 0 each channel has. ReLU6 is not among them.
_COMMUTING = (ops.ReLU, ops.LeakyReLU, ops.PReLU, ops.Dropout, ops.Pooling, ops.Resize)
_COMMUTING_IF_ALIKE = (ops.EltwiseSum, ops.EltwiseMax, ops.Concat)


@dataclass(frozen=True)
class Factors:
    """The unknown factors of all nets. Channels with the same number must be scaled alike."""

    count: int
    of_blob: dict[Blob, Tensor]
    layers: dict[Node, Linear]
    """The layers whose weights take up the factors of their input and output."""


def free_factors(nets: Nets, unpinned: Collection[Node] = ()) -> Factors:
    """Find the factors. The nodes in ``unpinned`` are taken to have another, freer form."""
    numbers: dict[Blob, Tensor] = {}
    alike = [(torch.tensor([FIXED]), torch.tensor([FIXED]))]
    layers, count = {}, FIXED + 1

    def fix(blobs: Iterable[Blob]) -> None:
        for blob in blobs:
            fixed = torch.full(blob.shape[1:2] or (1,), FIXED)
            alike.append((numbers.setdefault(blob, fixed), fixed))

    def free(blob: Blob) -> None:
        nonlocal count
        numbers[blob] = count + torch.arange(math.prod(blob.shape[1:2]))
        count += len(numbers[blob])

    for blob in nets.graph.inputs:
        free(blob)
    for node in nets.graph.nodes:
        layer, given = Linear.of(node), [numbers[blob] for blob in node.inputs]
        if node in unpinned:
            free(node.output) if isinstance(node.op, _COMMUTING) else fix(node.outputs)
        elif isinstance(node.op, (ops.EltwiseProduct, ops.ScaleBy)):
            # The scale of one operand passes on. A gate has none, so that is the other one.
            value = int(isinstance(node.op, ops.EltwiseProduct) and not given[0].any())
            fix(node.inputs[:value] + node.inputs[value + 1 :])
            numbers[node.output] = given[value]
        elif layer and (picks := layer.picks) is not None:
            numbers[node.output] = given[0][picks]
        elif layer and node.op.is_editable:
            layers[node] = layer
            free(node.output)
        elif (passed := _passed_on(node, given, alike)) is not None:
            numbers.update(zip(node.outputs, passed, strict=True))
        else:
            fix([*node.inputs, *node.outputs])
    fix(nets.pinned)
    for first, *others in nets.ports.values():
        alike += [(numbers[first], numbers[b]) for b in others if b.shape[:2] == first.shape[:2]]
    lowest = lowest_linked(count, alike)
    return Factors(count, {blob: lowest[own] for blob, own in numbers.items()}, layers)


def _passed_on(
    node: Node, given: list[Tensor], alike: list[tuple[Tensor, Tensor]]
) -> list[Tensor] | None:
    """Give the factors of the outputs, if the node commutes with those of its inputs."""
    op, shapes = node.op, [blob.shape for blob in (*node.inputs, *node.outputs)]
    if not given or min(map(len, shapes)) < 2:
        return None
    if isinstance(op, _COMMUTING):
        return given
    if isinstance(op, ops.Concat) and op.axis == 1:
        return [torch.cat(given)]
    if isinstance(op, _COMMUTING_IF_ALIKE):
        alike += [(given[0], other) for other in given[1:]]
        return given[:1]
    if isinstance(op, ops.Slice):
        return list(given[0].split(list(op.sizes))) if op.axis == 1 else given * len(op.sizes)
    if isinstance(op, (ops.Reshape, ops.Flatten)):
        before, after = shapes
        if before[0] == after[0] and after[1] % before[1] == 0:
            return [given[0].repeat_interleave(after[1] // before[1])]
    return None


def lowest_linked(count: int, links: list[tuple[Tensor, Tensor]]) -> Tensor:
    """For each number below ``count``, find the lowest that a chain of links leads to."""
    left, right = (torch.cat(side) for side in zip(*links, strict=True))
    lowest = torch.arange(count)
    while not lowest[left].equal(lowest[right]):
        for one, other in ((left, right), (right, left)):
            lowest = lowest.scatter_reduce(0, one, lowest[other], "amin")
        lowest = lowest[lowest]
    return lowest
