"""Other forms of two layers, in which each channel can have a scale of its own."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from ...ir import Graph, Node, Op, Shape, Weight, ops
from ...quantize.linear import Linear
from ...quantize.scheme import Unpinning
from .architecture import Architecture
from .placement import limits

_MOST_TAPS = 16 * 16


def unpinnings(net: Graph, build: Architecture) -> list[Unpinning]:
    readers, writers, found = net.readers(), net.writers(), []
    for node in net.nodes if build.depthwise else ():
        x = node.inputs[0]
        if isinstance(node.op, ops.HardSigmoid) and x in writers and Linear.fitted(writers[x]):
            is_inner = x not in net.outputs and node.output not in net.outputs
            match readers[node.output]:
                case [product] if is_inner and readers[x] == [node, product]:
                    if isinstance(product.op, ops.EltwiseProduct):
                        found.append(
                            Unpinning(node, x, partial(_free_value, net, node, writers[x]))
                        )
        elif isinstance(node.op, ops.Pooling) and (layers := _mean_layers(node, build)):
            found.append(Unpinning(node, node.output, partial(_replace, net, node, layers)))
    return found


def _free_value(net: Graph, gate: Node, writer: Node) -> None:
    """Write a hard swish as ``x / 6 * relu6(x + 3)``. It is as fast, and x may have any scale."""
    layer, channels = Linear.of(writer), gate.output.shape[1]
    assert layer
    writer.op = layer.rescaled(torch.ones(layer.input_shape[1]), torch.full([channels], 1 / 6))
    writer.output.symbol = gate.output.symbol = None
    ramp = _depthwise(torch.full((channels, 1, 1, 1), 6.0), torch.full([channels], 3.0))
    _replace(net, gate, [ramp, ops.ReLU6()])


def _mean_layers(node: Node, build: Architecture) -> list[Op]:
    """Write a global mean as a depthwise layer, behind a pool that makes a large map small."""
    op, shape = node.op, node.inputs[0].shape
    assert isinstance(op, ops.Pooling)
    if op.method != "AVE" or not op.is_global(shape):
        return []
    sides = shape[2:]
    for tile in (n for n in range(1, min(sides)) if not (sides[0] % n or sides[1] % n)):
        kernel: Shape = tuple(side // tile for side in sides)
        if (taps := math.prod(kernel)) <= _MOST_TAPS:
            mean = _depthwise(torch.full((shape[1], 1, *kernel), 1 / taps), torch.zeros(shape[1]))
            pool = [ops.Pooling("AVE", (tile, tile), (tile, tile), (0, 0))] * (tile > 1)
            layers = [*pool, mean]
            if not any(any(limits(layer, [shape], build)) for layer in layers):
                return layers
    return []


def _depthwise(weight: Tensor, bias: Tensor) -> Op:
    return ops.Convolution(Weight(weight), Weight(bias), ops.Window(groups=len(weight)))


def _replace(net: Graph, node: Node, layers: list[Op]) -> None:
    for op in layers[:-1]:
        before = Node.of(op, node.inputs, node.origin)
        net.nodes.insert(net.nodes.index(node), before)
        node.inputs = before.outputs[:]
    node.op = layers[-1]
