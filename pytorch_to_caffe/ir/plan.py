"""The steps of a deployment, and the values that pass between them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from . import Graph, Shape


@dataclass(frozen=True)
class Port:
    """An input or an output of a net."""

    value: str
    """Its name in the plan."""
    blob: str
    """Its name in the prototxt."""
    shape: Shape
    """Its shape in the prototxt. The value has the same elements in the same order."""


@dataclass(frozen=True, eq=False)
class NetStep:
    """One net on the chip, saved as ``NAME.prototxt`` and ``NAME.caffemodel``."""

    name: str
    inputs: list[Port]
    outputs: list[Port]


@dataclass(frozen=True, eq=False)
class HostStep:
    """Work for the host. The graph knows no target, and each of its blobs has a name."""

    name: str
    graph: Graph
    reasons: list[str] = field(default_factory=list)
    done_by_chip: bool = False
    """It normalises an image as the chip itself does, so a program on the board leaves it out."""


Step = NetStep | HostStep
Forward = Callable[[str, dict[str, Tensor]], Mapping[str, Tensor]]
"""Runs the net of this name on these blobs, and gives its output blobs."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps in the order that they run. They pass values on by name, and write each only once."""

    inputs: list[str]
    steps: list[Step]
    outputs: list[str]
    """In the model's order. One may be there twice, or be an input."""
    shapes: dict[str, Shape]
    """The shape of each value: the inputs, and all that any step gives."""

    def run(self, forward: Forward, *inputs: Tensor) -> list[Tensor]:
        """Run the host's steps in PyTorch, and the nets by ``forward``."""
        values = {name: x.float() for name, x in zip(self.inputs, inputs, strict=True)}
        last_reader = {name: step for step in self.steps for name in reads(step)}
        for step in self.steps:
            if isinstance(step, HostStep):
                results = step.graph.run(*(values[name] for name in reads(step)))
            else:
                fed = {port.blob: values[port.value].reshape(port.shape) for port in step.inputs}
                got = forward(step.name, fed)
                results = [got[port.blob] for port in step.outputs]
            for name, result in zip(writes(step), results, strict=True):
                values[name] = result.reshape(self.shapes[name])
            for name in set(reads(step)).difference(self.outputs):
                if last_reader[name] is step:
                    del values[name]
        return [values[name] for name in self.outputs]


def reads(step: Step) -> list[str]:
    """Name the values that a step takes."""
    if isinstance(step, HostStep):
        return [blob.name for blob in step.graph.inputs]
    return [port.value for port in step.inputs]


def writes(step: Step) -> list[str]:
    """Name the values that a step gives."""
    if isinstance(step, HostStep):
        return [blob.name for blob in step.graph.outputs]
    return [port.value for port in step.outputs]
