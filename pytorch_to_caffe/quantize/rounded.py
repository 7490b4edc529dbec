"""A plan that computes in a chip's arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from ..data.errors import DataError
from ..diagnostics import ExportError
from ..diagnostics.progress import tracked
from ..ir import Blob, Node, Op, Plan, Weight, ops
from .scheme import Grid, Observer, Scheme

Inputs = Sequence[Tensor]


def rounded_op(op: Op, scheme: Scheme) -> Op:
    """Give an op as the chip runs it, with its weights rounded."""

    def weight(values: Weight) -> Weight:
        return Weight(scheme.weight_grid(values.tensor).round(values.tensor))

    def bias(values: Weight | None) -> Weight | None:
        grid = None if values is None else scheme.bias_grid(values.tensor)
        return Weight(grid.round(values.tensor)) if values and grid else values

    if isinstance(op, ops.Weighted):
        op = replace(op, weight=weight(op.weight), bias=bias(op.bias))
    elif isinstance(op, ops.Scale):
        op = replace(op, scale=weight(op.scale), shift=bias(op.shift))
    return scheme.on_chip(op)


def computed(node: Node, op: Op, inputs: Inputs, grids: Mapping[Blob, Grid]) -> list[Tensor]:
    """Compute a node's outputs by this op, and round those that have a grid."""
    results = zip(node.outputs, op.outputs(*inputs), strict=True)
    return [grids[blob].round(x) if blob in grids else x for blob, x in results]


def observers_for(plan: Plan, scheme: Scheme) -> dict[Blob, Observer]:
    return {b: o for net in plan.nets for b, o in scheme.observers(net.graph).items()}


def require_known_layers(plan: Plan) -> None:
    for node in plan.joined().nodes:
        if isinstance(node.op, ops.Opaque):
            raise ExportError(
                f"INT8 cannot be simulated, because only its name is known of the custom layer "
                f"{node.op.type} at {node.origin}. Export the parts before and after it."
            )


def not_finite(node: Node) -> DataError:
    return DataError(
        f"On the calibration data, {node.origin} holds NaN or an infinity, which INT8 cannot. "
        "Give samples like those that the model was trained on."
    )


class RoundedNet:
    """A copy of a plan, with rounded weights and with the grids that calibration chose."""

    def __init__(self, plan: Plan, scheme: Scheme) -> None:
        self.plan, self.scheme = plan.clone(), scheme
        self.originals: dict[Node, Node] = {}
        for net, given in zip(self.plan.nets, plan.nets, strict=True):
            self.originals.update(zip(net.graph.nodes, given.graph.nodes, strict=True))
            scheme.prepare(net.graph)
        self.graph = self.plan.joined()
        """In float."""
        nodes = (node for net in self.plan.nets for node in net.graph.nodes)
        self.ops = {node: rounded_op(node.op, scheme) for node in nodes}
        self.grids: dict[Blob, Grid] = {}
        self.ranges: dict[Blob, tuple[float, float]] = {}
        """The span of each blob's values on the calibration data, before it is rounded."""

    def calibrate(self, batches: Iterable[Inputs], label: str | None = None) -> RoundedNet:
        """Choose the grids anew. Each net sees the tensors that the steps before it give."""
        observers = observers_for(self.plan, self.scheme)
        self.ranges = {}

        def observe(node: Node, blob: Blob, x: Tensor) -> Tensor:
            low, high = map(float, x.aminmax())
            lowest, highest = self.ranges.get(blob, (low, high))
            self.ranges[blob] = min(low, lowest), max(high, highest)
            if blob not in observers:
                return x
            if not math.isfinite(high - low):
                raise not_finite(node)
            return observers[blob].observe(x)

        def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
            results = zip(node.outputs, self.ops.get(node, node.op).outputs(*inputs), strict=True)
            return [observe(node, blob, x) for blob, x in results]

        for inputs in tracked(batches, label) if label else batches:
            self.graph.run(*inputs, hook=hook)
        self.grids = {blob: observer.grid() for blob, observer in observers.items()}
        return self

    def compute(self, node: Node, inputs: Inputs, grids: Mapping[Blob, Grid]) -> list[Tensor]:
        """Run one node as the chip does."""
        return computed(node, self.ops.get(node, node.op), inputs, grids)

    def run(self, *inputs: Tensor, grids: Mapping[Blob, Grid] | None = None) -> list[Tensor]:
        chosen = self.grids if grids is None else grids
        return self.graph.run(*inputs, hook=lambda node, given: self.compute(node, given, chosen))

    def warnings(self) -> list[str]:
        nets = self.plan.nets
        return [text for net in nets for text in self.scheme.warnings(net.graph, self.grids)]
