"""Cuts a Plan into what the host does before each net, and after the last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...ir import Blob, Graph, HostStep, NetStep, Plan
from ...ir.plan import Port
from .chip import Chip
from .tensors import BoardTensor


@dataclass
class Stage:
    """One function in C. It has a tensor for each input of its graph, and for each output."""

    graph: Graph
    sources: list[BoardTensor]
    targets: list[BoardTensor]

    def keep(self, outputs: Sequence[Blob], targets: Sequence[BoardTensor]) -> None:
        """Compute only these blobs, and drop what they do not need."""
        nodes, _ = self.graph.needed_for(outputs, set(self.graph.inputs))
        read = {*outputs, *(blob for node in nodes for blob in node.inputs)}
        kept = [
            pair for pair in zip(self.graph.inputs, self.sources, strict=True) if pair[0] in read
        ]
        self.graph = Graph([blob for blob, _ in kept], nodes, list(outputs))
        self.sources, self.targets = [tensor for _, tensor in kept], list(targets)


class BoardStep(NamedTuple):
    name: str
    net: int = -1
    stage: Stage | None = None
    """The host's work, if this step does it. That of the steps right before it is included."""


class Staged:
    """A Plan as the board runs it."""

    def __init__(self, plan: Plan, chip: Chip) -> None:
        self.plan, self._chip = plan, chip
        self.inputs = [BoardTensor(name, plan.shapes[name]) for name in plan.inputs]
        self.ports = [self._ports(net) for net in plan.nets]
        """For each net, the tensors of its inputs and then of its outputs."""
        self.steps: list[BoardStep] = []
        self.stages: list[Stage] = []
        """The last gives the model's outputs, and has no targets yet."""
        self._homes = dict(zip(plan.inputs, self.inputs, strict=True))
        self._pixels: dict[str, str] = {}  # what the chip is fed in place of a normalised value
        waiting: list[HostStep] = []
        for place, step in enumerate(plan.steps):
            if isinstance(step, NetStep):
                self._add_net(step, waiting, plan.steps[place + 1 :])
                waiting = []
            elif step.done_by_chip:
                self._pixels[step.writes[0]] = step.reads[0]
                self.steps.append(BoardStep(step.name))
            else:
                waiting.append(step)
        stage = self._stage(waiting, plan.outputs)
        names = [step.name for step in waiting] or [self.steps[-1].name]
        self.steps += [*map(BoardStep, names[:-1]), BoardStep(names[-1], -1, stage)]

    def _add_net(
        self, net: NetStep, hosts: list[HostStep], later: Sequence[HostStep | NetStep]
    ) -> None:
        number, count = self.plan.nets.index(net), len(net.reads)
        inputs, outputs = self.ports[number][:count], self.ports[number][count:]
        reads = {self._pixels.get(name, name) for step in later for name in step.reads}
        written = [name for step in hosts for name in step.writes]
        kept = {
            n: BoardTensor(n, self.plan.shapes[n])
            for n in written
            if n in reads or n in self.plan.outputs
        }
        stage = self._stage(hosts, [*(self._pixels.get(name, name) for name in net.reads), *kept])
        stage.targets = [*inputs, *kept.values()]
        if hosts:
            self.steps += [
                *(BoardStep(step.name) for step in hosts[:-1]),
                BoardStep(hosts[-1].name, -1, stage),
            ]
            for tensor in stage.targets:
                tensor.step = len(self.steps) - 1
        self.steps.append(BoardStep(net.name, number, None if hosts else stage))
        for tensor in outputs:
            tensor.step = len(self.steps) - 1
        self._homes |= kept | dict(zip(net.writes, outputs, strict=True))

    def _stage(self, hosts: Sequence[HostStep], wanted: Sequence[str]) -> Stage:
        needed = dict.fromkeys([*(name for step in hosts for name in step.reads), *wanted])
        given = [name for name in needed if name in self._homes]
        graph = Plan(given, hosts, wanted, self.plan.shapes).joined().clone()
        self.stages.append(Stage(graph, [self._homes[name] for name in given], []))
        return self.stages[-1]

    def _ports(self, net: NetStep) -> list[BoardTensor]:
        def tensor(port: Port, blob: Blob) -> BoardTensor:
            if self._chip.holds_int8 and self.plan.grids:
                position = self.plan.grids.blobs[blob].step_position or 0
                return BoardTensor(port.blob, port.shape, "int8", position, True)
            if net.normalization and self._chip.pixel_layout and blob in net.graph.inputs:
                return BoardTensor(
                    port.blob, port.shape, "uint8", 0, self._chip.pixel_layout == "NHWC"
                )
            return BoardTensor(port.blob, port.shape)

        return list(
            map(tensor, [*net.inputs, *net.outputs], [*net.graph.inputs, *net.graph.outputs])
        )
