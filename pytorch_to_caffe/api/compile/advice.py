"""Adds to a refusal's blockers the remedies that only the whole graph can tell."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from ...diagnostics import Blocker, Code, Deploy, Origin, Remedy, SetOption, StopAt
from ...frontend.capture import Trace
from ...frontend.capture.scope import enclosing
from ...ir import Blob, Graph, Node, ops
from ...passes.legalize import Rule
from ...passes.substitute import AsHard, AsRelus

Trial = Callable[[Graph, Sequence[Rule]], list[Blocker]]
"""Fits a graph to the target, with these substitutions too, and gives its blockers."""

_HOST_RUNS = (Code.TARGET_LIMIT, Code.ARITHMETIC)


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
    stop = StopAt(_stops(graph, {b.origin for b in blockers} | _too_late(trace), trial))
    return [
        Blocker(b.origin, b.reason, [stop if type(r) is StopAt else r for r in b.remedies], b.code)
        for b in blockers
    ]


def _too_late(trace: Trace) -> set[Origin]:
    """Find the calls from capture's first blocker on. It may have steered any of them."""
    places = {(b.origin.module, b.origin.location) for b in trace.blockers}
    calls = [node.origin for node in trace.nodes]
    found = [(call.module, call.location) for call in calls]
    first = min((found.index(p) if p in found else 0 for p in places), default=len(calls))
    return set(calls[first:])


def _stops(graph: Graph, barred: set[Origin], trial: Trial | None) -> tuple[str, ...]:
    """Find the last modules before the barred calls, on every branch. Empty if there are none.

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
            return tuple(reversed(modules))
        if further <= barred:
            break
        barred = barred | further
    return ()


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
