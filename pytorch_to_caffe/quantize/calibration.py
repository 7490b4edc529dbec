"""Quantising: chooses the grid of each blob and weight, and puts that table into a Plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ..data.errors import DataError
from ..data.samples import Samples
from ..diagnostics import ExportError
from ..ir import Blob, Grid, Grids, Node, Op, Plan, ops
from .feeding import calibrating, inputs_for, net_feeds
from .rounded import Inputs, rounded_op
from .scheme import Observer, Scheme

_EVENLY = 4096  # values that stand for a span


def prepared(plan: Plan, scheme: Scheme) -> Plan:
    """Copy a plan, with its nets in the form that the chip runs."""
    plan = plan.clone()
    for net in plan.nets:
        scheme.prepare(net.graph)
    return plan


def quantized(
    plan: Plan, scheme: Scheme, samples: Samples, most: int | None, label: str = "Calibrating"
) -> Plan:
    """Give a prepared plan its table. ``most`` is how many samples the vendor's tool is given."""
    chosen, holds_out = calibrating(plan, samples, most)
    grids = calibrated(plan, scheme, inputs_for(plan, chosen, label))
    return replace(plan, grids=replace(grids, calibrated_on=chosen.rows, holds_out=holds_out))


def calibrated(
    plan: Plan, scheme: Scheme, batches: Iterable[Inputs], in_float: bool = False
) -> Grids:
    """Choose the grids of a prepared plan. Each net is fed what the steps before it give in float.

    A vendor's tool rounds while it calibrates. With ``in_float`` that is not followed.
    """
    nets = [net.graph for net in plan.nets]
    nodes = [node for net in nets for node in net.nodes]
    observers, grids = _started(plan, scheme)
    inside = {blob for net in nets for blob in net.blobs()}
    in_float |= scheme.is_ours
    on_chip = {} if in_float else {node: rounded_op(node, grids, scheme) for node in nodes}

    def observe(node: Node, blob: Blob, x: Tensor) -> Tensor:
        if blob not in inside:
            return x
        low, high = map(float, x.aminmax())
        lowest, highest = grids.ranges.get(blob, (low, high))
        grids.ranges[blob] = min(low, lowest), max(high, highest)
        if blob not in observers:
            return x
        if not math.isfinite(high - low):
            raise not_finite(node)
        seen = observers[blob].observe(x)
        return x if in_float else seen

    def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        results = zip(node.outputs, on_chip.get(node, node.op).outputs(*inputs), strict=True)
        return [observe(node, blob, x) for blob, x in results]

    if in_float:
        whole = plan.joined()
        for inputs in batches:
            whole.run(*inputs, hook=hook)
    else:
        alone = [Plan.of(net).joined() for net in plan.nets]
        for feeds in net_feeds(plan, batches):
            for graph, inputs in zip(alone, feeds, strict=True):
                graph.run(*inputs, hook=hook)
    return _finished(plan, scheme, observers, grids)


def spanning(plan: Plan, scheme: Scheme, spans: Mapping[Blob, tuple[float, float]]) -> Grids:
    """Choose the grids for blobs whose values may lie anywhere between these ends."""
    observers, grids = _started(plan, scheme)
    for blob, observer in observers.items():
        observer.observe(torch.linspace(*spans[blob], _EVENLY))
    return _finished(plan, scheme, observers, grids)


def _started(plan: Plan, scheme: Scheme) -> tuple[dict[Blob, Observer], Grids]:
    nets = [net.graph for net in plan.nets]
    observers = {blob: each for net in nets for blob, each in scheme.observers(net).items()}
    weights = {node: weight_grids(node.op, scheme) for net in nets for node in net.nodes}
    return observers, Grids(weights={node: found for node, found in weights.items() if found})


def _finished(plan: Plan, scheme: Scheme, observers: dict[Blob, Observer], grids: Grids) -> Grids:
    grids.blobs.update((blob, observer.grid()) for blob, observer in observers.items())
    for net in plan.nets:
        scheme.hold(net.graph, grids)
    return grids


def weight_grids(op: Op, scheme: Scheme) -> tuple[Grid | None, ...]:
    """Choose the grids of an op's weight and bias. There are none if it multiplies by nothing."""
    if not isinstance(op, (ops.Weighted, ops.Scale)):
        return ()
    weight, *bias = op.weights
    return scheme.weight_grid(weight.tensor), *(scheme.bias_grid(each.tensor) for each in bias)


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
