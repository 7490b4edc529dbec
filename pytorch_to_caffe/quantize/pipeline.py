"""Nets on the chip and work on the host, joined into one graph."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from caffe_proto import Net

from ..diagnostics.origin import THE_INPUT
from ..ir import Blob, Graph, Node, Shape
from ..ir.op import Unweighted


class Step(NamedTuple):
    """One net, or one piece of work for the host."""

    name: str
    graph: Graph
    reads: Sequence[str]
    """The name of the value that each input of the graph takes."""
    writes: Sequence[str]
    on_chip: bool
    net: Net | None = None
    """Its saved form, which a vendor's simulator and the readers of dumps need."""


class Transfer(Unweighted):
    """Passes a value from one step to the next. It gives every input of a net a writer."""

    shape: Shape

    def infer(self, x: Shape) -> Shape:
        return self.shape

    def run(self, x: Tensor) -> Tensor:
        return x.reshape(self.shape and (-1, *self.shape[1:]))

    def keeps_samples_apart(self, x: Shape) -> bool:
        return True


@dataclass(frozen=True)
class Pipeline:
    """Steps in the order that they run. A plain export is a pipeline of one step."""

    inputs: Sequence[str]
    steps: Sequence[Step]
    outputs: Sequence[str]
    shapes: Mapping[str, Shape]
    """The shapes of at least the inputs and the outputs."""
    any_batch: bool = False
    """Every step takes any leading size, and treats each row on its own."""

    @classmethod
    def of(cls, graph: Graph, net: Net | None = None, shapes: Sequence[Shape] = ()) -> Pipeline:
        """Wrap one net. ``shapes`` are the model's own, of the inputs and then of the outputs."""
        ends = [*graph.inputs, *graph.outputs]
        names = [blob.name or str(number) for number, blob in enumerate(ends)]
        reads, writes = names[: len(graph.inputs)], names[len(graph.inputs) :]
        of_name = dict(zip(names, shapes or [blob.shape for blob in ends], strict=True))
        step = Step("", graph, reads, writes, True, net)
        return cls(reads, [step], writes, of_name, graph.batch_fixed_by is None)

    @property
    def nets(self) -> list[Step]:
        return [step for step in self.steps if step.on_chip]

    def clone(self) -> Pipeline:
        return replace(self, steps=[step._replace(graph=step.graph.clone()) for step in self.steps])

    def up_to(self, step: Step) -> Graph:
        """Make the graph that gives a step its inputs."""
        before = list(itertools.takewhile(lambda other: other is not step, self.steps))
        taken = {name: blob.shape for name, blob in zip(step.reads, step.graph.inputs, strict=True)}
        return Pipeline(self.inputs, before, step.reads, {**self.shapes, **taken}).joined()

    def joined(self) -> Graph:
        """Make one graph of all steps. It holds their own nodes and blobs, not copies."""
        values = {name: Blob(self.shapes[name]) for name in self.inputs}
        whole = Graph(list(values.values()))

        def hand_over(name: str, blob: Blob) -> Blob:
            node = Node(Transfer(blob.shape), [values[name]], [blob], THE_INPUT, name=blob.name)
            whole.nodes.append(node)
            return blob

        for step in self.steps:
            for name, blob in zip(step.reads, step.graph.inputs, strict=True):
                hand_over(name, blob)
            whole.nodes += step.graph.nodes
            values.update(zip(step.writes, step.graph.outputs, strict=True))
        whole.outputs = [hand_over(name, Blob(self.shapes[name])) for name in self.outputs]
        return whole
