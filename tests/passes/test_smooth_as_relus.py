"""Smooth activations as sums of ReLUs."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net, as_module, layer_types, refusal, run_saved, vary_norms

X = torch.randn(1, 3, 8, 8)
SMOOTH = {
    "silu": F.silu,
    "hardswish": F.hardswish,
    "gelu": F.gelu,
    "tanh gelu": lambda x: F.gelu(x, approximate="tanh"),
    "mish": F.mish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu by hand": lambda x: x.sigmoid() * x,
    "hardswish by hand": lambda x: x * F.relu6(x + 3) / 6,
    "mish by hand": lambda x: x * F.softplus(x).tanh(),
}


def block(activation):
    parts = nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), as_module(activation)
    return vary_norms(nn.Sequential(*parts, nn.Conv2d(6, 4, 3, padding=1))).eval()


def change(result, model, x):
    expected = model(x).detach()
    return float((torch.from_numpy(run_saved(result, x)[0]) - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", SMOOTH)
def test_runs_on_the_accelerator_and_stays_close(name):
    model, data = block(SMOOTH[name]), [3 * torch.randn(8, 3, 8, 8)]
    result = p2c.export(model, X, target="dpu", substitute="smooth_as_relus:4", calibration=data)
    assert [segment.device for segment in result.segments] == ["accelerator"]
    assert change(result, model, 3 * torch.randn(X.shape)) < 0.04


def test_more_terms_and_calibration_each_help():
    model, data, x = block(F.silu), [torch.randn(16, 3, 8, 8)], torch.randn(X.shape)

    def error(terms, calibration):
        options = {"substitute": f"smooth_as_relus:{terms}", "calibration": calibration}
        return change(p2c.export(model, X, **options), model, x)

    assert error(6, data) < error(3, data) / 2
    assert error(3, data) < error(2, data) < error(2, None) < 0.2


@pytest.mark.parametrize("name", ["silu", "gelu", "sigmoid", "tanh"])
def test_without_data_it_holds_from_minus_8_to_8(name):
    model = nn.Sequential(as_module(SMOOTH[name]), nn.Linear(1, 1))
    nn.init.ones_(model[1].weight)
    x = torch.linspace(-8, 8, 200)[:, None]
    result = p2c.export(model, x.flip(0), substitute="smooth_as_relus:6")
    error = (torch.from_numpy(run_saved(result, x)[0]) - model(x)).abs()
    assert (error < 0.06 * x.clamp(min=1)).all()


def test_the_result_gives_the_cost_and_the_change():
    model = block(F.silu)
    result = p2c.export(model, X, substitute="smooth_as_relus:2", calibration=[X])
    activations, terms, before, after, measured = result.smoothing
    assert (activations, terms, after - before) == (1, 2, 2 * 6 * 64)
    assert measured == pytest.approx(change(result, model, X), rel=0.5)
    assert "sums of 2 ReLUs" in result.warnings[0]
    assert result.verify("caffe", max_change=0.3) and not result.verify(check=False)


def test_a_last_sigmoid_a_gate_and_a_square_stay_exact():
    def forward(m, x):
        gated = x * m.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        return m.head(gated * gated).sigmoid()

    model = Net(forward, gate=nn.Conv2d(3, 3, 1), head=nn.Conv2d(3, 2, 1))
    result = p2c.export(model, X, substitute="smooth_as_relus")
    assert layer_types(result).count("Sigmoid") == 2
    assert result.smoothing is None and result.verify("caffe")


@pytest.mark.parametrize("name", ["smooth_as_relus:1", "smooth_as_relus:7", "smooth_as_relus:x"])
def test_a_wrong_number_of_terms(name):
    assert "from 2 to 6 terms" in str(refusal(block(F.silu), X, substitute=name))
