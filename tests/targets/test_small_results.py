"""Small results of activations keep their own precision, where it counts."""

import math

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import as_module, layer_types, run_saved

# A plane, because OpenCV is precise where its vector code does not run.
LOGITS = torch.linspace(-80, 0, 256).view(1, 1, 16, 16)
NEAR_ZERO = torch.logspace(-12, 1, 256).view(1, 1, 16, 16) * torch.tensor([1, -1] * 8)
EXTREME = torch.tensor([-math.inf, -1e30, -200, 0, 200, 1e30, math.inf, math.nan] * 32)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("target", "function", "x"),
    [
        ("caffe", lambda x: x.sigmoid().log(), LOGITS),
        ("caffe", lambda x: (s := x.sigmoid()) / s.sum(-1, keepdim=True), LOGITS),
        ("opencv", lambda x: x.sigmoid().log(), LOGITS),
        ("opencv", lambda x: (x.sigmoid() + 1e-12).rsqrt(), LOGITS),
        ("opencv", lambda x: x.sigmoid().flatten(1) * 3, LOGITS),
        ("opencv", lambda x: x / x.tanh(), NEAR_ZERO),
        ("opencv", torch.tanh, NEAR_ZERO),
        ("opencv", torch.sigmoid, EXTREME.view(LOGITS.shape)),
        ("opencv", torch.tanh, EXTREME.view(LOGITS.shape)),
    ],
)
def test_each_element_is_precise(target, function, x, optimize):
    result = p2c.export(as_module(function), torch.randn(x.shape), target=target, optimize=optimize)
    got = torch.from_numpy(run_saved(result, x)[0])
    torch.testing.assert_close(got, function(x), rtol=1e-4, atol=1e-37, equal_nan=True)


@pytest.mark.parametrize("target", ["caffe", "opencv"])
def test_elsewhere_an_activation_is_one_layer(target):
    model = nn.Sequential(nn.Sigmoid(), nn.Conv2d(1, 2, 1), nn.Tanh(), nn.Conv2d(2, 2, 1))
    types = layer_types(p2c.export(model, LOGITS, target=target))
    assert types == ["Sigmoid", "Convolution", "TanH", "Convolution"]


@pytest.mark.parametrize("target", ["caffe", "opencv"])
def test_a_gate_keeps_its_sigmoid(target):
    model = as_module(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid())
    assert "Sigmoid" in layer_types(p2c.export(model, torch.randn(1, 4, 8, 8), target=target))
