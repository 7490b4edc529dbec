"""A quantised net as the two Caffe files that ``vai_c_caffe`` compiles.

They have the form that ``vai_q_caffe`` writes: a ``FixedNeuron`` rounds each blob in place, and
the caffemodel holds the positions.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from caffe_proto import Array, Net, load_schema, write_net

from ...ir import Blob, Graph, Grid, Grids, Node, ops
from ...quantize.rounded import rounded_weights
from ..bundle import BundledNet
from .int8_steps import position_of

_BITS = 8
_FIELDS = {"FixedParameter": {"bit_width": "int32 = 3", "fix_info": "repeated int32 = 5"}}
"""The fields that only quantised files have."""


def write_deploy_files(net: BundledNet, grids: Grids, prototxt: Path, caffemodel: Path) -> None:
    schema = load_schema("xilinx").with_fields(_FIELDS)
    floats = schema.NetParameter.FromString(net.net.message.SerializeToString())
    message, graph = schema.NetParameter(name=floats.name), net.graph
    layers = {layer.name: layer for layer in floats.layer}
    weights: dict[str, list[Array]] = {}
    positions = _stated_grids(graph, grids)
    pairs: dict[str, list[int]] = {}

    def add_rounding(blob: Blob, writer: str) -> None:
        name = f"{writer if f'{blob.name}_fixed' in weights else blob.name}_fixed"
        wiring = {"name": name, "bottom": [blob.name], "top": [blob.name], "phase": "TRAIN"}
        message.layer.add(**wiring, type="FixedNeuron", fixed_param={"bit_width": _BITS})
        weights[name] = [np.array([position_of(positions[blob])], np.float32)]
        pairs[name] = _pairs([positions[blob]] * 2)

    for blob in graph.inputs:
        shape = {"shape": [{"dim": (1, *blob.shape[1:])}]}
        layer = message.layer.add(name=blob.name, type="Input", top=[blob.name], input_param=shape)
        if stated := net.normalization:  # a program on the board looks it up here
            layer.transform_param.mean_value[:] = stated.mean
            layer.transform_param.scale = stated.scale[0]
        add_rounding(blob, blob.name)
    for node in graph.nodes:
        message.layer.append(layers[node.name])
        message.layer[-1].ClearField("param")  # a shared weight may have a grid for each use
        message.layer[-1].MergeFrom(type(message.layer[-1])(phase="TRAIN"))
        pairs[node.name] = _pairs(positions[blob] for blob in (*node.inputs, node.output))
        if node in grids.weights:
            weights[node.name] = rounded_weights(node, grids).stored_weights()
            pairs[node.name] += [*_pairs(grids.weights[node]), _BITS, 0][:4]  # 0: it has no bias
        if node.output in grids.blobs and not _only_flattens_for_a_product(node, graph):
            add_rounding(node.output, node.name)
    quantized = copy.deepcopy(message)
    for layer in quantized.layer:
        if layer.name in pairs:
            layer.fixed_param.fix_info[:] = pairs[layer.name]
    prototxt.parent.mkdir(parents=True)
    write_net(Net(message, {}), prototxt)
    write_net(Net(quantized, weights), caffemodel=caffemodel)


def _stated_grids(graph: Graph, grids: Grids) -> dict[Blob, Grid]:
    """Give each blob a grid. One inside a layer gets that of the activation behind it."""
    found = {blob: grids.blobs[blob] for blob in graph.blobs() if blob in grids.blobs}
    inside = (node for node in graph.nodes if node.inputs[0] not in grids.blobs)
    return found | {node.inputs[0]: found[node.output] for node in inside}


def _pairs(grids: Iterable[Grid | None]) -> list[int]:
    return [number for grid in grids for number in (_BITS, position_of(grid))]


def _only_flattens_for_a_product(node: Node, graph: Graph) -> bool:
    """The compiler must remove such a Flatten, and does so only if no layer lies in between."""
    if not isinstance(node.op, ops.Flatten):
        return False
    return any(isinstance(reader.op, ops.InnerProduct) for reader in graph.readers()[node.output])
