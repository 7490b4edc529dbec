"""Finds the smooth activations of a graph, whether they are one node or were written by hand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ...ir import Blob, Graph, Node, Op, Weight, ops
from ...ir.op import Elementwise

_SELF_GATED = (ops.Swish, ops.HardSwish, ops.Gelu, ops.TanhGelu, ops.Mish)
_SQUASHING = (ops.Sigmoid, ops.TanH)
_HARD = (ops.HardSwish, ops.HardSigmoid, ops.ReLU, ops.ReLU6, ops.Clamp, ops.Affine, ops.Multiply)


class Activation(NamedTuple):
    """A function of each element of ``source``. The last of its ``nodes`` gives the result."""

    source: Blob
    nodes: list[Node]
    axis: int
    """Where the channels are."""

    def __call__(self, x: Tensor) -> Tensor:
        values = {self.source: x}
        for node in self.nodes:
            (values[node.output],) = node.op.outputs(*(values[blob] for blob in node.inputs))
        return values[self.nodes[-1].output]

    @property
    def is_self_gated(self) -> bool:
        """Whether it is ``x`` times a gate. If not, it is a sigmoid or a tanh."""
        return not isinstance(self.nodes[-1].op, _SQUASHING)

    @property
    def is_hard(self) -> bool:
        return all(isinstance(node.op, _HARD) for node in self.nodes)

    def per_channel(self, scale: Tensor, shift: Tensor) -> Op:
        """Make a layer that scales and shifts, and that no pass merges with the one before it."""
        if (len(self.source.shape), self.axis) != (4, 1):
            return ops.Scale(self.axis, Weight(scale), Weight(shift))
        kernel, window = Weight(scale.reshape(-1, 1, 1, 1)), ops.Window(groups=len(scale))
        return ops.Convolution(kernel, Weight(shift), window)


def smooth_activations(graph: Graph, inner_only: bool, with_gates: bool) -> Iterator[Activation]:
    """Find the activations that simpler ones may replace.

    A Sigmoid or a TanH counts only if weights follow it, and as the gate of a product only
    ``with_gates``. With ``inner_only``, weights must follow any other activation too.
    """
    writers, readers, inner = graph.writers(), graph.readers(), before_weights(graph)
    for node in graph.nodes:
        is_inner = not inner.isdisjoint(node.outputs)
        if isinstance(node.op, _SQUASHING):
            is_gate = _reaches_product(node.output, readers)
            chain = [node] if is_inner and (with_gates or not is_gate) else None
        elif inner_only and not is_inner:
            continue
        elif isinstance(node.op, ops.Multiply):
            a, b = node.inputs
            chain = _self_gate(node, a, b, writers) or _self_gate(node, b, a, writers)
        else:
            chain = [node] if isinstance(node.op, _SELF_GATED) else None
        if chain and (source := chain[0].inputs[0]).shape and not source.infinite:
            activation = Activation(source, chain, _channel_axis(source, writers))
            if _fits_relus(activation):
                yield activation


def before_weights(graph: Graph) -> set[Blob]:
    """Find the blobs that some layer with weights depends on."""
    found: set[Blob] = set()
    for node in reversed(graph.nodes):
        if node.macs or not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return found


def _is_plain_function(node: Node) -> bool:
    return isinstance(node.op, Elementwise) and not node.op.weights


def _reaches_product(blob: Blob, readers: Mapping[Blob, list[Node]]) -> bool:
    """Tell whether a blob is multiplied with another, perhaps after a change of shape."""
    return any(
        isinstance(reader.op, ops.Multiply)
        or (
            isinstance(reader.op, (ops.Reshape, ops.Tile, ops.Affine))
            and _reaches_product(reader.output, readers)
        )
        for reader in readers[blob]
    )


def _self_gate(
    product: Node, x: Blob, gate: Blob, writers: Mapping[Blob, Node]
) -> list[Node] | None:
    """Read a product as ``x * g(x)``, as in ``x * sigmoid(x)`` or ``x * relu6(x + 3)``."""
    chain = [product]
    while gate is not x:
        if (writer := writers.get(gate)) is None or not _is_plain_function(writer):
            return None
        chain.append(writer)
        gate = writer.inputs[0]
    return chain[::-1]


def _fits_relus(activation: Activation) -> bool:
    """Tell whether it is flat far to the left and straight far to the right, as any such sum is."""
    far = activation(torch.tensor([-80.0, -40.0, 40.0, 60.0, 80.0]))
    return bool((far[0] - far[1]).abs() < 1e-3 and (far[2] - 2 * far[3] + far[4]).abs() < 1e-3)


def _channel_axis(source: Blob, writers: Mapping[Blob, Node]) -> int:
    writer = writers.get(source)
    is_last = len(source.shape) == 1 or (writer and isinstance(writer.op, ops.InnerProduct))
    return len(source.shape) - 1 if is_last else 1
