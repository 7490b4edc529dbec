"""Reports built from rows, for what no small export gives: a deployment, INT8, a huge net."""

import math

from pytorch_to_caffe.quantize.rows import Agreement, Int8Row
from pytorch_to_caffe.report import Report
from pytorch_to_caffe.report.modules import module_totals, module_tree
from pytorch_to_caffe.report.rows import Call, LayerRow, StepRow


def layer(name, *bottoms, type="Convolution", module=None, **fields):
    module = name if module is None else module
    origin = Call(module, "conv2d", "F.conv2d", "/src/net.py", 7, "y = self.conv(x)")
    figures = {"absorbed": [], "parameters": 10, "macs": 1000, "blob_bytes": 256} | fields
    return LayerRow(
        name, type, origin, bottoms=list(bottoms), tops=[name], shapes=[(1, 4, 4, 4)], **figures
    )


def report_of(layers, name="Net", **fields):
    paths = [row.module.split(".") for row in layers]
    types = {".".join(path[:n]): "Module" for path in paths for n in range(len(path) + 1)}
    tree, totals = module_tree(types, layers), module_totals(types, layers, 1)
    return Report(name, "dpu", layers, tree, None, totals, {}, None, [], **fields)


def deployment(mark=""):
    """Two nets with a gate between them, and a tail. ``mark`` goes into all free text."""
    net1, gate, net2, tail = (name + mark for name in ("net1", "gate", "net2", "tail"))
    chip, host = {"device": "accelerator"}, {"device": "cpu", "macs": 0}
    stem = Int8Row(-2.0, 3.5, 8, 5, 38.0, 0.1, learnt_low=-4.0, learnt_high=3.97)
    wide = Int8Row(-90.0, 120.0, 8, 0, 11.5, 0.7, f"its channels' ranges lie far apart{mark}")
    mixed = Int8Row(0.0, 6.0, 16, None, 14.0, 0.2, "it joins unlike ranges")
    layers = [
        layer("data", type="Input", module="", macs=0, step=net1, int8=Int8Row(snr_db=math.inf)),
        layer("body.stem", "data", step=net1, int8=stem, **chip),
        layer("body.wide", "body.stem", step=net1, int8=wide, **chip),
        layer("se.sigmoid", "body.wide", type="Sigmoid", step=gate, **host),
        layer("se.mul", "body.wide", "se.sigmoid", type="Scale", step=gate, **host),
        layer("head.conv", "se.mul", step=net2, int8=mixed, macs=6000, **chip),
        layer("head.softmax", "head.conv", type="Softmax", step=tail, **host),
    ]
    return report_of(
        layers,
        steps=[
            StepRow(net1, "chip", 2000, 64, 64),
            StepRow(gate, "host", 0, 64, 2048, [f"the DPU has no product of activations{mark}"]),
            StepRow(net2, "chip", 6000, 2048, 64),
            StepRow(tail, "host", 0, 64, 256, ["the DPU has no Softmax"]),
        ],
        advice=[f"A ReLU in the gate would save two transfers.{mark}"],
        agreement=[
            Agreement(f"Top-1 agreement{mark}", 0.964, "share"),
            Agreement("Signal to noise", 21.34, "dB", is_estimate=True),
        ],
    )
