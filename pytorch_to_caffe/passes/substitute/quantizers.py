"""Finds the fake quantisers of a graph, whether they are one node or were written by hand.

One that is written by hand is known by what it computes, and not by its nodes. It scales its input,
rounds it, and scales it back, so that each value goes to the nearest of some evenly spaced levels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ...ir import Blob, Graph, Node, ops
from ...ir.op import Elementwise
from .activations import before_weights

_STEPS = range(14, 2**16)  # from 4 bits; with fewer, the rounding is the model's activation
_MOST_NODES = 48
_FAR = 1e9


class Quantizer(NamedTuple):
    """Rounds ``source`` to levels from ``low`` to ``high``. Its last node gives the result."""

    source: Blob
    nodes: list[Node]
    low: Tensor
    high: Tensor
    """Both broadcast to the source."""
    steps: int

    @property
    def step(self) -> Tensor:
        return (self.high - self.low) / self.steps

    @property
    def result(self) -> Blob:
        return self.nodes[-1].output


def find_quantizers(graph: Graph) -> list[Quantizer]:
    """List the fake quantisers.

    Those written by hand count only if weights follow at least one. Otherwise they may well be the
    model's way to round its results.
    """
    found = [_of_node(node) for node in graph.nodes if isinstance(node.op, ops.FakeQuantize)]
    if roundings := [node for node in graph.nodes if isinstance(node.op, (ops.Round, ops.Floor))]:
        search, taken = _Search(graph), set[Node]()
        for rounding in roundings:
            if rounding not in taken and (quantizer := search.around(rounding)):
                found.append(quantizer)
                taken.update(quantizer.nodes)
        if before_weights(graph).isdisjoint(quantizer.result for quantizer in found):
            return [quantizer for quantizer in found if taken.isdisjoint(quantizer.nodes)]
    return found


def _of_node(node: Node) -> Quantizer:
    op = node.op
    assert isinstance(op, ops.FakeQuantize)
    low, high = ((level - op.zero.tensor) * op.scale.tensor for level in (op.low, op.high))
    return Quantizer(node.inputs[0], [node], low, high, op.high - op.low)


class _Search:
    def __init__(self, graph: Graph) -> None:
        self._writers, self._readers = graph.writers(), graph.readers()
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._constants = {
            node.output: node.op.value.tensor
            for node in graph.nodes
            if isinstance(node.op, ops.Constant)
        }

    def around(self, rounding: Node) -> Quantizer | None:
        """Find the quantiser that a rounding is part of, from the latest source that gives one."""
        sources = list(rounding.inputs)
        for source in sources:
            nodes = self._functions_of(source)
            if rounding in nodes and (found := list(self._quantizers(source, nodes, rounding))):
                # The last that does the same takes in a straight-through x + (q - x) too.
                return [each for each in found if each.steps == found[0].steps][-1]
            writer = self._writers.get(source)
            if writer and _is_pointwise(writer) and len(sources) < _MOST_NODES:
                sources += [b for b in writer.inputs if b not in (*sources, *self._constants)]
        return None

    def _functions_of(self, source: Blob) -> list[Node]:
        """Find the nodes in which each element depends only on the same element of a blob."""
        nodes: list[Node] = []
        known = [source]
        for blob in known:
            for node in self._readers[blob]:
                is_ready = all(b in known or self._is_constant(b, source) for b in node.inputs)
                if is_ready and _is_pointwise(node) and node not in nodes:
                    nodes.append(node)
                    known.append(node.output)
            if len(nodes) > _MOST_NODES:
                break
        return sorted(nodes, key=self._positions.__getitem__)

    def _is_constant(self, blob: Blob, source: Blob) -> bool:
        """Tell whether a blob is a constant that is the same for each sample of the source."""
        lacks_batch = len(blob.shape) < len(source.shape) or blob.shape[:1] == (1,)
        return blob in self._constants and lacks_batch

    def _quantizers(self, source: Blob, nodes: list[Node], rounding: Node) -> Iterator[Quantizer]:
        def run(nodes: list[Node], x: Tensor) -> dict[Blob, Tensor]:
            values = {source: x}
            for node in nodes:
                inputs = (values[b] if b in values else self._constants[b] for b in node.inputs)
                (values[node.output],) = node.op.outputs(*inputs)
            return values

        column = (-1, *[1] * (len(source.shape) - 1))  # the trial values lie along the batch axis
        limits = run(nodes, torch.tensor([-_FAR, _FAR], dtype=torch.float64).reshape(column))
        for end in range(nodes.index(rounding) + 1, len(nodes)):
            part, result = nodes[: end + 1], nodes[end].output
            low, high = limits[result].chunk(2)
            counts = run(part, limits[result])[rounding.output].diff(dim=0).unique()
            if len(counts) > 1 or not counts.isfinite().all() or int(counts) not in _STEPS:
                continue
            steps = int(counts)
            found = Quantizer(source, part, low, high, steps)
            levels = torch.linspace(-steps, 2 * steps, 97).round().reshape(column)
            nearby = torch.cat([levels - 0.4, levels + 0.4])
            got = (run(part, low + found.step * nearby)[result] - low) / found.step
            is_nearest = (got - nearby.round().clamp(0, steps)).abs().max() < 0.05
            if is_nearest and ((found.step - 1).abs() > 1e-6).any():  # else it makes integers
                yield found._replace(low=low.float(), high=high.float())


def _is_pointwise(node: Node) -> bool:
    """Tell whether a node works element by element, and treats all samples alike."""
    op, shape = node.op, node.outputs[0].shape
    if isinstance(op, (ops.Scale, ops.Bias)):
        return op.axis > 0
    if isinstance(op, ops.Broadcasting):
        return len(shape) > 1 and shape in node.input_shapes
    return isinstance(op, Elementwise) and not op.weights and len(shape) > 1
