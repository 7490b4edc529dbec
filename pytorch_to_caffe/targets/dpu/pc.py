"""The quantised nets as the tables that ``pc.c`` runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ...backend.board import PcNets
from ...backend.host.c.body import Arena
from ...backend.host.c.syntax import array, braced
from ...backend.host.c.views import Buffer
from ...backend.host.ops import layout, reductions
from ...backend.host.ops.table import writes
from ...backend.host.writer import T, Writer
from ...ir import Blob, Graph, Grids, Node, Plan, ops
from ...quantize.linear import Linear
from .int8 import VotedAverage
from .int8_ops import average_error, layers_of
from .int8_steps import position_of
from .layers import DeephiResize, GSTiling
from .xmodel_builder import held_shape

Fields = dict[str, Any]

_ACTIVATIONS = {ops.ReLU: "RELU", ops.ReLU6: "RELU6", ops.LeakyReLU: "LEAKY"}
_KINDS = {
    ops.EltwiseSum: "SUM",
    ops.EltwiseProduct: "PRODUCT",
    ops.ScaleBy: "PRODUCT",
    ops.HardSigmoid: "HARD_SIGMOID",
    GSTiling: "TILING",
}


def int8_nets(plan: Plan) -> PcNets:
    assert plan.grids
    weights, tables = bytearray(), []
    nets = [_Net(net.graph, plan.grids, weights) for net in plan.nets]
    for number, net in enumerate(nets):
        rows = "".join(
            f"    {braced(f'.{k} = {x}' for k, x in row.items())},\n" for row in net.layers
        )
        tables.append(f"static const layer LAYERS_{number}[] = {{\n{rows}}};")
    rows = "".join(
        f"    {braced([len(n.layers), f'LAYERS_{k}', n.ports])},\n" for k, n in enumerate(nets)
    )
    nodes = [node for net in plan.nets for node in net.graph.nodes]
    sizes = {
        "WEIGHT_BYTES": len(weights),
        "ARENA_BYTES": max(net.arena.size for net in nets),
        "MOST_CHANNELS": max(node.output.shape[1] for node in nodes),
        "MOST_COLUMNS": max(x.matrix.shape[2] if (x := Linear.of(node)) else 1 for node in nodes),
        "MOST_INPUTS": max(2, *(len(node.inputs) for node in nodes)),
    }
    defines = "\n".join(f"#define {name} {size}" for name, size in sizes.items())
    filled = "\n\n".join([defines, *tables, f"static const net_layers NETS[] = {{\n{rows}}};"])
    source = Path(__file__).with_name("pc.c").read_text("utf-8").replace("/* TABLES */", filled)
    return PcNets(source, bytes(weights), "in the DPU's own arithmetic, bit for bit as simulated")


class _Net:
    def __init__(self, net: Graph, grids: Grids, weights: bytearray) -> None:
        self._grids, self._weights, self.arena = grids, weights, Arena()
        self._buffers: dict[Blob, Buffer] = {}
        self._places: dict[Blob, int] = {}
        self.layers: list[Fields] = []
        layers = layers_of(net)
        last_reader = {blob: node for node, _ in layers for blob in node.inputs}
        for blob in net.inputs:
            self._take(blob)
        for node, last in layers:
            self._take(last.output)
            common = {
                "activation": _ACTIVATIONS.get(type(last.op), "NONE"),
                "output": self._map(last.output),
            }
            self.layers += [common | fields for fields in self._layers(node, last.output)]
            for blob in node.inputs:
                if last_reader[blob] is node and blob not in net.outputs:
                    self.arena.free(self._buffers[blob])
        self.ports = array("const map", [self._map(blob) for blob in (*net.inputs, *net.outputs)])

    def _take(self, blob: Blob) -> None:
        self._buffers[blob] = Buffer(blob.name, math.prod(blob.shape[1:]))
        self._places[blob] = self.arena.take(self._buffers[blob])

    def _map(self, blob: Blob, like: Blob | None = None) -> str:
        sizes = (1, *held_shape((like or blob).shape)[1:])[-3:]
        return braced([self._places[blob], *sizes, position_of(self._grids.blobs[blob])])

    def _reading(self, blobs: list[Blob], like: Blob | None = None) -> Fields:
        maps = array("const map", [self._map(blob, like) for blob in blobs])
        return {"input_count": len(blobs), "inputs": maps}

    def _layers(self, node: Node, result: Blob) -> Iterator[Fields]:
        inputs = self._reading(node.inputs)
        match op := node.op:
            case ops.Weighted() | ops.Scale():
                yield inputs | self._weighted(node)
            case ops.Pooling():
                kind = {"kind": "MAXIMUM" if op.method == "MAX" else "AVERAGE"}
                window = _window(op.kernel, ops.Window(op.stride, op.pad))
                yield kind | inputs | window | {"factor": average_error(op.kernel)}
            case ops.Concat():
                axis = {2: [2], 3: [1, 2], 4: [2, 0, 1]}[len(result.shape)][op.axis - 1]
                starts = itertools.accumulate((x.shape[op.axis] for x in node.inputs), initial=0)
                for blob, start in zip(node.inputs, starts, strict=False):
                    corner = braced(start * (n == axis) for n in range(3))
                    yield {"kind": "COPY", **self._reading([blob]), "corner": corner}
            case DeephiResize():
                yield {"kind": "BILINEAR" if op.mode == "linear" else "NEAREST", **inputs}
            case _ if type(op) in _KINDS:
                yield {"kind": _KINDS[type(op)], **inputs}
            case _:  # a change of shape, or an activation alone
                yield {"kind": "COPY", **self._reading(node.inputs, result)}

    def _weighted(self, node: Node) -> Fields:
        op, layer, (grid, *bias_grid) = node.op, Linear.of(node), self._grids.weights[node]
        assert layer and grid
        matrix, window, kernel = (
            layer.by_channel,
            ops.Window(),
            (*node.inputs[0].shape[2:], 1, 1)[:2],
        )
        if isinstance(op, ops.Sliding):
            window, kernel = op.window, op.kernel
        is_transposed, is_depthwise = isinstance(op, ops.Deconvolution), layer.groups > 1
        matrix = matrix.flip(3) if is_transposed else matrix  # a Linear has its taps reversed
        matrix = matrix[:, 0, 0].T if is_depthwise else matrix[0].mT
        bias = torch.zeros(node.output.shape[1]) if layer.bias is None else layer.bias
        fields = {"kind": "DEPTHWISE" if is_depthwise else "CONVOLUTION"}
        fields |= _window((1, 1) if isinstance(op, ops.Scale) else kernel, window)
        fields["is_transposed"] = str(int(is_transposed))
        for name, values, own in ("weight", matrix, grid), ("bias", bias, (*bias_grid, grid)[0]):
            assert own
            place = "weights" if name == "weight" else "biases"
            fields |= {place: str(len(self._weights)), f"{name}_position": str(position_of(own))}
            self._weights += (
                (own.round(values) * 2.0 ** position_of(own)).to(torch.int8).numpy().tobytes()
            )
        return fields


def _window(kernel: tuple[int, ...], window: ops.Window) -> Fields:
    sizes = kernel, window.stride, window.pad, window.dilation
    return dict(zip(("kernel", "stride", "pad", "dilation"), map(braced, sizes), strict=True))


# A net that the vendor's quantizer is to quantise runs as generated C, which needs these two.
@writes(GSTiling)
def _tiling(w: Writer[T], op: GSTiling, x: T) -> T:
    cells = w.reshape(x, (x.shape[0], op.factor**2, x.shape[1] // op.factor**2, *x.shape[2:]))
    return layout.depth_to_space(w, op, w.reshape(w.transpose(cells, (0, 2, 1, 3, 4)), x.shape))


@writes(VotedAverage)
def _voted_average(w: Writer[T], op: VotedAverage, x: T) -> T:
    return w.formula("{} * {}", reductions.pool(w, op, x), average_error(op.kernel))
