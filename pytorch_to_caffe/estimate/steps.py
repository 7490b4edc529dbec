"""What a whole step costs: its nodes, its calls and its transfers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ..ir import Blob, Graph, NetStep, Node, Plan
from ..ir.pointwise import Pointwise
from ..tasks import Detect
from .cost import FREE, Cost, elements, total
from .host import CALL, INPUT, LOOKUP, TRANSFER, host_cost
from .speed import Speed


@dataclass(frozen=True)
class StepCost:
    on_chip: Mapping[Node, float] = field(default_factory=dict)
    """The milliseconds of each of the chip's nodes."""
    on_host: Mapping[Node, Cost] = field(default_factory=dict)
    calls: int = 0
    """How often the host starts the chip."""
    transferred: int = 0
    """How many values go to the chip or come back."""
    handover: Cost = FREE
    """The host's time for those calls and transfers."""

    @property
    def ms(self) -> float:
        return sum(self.on_chip.values()) + total([self.handover, *self.on_host.values()]).ms


class Timed(Protocol):
    """All that an estimate needs to know of a target."""

    def speed(self) -> Speed: ...

    def cpu_nodes(self, graph: Graph) -> dict[Node, str] | None: ...


def step_costs(plan: Plan, target: Timed) -> list[StepCost]:
    speed = target.speed()
    costs = []
    # The board's program normalises by a table, as it writes the frame into the chip's buffer.
    normalized = {name for net in plan.nets if net.normalization for name in net.reads}
    given = {name for net in plan.nets for name in net.writes}
    for step in plan.steps:
        graph = step.graph
        if isinstance(step, NetStep):
            read = zip(step.reads, graph.inputs, strict=True)
            frame = [blob for name, blob in read if step.normalization or name in plan.inputs]
            costs.append(net_cost(graph, speed, target.cpu_nodes(graph) or (), frame))
        else:
            is_free = step.done_by_chip or normalized.issuperset(step.writes)
            rounded = [b for name, b in zip(step.reads, graph.inputs, strict=True) if name in given]
            costs.append(StepCost() if is_free else host_step_cost(graph, rounded))
    if isinstance(plan.task, Detect) and not isinstance(plan.steps[-1], NetStep):
        costs[-1] = StepCost(on_host={n: _for_some_boxes(c) for n, c in costs[-1].on_host.items()})
    return costs


def _for_some_boxes(cost: Cost) -> Cost:
    """The board's program decodes only the boxes whose scores pass. At worst that is all."""
    return Cost(cost.low / 100, cost.ms / 20, cost.high)


def host_step_cost(graph: Graph, rounded: Collection[Blob] = ()) -> StepCost:
    """``rounded`` are the inputs in 8 bits. A function of one of their values is a table."""
    costs, readers = {node: host_cost(node) for node in graph.nodes}, graph.readers()
    for blob in rounded:
        function = Pointwise.of(blob, readers, graph.outputs)
        for node in function.nodes:
            costs[node] = LOOKUP * elements(node.outputs) if node.output in function.exits else FREE
    return StepCost(on_host=costs)


def net_cost(
    net: Graph, speed: Speed, on_cpu: Collection[Node] = (), frame: Collection[Blob] = ()
) -> StepCost:
    """Estimate a net in the target's layers. ``frame`` are the inputs that the caller gives."""
    on_chip = {node: ms for node, ms in speed.layers_ms(net).items() if node not in on_cpu}
    taken, given = net.boundary(on_chip)
    calls = _calls(net, on_chip)
    transfers = ((INPUT if blob in frame else TRANSFER) * elements([blob]) for blob in taken)
    return StepCost(
        on_chip,
        {node: host_cost(node) for node in on_cpu},
        calls,
        elements([*taken, *given]),
        total([CALL * calls, *transfers, TRANSFER * elements(given)]),
    )


def _calls(net: Graph, on_chip: Collection[Node]) -> int:
    """Count the runs of the chip. Each node joins the earliest one that it can."""
    earliest = dict.fromkeys(net.inputs, 1)
    after_cpu = dict(earliest)  # the earliest run, if the CPU works on the blob first
    calls = 0
    for node in net.nodes:
        if node in on_chip:
            run = max((earliest[blob] for blob in node.inputs), default=1)
            calls, runs = max(calls, run), (run, run + 1)
        else:
            runs = (max((after_cpu[blob] for blob in node.inputs), default=1),) * 2
        for blob in node.outputs:
            earliest[blob], after_cpu[blob] = runs
    return calls
