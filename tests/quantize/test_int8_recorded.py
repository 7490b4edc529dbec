"""The DPU's simulation against what the real ``vai_q_caffe`` made of small nets."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pytorch_to_caffe.diagnostics import THE_MODEL
from pytorch_to_caffe.ir import Blob, Graph, NetStep, Node, Plan, Weight, ops
from pytorch_to_caffe.quantize.calibration import calibrated, prepared
from pytorch_to_caffe.quantize.rounded import RoundedNet
from pytorch_to_caffe.targets.dpu.int8 import DpuScheme
from pytorch_to_caffe.targets.dpu.int8_steps import Steps
from pytorch_to_caffe.targets.dpu.layers import DeephiResize, GSTiling
from tests.vitis_recordings import NAMES, recording


class SpaceToDepth(GSTiling):
    """The direction of GSTiling that no export writes."""

    def infer(self, x):
        return x[0], x[1] * self.factor**2, x[2] // self.factor, x[3] // self.factor

    def run(self, x):
        cells = F.pixel_unshuffle(x, self.factor).unflatten(1, (-1, self.factor**2))
        return cells.transpose(1, 2).flatten(1, 2)


class Truncated(Steps):
    """The input in the quantizer's own test. A board's host rounds it instead."""

    def whole(self, steps):
        return steps.trunc()


def op_of(layer, weights, x):
    first, second, *_ = *map(Weight, weights), None, None
    match layer.type:
        case "Convolution" | "Deconvolution":
            p = layer.convolution_param
            window = ops.Window((*(p.stride or [1]),) * 2, (*(p.pad or [0]),) * 2, (1, 1), p.group)
            return getattr(ops, layer.type)(first, second, window)
        case "Pooling":
            p = layer.pooling_param
            kernel = (p.kernel_h or p.kernel_size, p.kernel_w or p.kernel_size)
            kernel = x[2:] if p.global_pooling else kernel
            return ops.Pooling(["MAX", "AVE"][p.pool], kernel, (p.stride,) * 2, (p.pad,) * 2)
        case "ReLU" if layer.relu_param.negative_slope:
            return ops.LeakyReLU(layer.relu_param.negative_slope)
        case "InnerProduct":
            return ops.InnerProduct(first, second)
        case "Scale":
            return ops.Scale(1, first, second)
        case "BatchNorm":
            return ops.BatchNorm(first, second, layer.batch_norm_param.eps)
        case "Concat" | "Softmax":
            return getattr(ops, layer.type)(1)
        case "Eltwise":
            return ops.EltwiseSum()
        case "Permute":
            return ops.Transpose(tuple(layer.permute_param.order))
        case "Reshape":
            return ops.Reshape((x[0], x[1] // 4, 4))
        case "Slice":
            (point,) = layer.slice_param.slice_point
            return ops.Slice(1, (point, x[1] - point))
        case "DeephiResize":
            p = layer.deephi_resize_param
            mode = "nearest" if p.resize_type == p.NEAREST else "linear"
            return DeephiResize(mode, (x[2] * int(p.scale_h), x[3] * int(p.scale_w)))
        case "GSTiling":
            p = layer.gs_tiling_param
            return (GSTiling if p.reverse else SpaceToDepth)(p.stride)
        case "Dropout":
            return ops.Dropout(0.5)
    return getattr(ops, layer.type)()


def graph_of(recorded):
    blobs = {"data": Blob(recorded.input.shape, name="data")}
    graph = Graph([blobs["data"]])
    for layer in recorded.net.message.layer[1:]:
        inputs = [blobs[name] for name in layer.bottom]
        op = op_of(layer, recorded.net.weights.get(layer.name, ()), inputs[0].shape)
        graph.nodes.append(node := Node.of(op, inputs, THE_MODEL))
        node.name = layer.name
        for blob, name in zip(node.outputs, layer.top, strict=True):
            blob.name, blobs[name] = name, blob
    graph.outputs = [blob for blob in blobs.values() if not graph.readers()[blob]]
    return graph


@pytest.mark.parametrize("name", NAMES)
def test_the_simulation_is_the_real_quantizer(name):
    recorded = recording(name)
    scheme = DpuScheme(recorded.method)
    plan = prepared(Plan.of(NetStep("", graph_of(recorded), (), ())), scheme)
    grids = calibrated(plan, scheme, ([torch.from_numpy(x)] for x in recorded.calibration))
    (data,) = plan.nets[0].graph.inputs
    grids.blobs[data] = Truncated(grids.blobs[data].position)
    net = RoundedNet(replace(plan, grids=grids), scheme)

    positions = {blob.name: grid.position for blob, grid in net.grids.items()}
    assert positions == {blob: position for blob, (_, position) in recorded.nodes.items()}

    weighted = {node.name: op.weights for node, op in net.ops.items() if op.weights}
    assert weighted.keys() == recorded.rounded.keys()
    for layer, weights in weighted.items():
        for weight, real in zip(weights, recorded.rounded[layer], strict=True):
            np.testing.assert_array_equal(weight.array.ravel(), real.ravel(), err_msg=layer)

    values = {blob.name: x for blob, x in net.values(torch.from_numpy(recorded.input)).items()}
    assert recorded.blobs
    for blob, real in recorded.blobs.items():  # a step is at least 1/128 of a value
        np.testing.assert_allclose(values[blob].flatten(), real.ravel(), 1e-5, 1e-6, err_msg=blob)

    moved = [re.search(r"(\w+) of (\w+) from (-?\d+) to", text) for text in net.warnings()]
    real = [re.search(r"(\w+)'s (\w+) value.* from (-?\d+) to", text) for text in recorded.warnings]
    harmless = ("bias", "32767"), ("weight", "32767")  # zeros are the same at any position
    assert [(m[2], m[1].replace("weights", "weight"), m[3]) for m in moved if m] == [
        m.groups() for m in real if m.groups()[1:] not in harmless
    ]
