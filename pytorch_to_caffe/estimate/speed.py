"""What a layer costs on a chip."""

from __future__ import annotations

from ..ir import Graph, Node, ops
from .cost import elements

_ONLY_ADDRESSES = (ops.Constant, ops.Reshape, ops.Flatten, ops.Concat, ops.Dropout)
_FUSED = (ops.ReLU, ops.ReLU6, ops.LeakyReLU, ops.BatchNorm)


class Speed:
    """The time of a chip's layers. This one stands for any small accelerator.

    Its times only rank the ways to split a model. A subclass that was fitted on a real chip's
    times says so in ``basis``, and only then are they shown.
    """

    basis: str | None = None
    """A sentence for users: what the times assume, and how good they are."""
    layer_overhead_ms = 0.0033

    def layer_ms(self, node: Node) -> float:
        """Give the time of one node. Activations and norms run inside the layer before them."""
        if isinstance(node.op, (*_ONLY_ADDRESSES, *_FUSED)):
            return 0.0
        moved = elements([*node.inputs, *node.outputs]) + sum(w.size for w in node.op.weights)
        return self.layer_overhead_ms + max(self.computing_ms(node), self.moving_ms(moved))

    def layers_ms(self, net: Graph) -> dict[Node, float]:
        """Give the time of each node of a net in the target's layers."""
        norms = {node.output for node in net.nodes if isinstance(node.op, ops.BatchNorm)}
        return {
            node: 0.0
            if isinstance(node.op, ops.Scale) and node.inputs[0] in norms
            else self.layer_ms(node)
            for node in net.nodes
        }

    def computing_ms(self, node: Node) -> float:
        return node.macs / 2e8

    def moving_ms(self, size: int) -> float:
        """Give the time to read or write this many bytes."""
        return size / 4e6
