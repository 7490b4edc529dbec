"""A plan that computes in a chip's arithmetic, by its table of grids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..ir import Blob, Grid, Grids, Node, Op, Plan, Weight, ops
from .scheme import Scheme

Inputs = Sequence[Tensor]
_TAKE_EXACT_SUMS = (ops.ReLU, ops.ReLU6, ops.LeakyReLU)  # in float64, from the layer around them


def rounded_weights(node: Node, grids: Grids) -> Op:
    """Give a node's op with its weights and its bias on their grids."""
    if node not in grids.weights:
        return node.op
    fields = [(name, x) for name, x in vars(node.op).items() if isinstance(x, Weight)]
    pairs = zip(fields, grids.weights[node], strict=True)
    changes = {name: Weight(grid.round(x.tensor)) for (name, x), grid in pairs if grid}
    return replace(node.op, **changes)


def rounded_op(node: Node, grids: Grids, scheme: Scheme) -> Op:
    """Give a node's op as the chip runs it."""
    return scheme.on_chip(node, rounded_weights(node, grids), grids)


def computed(node: Node, op: Op, inputs: Inputs, grids: Mapping[Blob, Grid]) -> list[Tensor]:
    """Compute a node's outputs by this op, and round those that have a grid."""
    stays = isinstance(node.op, _TAKE_EXACT_SUMS) and inputs[0].dtype == torch.float64
    inputs = inputs if stays else [x.float() for x in inputs]
    results = zip(node.outputs, op.outputs(*inputs), strict=True)
    return [grids[blob].round(x).float() if blob in grids else x for blob, x in results]


class RoundedNet:
    """Runs a plan that has grids: its nets as the chip does, and its host's steps in float."""

    def __init__(self, plan: Plan, scheme: Scheme) -> None:
        assert plan.grids
        self.plan, self.scheme, self.table = plan, scheme, plan.grids
        self.grids, self.ranges = plan.grids.blobs, plan.grids.ranges
        self.graph = plan.joined()
        """In float."""
        nodes = (node for net in plan.nets for node in net.graph.nodes)
        self.ops = {node: rounded_op(node, plan.grids, scheme) for node in nodes}

    def compute(self, node: Node, inputs: Inputs, grids: Mapping[Blob, Grid]) -> list[Tensor]:
        """Run one node as the chip does."""
        return computed(node, self.ops.get(node, node.op), inputs, grids)

    def run(self, *inputs: Tensor, grids: Mapping[Blob, Grid] | None = None) -> list[Tensor]:
        chosen = self.grids if grids is None else grids
        return self.graph.run(*inputs, hook=lambda node, given: self.compute(node, given, chosen))

    def values(self, *inputs: Tensor) -> dict[Blob, Tensor]:
        """Compute every blob for the plan's inputs. One that has a grid holds numbers of it."""
        found: dict[Blob, Tensor] = {}

        def keep(node: Node, given: list[Tensor]) -> list[Tensor]:
            results = self.compute(node, given, self.grids)
            found.update(zip(node.outputs, results, strict=True))
            return results

        self.graph.run(*inputs, hook=keep)
        return found

    def warnings(self) -> list[str]:
        nets = self.plan.nets
        return [text for net in nets for text in self.scheme.warnings(net.graph, self.table)]
