"""Finds what a graph computes from single elements of one blob, such as an activation."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from torch import Tensor

from . import ops
from .node import Blob, Node
from .op import Elementwise, Op
from .plan import Transfer

_MOST_NODES = 12


class Pointwise(NamedTuple):
    """Nodes whose every element depends only on the same element of a blob, and on its channel."""

    source: Blob
    nodes: list[Node]
    exits: list[Blob]
    """The blobs that other nodes read, or that are outputs. The source may be among them."""

    @classmethod
    def of(
        cls, source: Blob, readers: Mapping[Blob, list[Node]], outputs: Collection[Blob]
    ) -> Pointwise:
        blobs, nodes = [source], list[Node]()
        for known in blobs:
            for node in readers[known]:
                is_new = node not in nodes and len(nodes) < _MOST_NODES and is_pointwise(node.op)
                if is_new and set(node.inputs) <= set(blobs) and node.output.shape == source.shape:
                    nodes.append(node)
                    blobs.append(node.output)
        return cls(
            source, nodes, [b for b in blobs if b in outputs or set(readers[b]) - set(nodes)]
        )

    def values(self, points: Tensor) -> dict[Blob, Tensor]:
        """Compute each blob at points of the shape (count, channels), and in that shape."""
        found = {
            self.source: points.float().reshape(*points.shape, *[1] * (len(self.source.shape) - 2))
        }
        for node in self.nodes:
            given = [found[blob] for blob in node.inputs]
            (found[node.output],) = (
                given if isinstance(node.op, Transfer) else node.op.outputs(*given)
            )
        return {blob: x.flatten(1) for blob, x in found.items()}


def is_pointwise(op: Op) -> bool:
    match op:
        case ops.Scale() | ops.Bias():
            return op.is_per_channel
        case ops.Convolution(window=window):
            return op.weight.shape == (window.groups, 1, 1, 1) and not any(window.pad)
        case ops.PReLU() | ops.BatchNorm():
            return True
    is_by_element = isinstance(op, (Elementwise, Transfer, ops.Eltwise, ops.Add, ops.Multiply))
    return is_by_element and not op.weights
