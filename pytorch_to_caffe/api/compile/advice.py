"""Adds to a refusal's blockers the remedies that only the whole graph can tell."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import get_args

import torch

from ...diagnostics import (
    Advice,
    Blocker,
    Code,
    Deploy,
    ExportError,
    Message,
    Origin,
    Remedy,
    SetOption,
    Setting,
    StopAt,
)
from ...frontend.capture import Trace
from ...frontend.capture.scope import enclosing
from ...ir import Blob, Graph, Node, ops
from ...ir.outputs import described
from ...passes.legalize import Rule
from ...passes.substitute import AsHard, AsRelus
from ...tasks import Detect
from ...tasks.detect import Layout
from ...tasks.kernels import box_rows

Trial = Callable[[Graph, Sequence[Rule]], list[Blocker]]
"""Fits a graph to the target, with these substitutions too, and gives its blockers."""

_HOST_RUNS = (Code.TARGET_LIMIT, Code.ARITHMETIC)
_RETURN_BOXES = Advice(
    Message(
        "have the model return its decoded boxes and their scores, and pass ",
        Setting("task", "detect:layout=boxes_scores"),
        ", which does the NMS",
    )
)


def with_other_steps(
    graph: Graph, blockers: Sequence[Blocker], rules: Sequence[Rule], used: list[str], trial: Trial
) -> list[Blocker]:
    """Offer a deployment and substitutions for the blockers that a target's limits caused.

    ``graph`` is not yet fitted. ``rules`` are all substitutions, and ``used`` those asked for.
    """
    gate = Graph([x := Blob((1, 2, 2, 2))])
    gate.outputs = [gate.add(ops.Multiply(), x, gate.add(ops.Clamp(0.0, 6.0), x))]
    smoother = AsRelus() if trial(gate, []) else AsHard()
    names = {
        node.origin: smoother.name
        for activation in smoother.find(graph, inner_only=False)
        for node in activation.nodes
    }
    blocked = {blocker.origin for blocker in blockers}
    for node in (node for node in graph.nodes if node.origin in blocked):
        for rule in (rule for rule in rules if rule.op_type is type(node.op)):
            if not trial(graph.extract(list(dict.fromkeys(node.inputs)), node.outputs), [rule]):
                names[node.origin] = rule.name

    def steps(blocker: Blocker) -> Iterator[Remedy]:
        if blocker.code in _HOST_RUNS:
            yield Deploy()
            if (name := names.get(blocker.origin)) and name not in used:
                yield SetOption("substitute", [*used, name], "replace it, which changes values")

    return [Blocker(b.origin, b.reason, [*steps(b), *b.remedies], b.code) for b in blockers]


def with_stops(
    graph: Graph, trace: Trace, blockers: Sequence[Blocker], trial: Trial | None
) -> list[Blocker]:
    """Give every ``StopAt`` the same modules: those at which the whole export can end."""
    if not any(isinstance(remedy, StopAt) for b in blockers for remedy in b.remedies):
        return list(blockers)
    modules, part = _stops(graph, {b.origin for b in blockers} | _too_late(trace), trial)
    ways: list[Remedy] = [StopAt(modules)]
    if any(blocker.origin.operator.endswith("nms") for blocker in blockers):
        task = part and _detection_task(part)
        ways = [StopAt(modules, task)] if task else [_RETURN_BOXES, *ways]

    def remedies(blocker: Blocker) -> list[Remedy]:
        return [new for old in blocker.remedies for new in (ways if type(old) is StopAt else [old])]

    return [Blocker(b.origin, b.reason, remedies(b), b.code) for b in blockers]


def _detection_task(graph: Graph) -> str | None:
    """Find the layout in which a graph's outputs hold decoded boxes and their scores."""
    if any(isinstance(node.op, ops.Opaque) for node in graph.nodes):
        return None
    generator = torch.Generator().manual_seed(0)
    outputs = described(
        graph, graph.run(*(torch.rand(b.shape, generator=generator) for b in graph.inputs))
    )
    for layout in get_args(Layout)[::-1]:
        with contextlib.suppress(ExportError):
            task = Detect(layout).resolved(outputs)
            rows, columns = box_rows(outputs[task.boxes or 0].values, layout).shape
            if rows >= columns or layout != "yolov8":
                return f"detect:layout={layout}"
    return None


def _too_late(trace: Trace) -> set[Origin]:
    """Find the calls from capture's first blocker on. It may have steered any of them."""
    places = {(b.origin.module, b.origin.location) for b in trace.blockers}
    calls = [node.origin for node in trace.nodes]
    found = [(call.module, call.location) for call in calls]
    first = min((found.index(p) if p in found else 0 for p in places), default=len(calls))
    return set(calls[first:])


def _stops(
    graph: Graph, barred: set[Origin], trial: Trial | None
) -> tuple[tuple[str, ...], Graph | None]:
    """Find the last modules before the barred calls, on every branch, and the graph up to them.

    Their results are new outputs, which a target may refuse in turn. So the net is tried.
    """
    while modules := _last_modules(graph, barred):
        inside = [node for node in graph.nodes if not modules.keys().isdisjoint(_around(node))]
        results = [
            blob
            for module in modules
            for blob in graph.boundary([node for node in inside if module in _around(node)])[1]
        ]
        part = graph.extract(graph.inputs, results)
        further = {blocker.origin for blocker in trial(part, [])} if trial else set()
        if not further:
            return tuple(reversed(modules)), part
        if further <= barred:
            break
        barred = barred | further
    return (), None


def _around(node: Node) -> list[str]:
    return [node.origin.module, *enclosing(node.origin.module)]


def _last_modules(graph: Graph, barred: Collection[Origin]) -> dict[str, None]:
    """Walk back from the outputs, until each path meets a module that is clear of blockers."""
    lost: set[Blob] = set()
    unclear = {""}
    for origin in barred:
        unclear.update([origin.module, *enclosing(origin.module)])
    for node in graph.nodes:
        if node.origin in barred or not lost.isdisjoint(node.inputs):
            lost.update(node.outputs)
            unclear.update(_around(node))
    wanted = set(graph.outputs)
    modules: dict[str, None] = {}
    for node in reversed(graph.nodes):
        if not wanted.isdisjoint(node.outputs):
            if node.origin.module in unclear:
                wanted.update(node.inputs)
            else:
                modules[node.origin.module] = None
    return modules
