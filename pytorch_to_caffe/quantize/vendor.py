"""Runs a plan's nets in the vendor's own simulator."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Array

from ..ir import Graph, NetStep, Node, Plan, Shape, Step
from ..ir.op import Unweighted
from ..ir.weight import as_array
from .rounded import Inputs
from .scheme import Simulator

Blobs = dict[str, Array]


class _WholeNet(Unweighted):
    net: Graph
    forward: Callable[[Blobs], Blobs]

    def infer(self, *shapes: Shape) -> list[Shape]:
        return [blob.shape for blob in self.net.outputs]

    def run(self, *inputs: Tensor) -> list[Tensor]:
        got = self.forward(by_name(self.net, inputs))
        arrays = (np.array(got[b.name], np.float32).reshape(b.shape) for b in self.net.outputs)
        return list(map(torch.from_numpy, arrays))

    def keeps_samples_apart(self, *shapes: Shape) -> bool:
        return False


class VendorNet:
    """Takes batches of exactly the example's size. The simulator stays open while this lives."""

    def __init__(
        self, plan: Plan, simulator: Simulator, batches: Callable[[], Iterable[Inputs]]
    ) -> None:
        opened = ExitStack()
        weakref.finalize(self, opened.close)
        done: list[Step] = []
        for step in plan.steps:
            if isinstance(step, NetStep) and step.net:
                reaching = plan.up_to(step)  # in float, as the folder's tensors are
                fed = (by_name(step.graph, reaching.run(*inputs)) for inputs in batches())
                forward = opened.enter_context(simulator.calibrated(step.net, fed))
                graph = step.graph.clone()
                op, origin = _WholeNet(step.graph, forward), graph.nodes[0].origin
                graph.nodes = [Node(op, graph.inputs, graph.outputs, origin)]
                step = replace(step, graph=graph)
            done.append(step)
        self._graph = replace(plan, steps=done).joined()

    def run(self, *inputs: Tensor) -> list[Tensor]:
        return self._graph.run(*inputs)


def by_name(net: Graph, inputs: Inputs) -> Blobs:
    return {blob.name: as_array(x) for blob, x in zip(net.inputs, inputs, strict=True)}
