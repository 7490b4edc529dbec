"""A quantised net as the ``.xmodel`` that ``vai_c_xir`` compiles.

``WRITERS`` is the table. The compiler is closed and finds its layers by pattern, so each entry
writes the operators that the vendor's own quantizer would.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from caffe_proto import Array

from ...ir import Graph, Grids, Node, Op, Shape, ops
from ...ir.shapes import convolved, on_each_axis
from ...quantize.rounded import rounded_weights
from .int8_ops import SIXTH, average_error
from .layers import DeephiResize, GSTiling
from .xir import XirOp, graph_chunks
from .xmodel_builder import Builder, held_shape

Writer = Callable[[Builder, Node, Any], XirOp]
"""Adds the ops for a node, given its op with rounded weights. Gives the unrounded result."""


def write_xmodel(name: str, net: Graph, grids: Grids, path: Path) -> None:
    """Write a net whose blobs have names. Each input and output is the ``fix`` of that name."""
    built = Builder(grids, (blob.name for blob in (*net.inputs, *net.outputs)))
    for blob in net.inputs:
        built.layer = blob.name
        data = built.source("data", held_shape(blob.shape))
        built.tensors[blob] = built.fix(data, grids.blobs[blob], blob.name)
    for node in net.nodes:
        built.layer, blob = node.name, node.output
        result = WRITERS[type(node.op)](built, node, rounded_weights(node, grids))
        if blob in net.outputs and len(blob.shape) == 2:  # it leaves as a vector, not as a pixel
            shape = 1, blob.shape[1]
            result = built.reshape(_rounded(built, result, node), shape)
        if blob in net.outputs:
            result = built.fix(result, grids.blobs[blob], blob.name)
        elif blob in grids.blobs:
            result = _rounded(built, result, node)
        built.tensors[blob] = result
    returned = {"return_ops": [blob.name for blob in net.outputs]}
    with path.open("wb") as file:
        file.writelines(graph_chunks(name, built.ops, returned))


def can_write(net: Graph) -> bool:
    """Tell whether the table has each layer. It lacks those that a user has added."""
    return all(type(node.op) in WRITERS for node in net.nodes)


def _rounded(built: Builder, x: XirOp, node: Node) -> XirOp:
    """Round inside the net, under the name that Xilinx's quantizer and a board's dumps use."""
    if x.type == "fix":
        return x
    return built.fix(x, built.grids.blobs[node.output], built.unused(f"{node.output.name}_fixed"))


def _applied(built: Builder, node: Node, type: str, **attributes: object) -> XirOp:
    """Add one op that reads the node's inputs."""
    inputs = [built.tensors[blob] for blob in node.inputs]
    return built.add(type, held_shape(node.output.shape), inputs, attributes)


def _plain(type: str) -> Writer:
    return lambda built, node, op: _applied(built, node, type)


def _window(kernel: Shape, stride: Shape, pad: Shape) -> dict[str, object]:
    """XIR gives the width before the height."""
    margins = pad[1], pad[1], pad[0], pad[0]
    return {"kernel": kernel[::-1], "stride": stride[::-1], "pad": margins, "pad_mode": "FLOOR"}


def _weighted(
    built: Builder, node: Node, type: str, op: Op, weight: Array, at: ops.Window
) -> XirOp:
    """Add a convolution. ``weight`` is (outputs, inputs of a group, height, width)."""
    x, shape = built.tensors[node.inputs[0]], held_shape(node.output.shape)
    order = (1, 2, 3, 0) if "depthwise" in type else (0, 2, 3, 1)
    arrays = weight.transpose(order), *(bias.array for bias in op.weights[1:])
    weights, *bias = map(built.fix, map(built.const, arrays), built.grids.weights[node])
    attributes = _window(weight.shape[2:], at.stride, at.pad) | {"dilation": at.dilation[::-1]}
    attributes |= {"group": at.groups, "bias_term": bool(bias)}
    attributes |= {"in_dim": x.shape[3], "out_dim": shape[3]}
    return built.add(type, shape, [x], attributes, weights=[weights], bias=bias)


def _convolution(built: Builder, node: Node, op: ops.Convolution) -> XirOp:
    type = "depthwise-conv2d" if op.window.groups > 1 else "conv2d"
    return _weighted(built, node, type, op, op.weight.array, op.window)


def _deconvolution(built: Builder, node: Node, op: ops.Deconvolution) -> XirOp:
    flipped = op.weight.array[:, :, ::-1, ::-1]
    if op.window.groups > 1:
        return _weighted(built, node, "transposed-depthwise-conv2d", op, flipped, op.window)
    return _weighted(built, node, "transposed-conv2d", op, flipped.swapaxes(0, 1), op.window)


def _inner_product(built: Builder, node: Node, op: ops.InnerProduct) -> XirOp:
    """Write the convolution that the chip runs: its kernel is as large as its input."""
    _, height, width, channels = built.tensors[node.inputs[0]].shape
    weight = op.weight.array.reshape(-1, channels, height, width)
    return _weighted(built, node, "conv2d", op, weight, ops.Window())


def _scale(built: Builder, node: Node, op: ops.Scale) -> XirOp:
    weight = op.scale.array.reshape(-1, 1, 1, 1)
    return _weighted(built, node, "depthwise-conv2d", op, weight, ops.Window(groups=len(weight)))


def _pooling(built: Builder, node: Node, op: ops.Pooling) -> XirOp:
    x = node.inputs[0].shape
    whole = on_each_axis(convolved, x[2:], op.kernel, op.stride, op.pad, (1, 1)) == op.sizes(x)
    window = _window(op.kernel, op.stride, op.pad) | {"global": op.is_global(x)}
    window |= {} if whole else {"pad_mode": "CEIL"}
    if op.method == "MAX":
        return _applied(built, node, "maxpool2d", **window)
    window |= {"count_include_pad": True, "count_include_invalid": whole}
    return built.times(_applied(built, node, "avgpool2d", **window), average_error(op.kernel))


def _resize(built: Builder, node: Node, op: DeephiResize) -> XirOp:
    is_linear = op.mode == "linear"
    mode = {"mode": "BILINEAR" if is_linear else "NEAREST", "half_pixel_centers": is_linear}
    scale = op.factors(node.inputs[0].shape)[::-1]
    return _applied(built, node, "resize", scale=scale, align_corners=False, **mode)


def _concat(built: Builder, node: Node, op: ops.Concat) -> XirOp:
    axes = (0, 1, 2) if len(node.output.shape) == 3 else (0, 3, 1, 2)
    return _applied(built, node, "concat", axis=axes[op.axis])


def _reshape(built: Builder, node: Node, op: Op) -> XirOp:
    x, shape = built.tensors[node.inputs[0]], held_shape(node.output.shape)
    return x if x.shape == shape else built.reshape(x, shape)


def _product(built: Builder, node: Node, op: Op) -> XirOp:
    """Multiply two activations. A gate with one value for each channel comes first."""
    factors = sorted((built.tensors[blob] for blob in node.inputs), key=lambda x: x.shape)
    return built.add("mul", held_shape(node.output.shape), factors)


def _hard_sigmoid(built: Builder, node: Node, op: Op) -> XirOp:
    return built.times(_applied(built, node, "hard-sigmoid"), 6 * SIXTH)


WRITERS: dict[type[Op], Writer] = {
    ops.Convolution: _convolution,
    ops.Deconvolution: _deconvolution,
    ops.InnerProduct: _inner_product,
    ops.Scale: _scale,
    ops.Pooling: _pooling,
    ops.EltwiseSum: _plain("add"),
    ops.ReLU: _plain("relu"),
    ops.ReLU6: _plain("relu6"),
    ops.LeakyReLU: lambda built, node, op: _applied(built, node, "leaky-relu", alpha=op.slope),
    DeephiResize: _resize,
    GSTiling: lambda built, node, op: _applied(
        built, node, "gstiling", stride=op.factor, reverse=True
    ),
    ops.Concat: _concat,
    ops.Reshape: _reshape,
    ops.Flatten: _reshape,
    **dict.fromkeys([ops.EltwiseProduct, ops.ScaleBy], _product),
    ops.HardSigmoid: _hard_sigmoid,
}
