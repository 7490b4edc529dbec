"""Lets each channel of a squeeze-and-excite gate fill its range.

A gate that stays near 0.03 has only four of its 128 steps. So it is scaled up, and the layers that
read the product are scaled down.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch

from ..ir import Blob, Graph, Node, ops
from .linear import Linear
from .statistics import Channels

_ROOM = 1.25  # a gate that saturates changes a whole channel
_MOST = 32.0
_LEFT = 0.5  # of the noise, at most


def widen_gates(net: Graph, channels: Mapping[Blob, Channels]) -> None:
    """Change a net in place. Its values stay the same while each gate stays within its reach."""
    readers, writers = net.readers(), net.writers()

    def private_writer(blob: Blob) -> Node | None:
        return writers.get(blob) if len(readers[blob]) == 1 and blob not in net.outputs else None

    for product in (node for node in net.nodes if isinstance(node.op, ops.ScaleBy)):
        chain = [private_writer(product.inputs[1])]
        while chain[-1] and isinstance(chain[-1].op, (ops.Flatten, ops.HardSigmoid)):
            chain.append(private_writer(chain[-1].inputs[0]))
        *between, writer = chain
        layers = list(map(Linear.fitted, readers[product.output]))
        before = writer and Linear.fitted(writer)
        if not (writer and before and all(layers)) or product.output in net.outputs:
            continue
        gate = channels[product.inputs[1]]
        factors = (1 / (_ROOM * gate.needed.abs().amax(0))).clamp(1, _MOST).float()
        if (gate.gain / factors**2).sum() > _LEFT * gate.gain.sum():
            continue
        writer.op = before.rescaled(torch.ones(before.input_shape[1]), factors)
        if any(node and isinstance(node.op, ops.HardSigmoid) for node in between):
            scaled = Linear(writer.op, before.input_shape)  # type: ignore[arg-type]
            writer.op = scaled.with_added_bias(3 * factors - 3)  # it stays shut at the same place
        for node, layer in zip(readers[product.output], filter(None, layers), strict=True):
            node.op = layer.rescaled(factors, torch.ones(node.output.shape[1]))
        for node in (product, *filter(None, chain)):
            node.output.symbol = None
