"""Fake-quantised models export. Converted ones do under the substitution dequantize."""

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.nn import intrinsic
from torch.ao.quantization import quantize_fx
from torch.utils._pytree import tree_leaves

import pytorch_to_caffe as p2c
from tests.support import (
    as_module,
    assert_close,
    assert_right,
    layer_types,
    refusal,
    run_saved,
    vary_norms,
)

X = torch.randn(2, 3, 6, 6, generator=torch.Generator().manual_seed(0))
pytestmark = pytest.mark.filterwarnings("ignore")


def prepared(version):
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 2, 1)
    model = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())
    model.qconfig = quantization.get_default_qat_qconfig("x86", version)
    model = quantization.prepare_qat(quantization.fuse_modules_qat(model, ["1", "2", "3"]))
    model(X)
    return model


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("version", [0, 1])
def test_fake_quantised(version, optimize):
    assert_right(prepared(version).apply(quantization.disable_observer), X, optimize=optimize)


@pytest.mark.parametrize("version", [0, 1])
def test_live_observers(version):
    assert "disable_observer" in str(refusal(prepared(version), X))


def test_learned_scale():
    scale, zero = torch.tensor([0.1]), torch.tensor([2.4])
    assert_right(
        lambda x: torch._fake_quantize_learnable_per_tensor_affine(x, scale, zero, 0, 15), X
    )


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("version", [0, 1])
def test_a_chip_gets_the_float_net_with_rounded_weights(version, target):
    model = prepared(version).apply(quantization.disable_observer).eval()
    result = p2c.export(model, X, target=target, calibration=X)
    assert layer_types(result) == ["Convolution", "ReLU", "Convolution"]
    assert {s.name for s in result.substitutions} == {"drop_fake_quantization"}
    last = model[4].activation_post_process
    low = float((last.quant_min - last.zero_point) * last.scale)
    assert result._graph.learnt_ranges[result._graph.outputs[0].symbol][0] == pytest.approx(low)
    for module in model.modules():
        if hasattr(module, "activation_post_process") and hasattr(module, "qconfig"):
            quantization.disable_fake_quant(module.activation_post_process)
    other = torch.randn(X.shape)
    assert_close(run_saved(result, other)[0], model(other))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())
        self.side = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=4), nn.ReLU6(True))
        self.up = nn.Sequential(nn.ConvTranspose2d(8, 4, 2, 2), nn.LeakyReLU(), nn.MaxPool2d(2))
        self.rows = nn.Sequential(nn.Conv1d(4, 4, 3, 2), nn.Hardswish())
        self.fc = nn.Linear(4, 5)

    def forward(self, x):
        x = self.stem(x)
        x = self.up(torch.cat([x, (x + self.side(x)).relu()], 1))
        return self.fc(self.rows((x * x.sigmoid()).flatten(2)).mean(2))


def converted_eager():
    model = prepared(1).eval()
    return quantization.convert(model), model.apply(quantization.disable_observer), X


def converted_fx():
    model = vary_norms(Branches()).eval()
    observed = quantize_fx.prepare_fx(model, quantization.get_default_qconfig_mapping("qnnpack"), X)
    observed(X)
    return quantize_fx.convert_fx(observed), model, X


def converted_dynamic(model):
    return lambda: (quantization.quantize_dynamic(model), model, torch.randn(3, 2, 6))


CONVERTED = {
    "eager": converted_eager,
    "fx": converted_fx,
    "dynamic linear": converted_dynamic(nn.Sequential(nn.Linear(6, 2))),
    "dynamic lstm": converted_dynamic(nn.Sequential(nn.LSTM(6, 4, 2, bidirectional=True))),
    "dynamic gru": converted_dynamic(nn.Sequential(nn.GRU(6, 4))),
}


@pytest.fixture
def qnnpack(monkeypatch):
    """The engine that the models are prepared for. x86's overflows on a processor without VNNI."""
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")


@pytest.mark.usefixtures("qnnpack")
@pytest.mark.parametrize("variant", CONVERTED)
def test_a_converted_model_exports_as_its_float_equivalent(variant):
    model, _, x = CONVERTED[variant]()
    error = refusal(model, x)
    assert "substitute=['dequantize']" in str(error)
    assert "before torch.ao.quantization.convert" in str(error)
    result = p2c.export(model, x, substitute="dequantize")
    assert {s.name for s in result.substitutions} == {"dequantize"}
    other = x.flip(-1)
    # What remains is the rounding to 8 bits. Both clip what lies beyond the calibrated range.
    assert_close(run_saved(result, other)[0], tree_leaves(model(other))[0], tolerance=0.05)
    assert result.verify("caffe", samples=[other], max_change=0.1)


def dynamic(module, dtype, **options):
    """Quantise a module whose biases are large, so that a lost one shows."""
    for name, parameter in module.named_parameters():
        if "bias" in name:
            nn.init.uniform_(parameter, -1, 1)
    spec = {torch.float16: quantization.float16_dynamic_qconfig}.get(
        dtype, quantization.default_dynamic_qconfig
    )
    return quantization.quantize_dynamic(nn.Sequential(module), {"0": spec}, **options)


def assert_like_the_converted_model(model, x, other, **options):
    result = p2c.export(model, x, substitute="dequantize", **options)
    for got, wanted in zip(run_saved(result, other), tree_leaves(model(other)), strict=True):
        assert_close(got, wanted, tolerance=0.05)
    return result


@pytest.mark.parametrize("dtype", [torch.float16, torch.qint8])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.LSTM(6, 4, 2, bidirectional=True), (3, 2, 6)),
        (lambda: nn.GRU(6, 4, batch_first=True), (3, 2, 6)),
        (lambda: nn.LSTMCell(6, 4), (2, 6)),
        (lambda: nn.GRUCell(6, 4), (2, 6)),
        (lambda: nn.RNNCell(6, 4), (2, 6)),
        (lambda: nn.RNNCell(6, 4, nonlinearity="relu"), (2, 6)),
        (lambda: nn.Linear(6, 4), (2, 6)),
        (lambda: intrinsic.LinearReLU(nn.Linear(6, 4), nn.ReLU()), (2, 6)),
    ],
)
def test_dynamic_modules_keep_their_biases(make, shape, dtype):
    torch.manual_seed(0)
    model = dynamic(make(), dtype)
    assert "Dynamic" in repr(model)
    assert_like_the_converted_model(model, torch.randn(shape), torch.randn(shape))


@pytest.mark.usefixtures("qnnpack")
@pytest.mark.parametrize("name", ["Conv1d", "Conv2d", "ConvTranspose2d"])
def test_dynamic_convolutions(name):
    torch.manual_seed(0)
    mapping = {getattr(nn, name): getattr(torch.ao.nn.quantized.dynamic, name)}
    model = dynamic(getattr(nn, name)(3, 4, 3, 2), torch.qint8, mapping=mapping)
    x = X[:, :, 0] if name == "Conv1d" else X
    assert "Dynamic" in repr(model)
    assert_like_the_converted_model(model, x, x.flip(-1))


def test_a_quantised_embedding():
    spec = quantization.float_qparams_weight_only_qconfig
    model = quantization.quantize_dynamic(nn.Sequential(nn.Embedding(9, 8)), {nn.Embedding: spec})
    assert_like_the_converted_model(model, torch.tensor([[1, 2]]), torch.tensor([[8, 0]]))


@pytest.mark.usefixtures("qnnpack")
@pytest.mark.parametrize("variant", ["eager", "fx"])
def test_activations_are_clipped_to_their_ranges(variant):
    torch.manual_seed(0)
    model, _, x = CONVERTED[variant]()
    assert_like_the_converted_model(model, x, x * 30)


@pytest.mark.usefixtures("qnnpack")
def test_only_what_can_leave_its_range_is_clipped():
    def body(x):
        return torch.max_pool2d(x.relu(), 2).flatten(1).sigmoid()

    def forward(x):
        return body(torch.quantize_per_tensor(x, 0.01, 100, torch.quint8)).dequantize()

    result = assert_like_the_converted_model(as_module(forward), X, X * 30)
    plain = p2c.export(as_module(lambda x: body(x.clamp(-1, 1.55))), X)
    assert layer_types(result) == layer_types(plain)
