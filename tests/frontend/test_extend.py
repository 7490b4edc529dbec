"""Users' own converters, custom layers and end points."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net
from pytorch_to_caffe import primitives as p
from pytorch_to_caffe.backend.emit import schema_for
from pytorch_to_caffe.frontend.convert import extend
from tests.support import Net, as_module, assert_right, layer_types, refusal, saved

X = torch.randn(1, 3, 4, 4)


def through_numpy(x, gain=1.0):
    return torch.from_numpy(np.tanh(x.numpy())) * gain


class Opaque(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.randn(3, 1, 1))

    def forward(self, x):
        return through_numpy(x) * self.gain


class OpaqueFunction(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return through_numpy(x)


@torch.library.custom_op("p2c_tests::opaque", mutates_args=())
def opaque_operator(x: torch.Tensor) -> torch.Tensor:
    return through_numpy(x)


@pytest.mark.parametrize(
    ("model", "operator", "convert"),
    [
        (lambda x: through_numpy(x, gain=2), through_numpy, lambda x, gain: p.tanh(x) * gain),
        (Opaque(), Opaque, lambda module, x: p.tanh(x) * module.gain),
        (lambda x: OpaqueFunction.apply(x), OpaqueFunction, p.tanh),
        (opaque_operator, opaque_operator, p.tanh),
        (opaque_operator, torch.ops.p2c_tests.opaque, p.tanh),
        (opaque_operator, "p2c_tests::opaque", p.tanh),
    ],
)
def test_a_converter_for_one_export(model, operator, convert):
    assert "TanH" in layer_types(assert_right(model, X, converters={operator: convert}))
    refusal(model, X)


@pytest.mark.parametrize(
    "operator", [torch.ops.aten.relu, torch.ops.aten.relu.default, F.relu, nn.ReLU]
)
def test_a_converter_outranks_the_built_in_one(operator):
    def convert(*args, **kwargs):
        return (args[-1] + abs(args[-1])) / 2

    assert "AbsVal" in layer_types(
        assert_right(nn.ReLU(inplace=True), X, converters={operator: convert})
    )


def test_a_converter_for_all_exports(monkeypatch):
    monkeypatch.setattr(extend, "_registered", {})
    p2c.converter(Opaque)(lambda module, x: p.tanh(x) * module.gain)
    result = assert_right(nn.Sequential(nn.ReLU(), Opaque()), X)
    assert result.name_map["1"] == "1"


def test_a_faulty_converter_is_a_blocker():
    def refuse(module, x):
        raise p2c.Unsupported("it needs even sizes", "pad it")

    for convert, message in [
        (refuse, "Way out: pad it"),
        (lambda m, x: p.mean(x, [1]), "gave shape"),
    ]:
        with pytest.raises(p2c.ExportError, match=message):
            p2c.export(Opaque(), X, converters={Opaque: convert})
    with pytest.raises(p2c.ExportError, match="module's class"):
        p2c.export(Opaque(), X, converters={Opaque(): refuse})


def test_a_module_as_one_custom_layer(tmp_path):
    def keep(module, x):
        params = {"mode": "fast", "sizes": [1, 2], "eps": 0.5, "on": True}
        return p2c.custom_layer("GatedTanh", x, params=params, weights=[module.gain])

    model = nn.Sequential(Opaque(), nn.ReLU())
    result = p2c.export(model, X, converters={Opaque: keep})
    prototxt, caffemodel = saved(result, tmp_path)
    block = 'gated_tanh_param { mode: "fast" sizes: 1 sizes: 2 eps: 0.5 on: true }'
    assert f'type: "GatedTanh" bottom: "data" top: "0" {block}' in " ".join(
        prototxt.read_text().split()
    )
    (weight,) = read_net(prototxt, caffemodel, schema_for(result._graph, "caffe")).weights["0"]
    assert np.array_equal(weight, model[0].gain.detach())
    with pytest.raises(p2c.VerificationError, match="does not know the layer type GatedTanh"):
        result.verify()


def test_a_custom_layer_that_caffe_has():
    def keep(module, x):
        return p2c.custom_layer("ReLU", x, params={"negative_slope": module.negative_slope})

    assert_right(nn.LeakyReLU(0.3), X, converters={nn.LeakyReLU: keep})


def test_stop_at_leaves_the_rest_outside():
    def forward(m, x):
        boxes, scores = m.boxes(x), m.scores(x).relu_()
        return boxes[scores > 0].tolist()

    model = Net(forward, boxes=nn.Conv2d(3, 2, 1), scores=nn.Conv2d(3, 2, 1))
    result = assert_right(model, X, stop_at=["scores", "boxes"])
    assert result.output_names == ["scores", "boxes"]
    assert layer_types(result) == ["Convolution"] * 2


def test_stop_at_keeps_earlier_blockers():
    model = nn.Sequential(as_module(lambda x: x * x.sum().item()), nn.ReLU(), nn.Tanh())
    assert "to Python" in str(refusal(model, X, stop_at="1"))


def test_a_window_with_too_few_axes_is_refused():
    def convert(module, x):
        return p2c.primitives.convolve(x, module.weight)  # the default window is 2-D

    with pytest.raises(p2c.ExportError, match="is shorter than"):
        p2c.export(nn.Conv3d(1, 1, 1), torch.ones(1, 1, 2, 2, 2), converters={nn.Conv3d: convert})
