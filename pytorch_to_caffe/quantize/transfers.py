"""Lets a value cross between host and chip in other units, which the host undoes in float."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..diagnostics import THE_INPUT, THE_OUTPUT, Origin
from ..ir import Blob, Graph, HostStep, NetStep, Node, Op, Plan, Shape, Step, Weight, ops
from .statistics import Channels

_FAR_APART = 16
_WHY = "it gives each channel a scale of its own for INT8"


class Units(NamedTuple):
    """A blob of this shape holds ``(x - centre) * factor``, with numbers for each channel."""

    shape: Shape
    centre: Tensor
    factor: Tensor

    @property
    def into(self) -> Op:
        return _scale(self.factor, -self.centre * self.factor)

    @property
    def back(self) -> Op:
        return _scale(1 / self.factor, self.centre)


def _scale(factor: Tensor, shift: Tensor) -> Op:
    return ops.Scale(1, Weight(factor), Weight(shift) if shift.any() else None)


class Nets:
    """All nets of a plan as one graph, and which of its blobs may change their units."""

    def __init__(self, plan: Plan, channels: Mapping[Blob, Channels]) -> None:
        graphs = [net.graph for net in plan.nets]
        self.graph = Graph(
            [blob for graph in graphs for blob in graph.inputs],
            [node for graph in graphs for node in graph.nodes],
            [blob for graph in graphs for blob in graph.outputs],
        )
        self.ports: dict[str, list[Blob]] = {}
        """The blobs that hold each value of the plan. They must keep the same units."""
        for net in plan.nets:
            blobs = [*net.graph.inputs, *net.graph.outputs]
            for name, blob in zip([*net.reads, *net.writes], blobs, strict=True):
                self.ports.setdefault(name, []).append(blob)
        self.pinned = {b for g in graphs for b in g.blobs() if b.symbol in g.learnt_ranges}
        """The blobs that keep the model's units."""
        self.pinned.update(net.graph.inputs[0] for net in plan.nets if net.normalization)
        hosts = (step for step in plan.steps if isinstance(step, HostStep))
        by_chip = {name for h in hosts if h.done_by_chip for name in (*h.reads, *h.writes)}
        met: set[Blob] = set()
        for name, blobs in self.ports.items():
            first, is_end = blobs[0], name in plan.inputs or name in plan.outputs
            is_alike = all(b.shape[:2] == first.shape[:2] and b not in met for b in blobs)
            is_free = plan.is_deployment and is_alike and name not in by_chip
            # At an end of the model the host gets one more step, so that must be worth it.
            if not is_free or len(first.shape) < 2 or (is_end and _is_even(channels[first])):
                self.pinned.update(blobs)
            met.update(blobs)


def _is_even(channels: Channels) -> bool:
    widths = channels.seen[1] - channels.seen[0]
    narrow = widths[widths > 0].quantile(0.1, interpolation="lower") if widths.any() else torch.inf
    return bool(channels.seen.abs().max() < _FAR_APART * narrow)


def undone_by_host(plan: Plan, units: Mapping[str, Units]) -> Plan:
    """Give the plan whose host's steps take and give these values in their new units."""
    shapes, inner = dict(plan.shapes), {}
    for name in filter(units.__contains__, dict.fromkeys([*plan.inputs, *plan.outputs])):
        inner[name] = _unused(f"{name}_scaled", shapes)
        shapes[inner[name]] = shapes[name]

    def converted(step: Step) -> Step:
        reads, writes = ([inner.get(n, n) for n in names] for names in (step.reads, step.writes))
        if isinstance(step, NetStep):
            return replace(step, reads=reads, writes=writes)
        graph = in_units(step.graph, step, units)
        names = zip([*step.reads, *step.writes], [*reads, *writes], strict=True)
        for blob, (old, new) in zip([*graph.inputs, *graph.outputs], names, strict=True):
            blob.name, blob.symbol = new, None if old in units else blob.symbol
        return replace(step, graph=graph, reads=reads, writes=writes)

    def at_end(title: str, names: Sequence[str], is_first: bool) -> list[HostStep]:
        graph, origin = Graph([]), THE_INPUT if is_first else THE_OUTPUT
        for name in filter(inner.__contains__, dict.fromkeys(names)):
            ends = [Blob(shapes[name], name=each) for each in (name, inner[name])]
            source, result = ends if is_first else ends[::-1]
            op = units[name].into if is_first else units[name].back
            graph.nodes += _scaling(source, result, op, units[name].shape, origin)
            graph.inputs.append(source)
            graph.outputs.append(result)
        return [HostStep.of(title, graph, [_WHY])] if graph.nodes else []

    first = at_end("host_scale_inputs", plan.inputs, True)
    last = at_end("host_scale_outputs", [n for n in plan.outputs if n not in plan.inputs], False)
    return replace(plan, steps=[*first, *map(converted, plan.steps), *last], shapes=shapes)


def in_units(graph: Graph, step: Step, units: Mapping[str, Units]) -> Graph:
    """Make a graph of a step take and give its values in these units. Its ports stay its own."""
    ports = zip([*graph.inputs, *graph.outputs], [*step.reads, *step.writes], strict=True)
    changed = {blob: units[name] for blob, name in ports if name in units}
    plain = {blob: replace(blob, name=f"{blob.name}_unscaled") for blob in changed}
    nodes = []
    for node in graph.nodes:
        read, written = ([plain.get(b, b) for b in blobs] for blobs in (node.inputs, node.outputs))
        nodes.append(replace(node, inputs=read, outputs=written))
    readers, writers = graph.readers(), graph.writers()
    for blob, unit in changed.items():
        if blob in writers:
            nodes += _scaling(plain[blob], blob, unit.into, unit.shape, writers[blob].origin)
        elif readers[blob]:
            nodes[:0] = _scaling(blob, plain[blob], unit.back, unit.shape, readers[blob][0].origin)
    return replace(graph, nodes=nodes)


def _scaling(source: Blob, result: Blob, scale: Op, shape: Shape, origin: Origin) -> list[Node]:
    """Make the nodes that scale a value by the channels which it has on the chip."""
    graph, blob = Graph([source]), source
    is_alike = source.shape[:2] == shape[:2]
    for op in [scale] if is_alike else [ops.Reshape(shape), scale, ops.Reshape(source.shape)]:
        blob = graph.add(op, blob, origin=origin)
        blob.name = graph.nodes[-1].name = f"{result.name}_{op.type.lower()}{len(graph.nodes)}"
    graph.nodes[-1].outputs = [result]
    return graph.nodes


def _unused(name: str, taken: Mapping[str, object]) -> str:
    while name in taken:
        name += "_"
    return name
