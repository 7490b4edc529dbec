"""Passes keep the epsilons and the exact zeros that a model relies on."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net, as_module, assert_right, layer_types, run_saved, vary_norms

ONES, THIRDS = torch.ones(1, 3, 3, 3), torch.full((1, 3, 3, 3), 1 / 27)
PER_CHANNEL = torch.tensor([1e-8, 2e-8, 3e-8]).view(3, 1, 1)

# Each with an input on which regrouping gives another answer.
CASES = {
    "epsilon": (lambda x: -torch.log(1 - x.sigmoid() + 1e-8), 20.0),
    "epsilon per channel": (lambda x: torch.log(1 - x + PER_CHANNEL), 1.0),
    "epsilon in a divisor": (lambda x: x / (1 - x + 1e-9), 1.0),
    "epsilon under a root": (lambda x: ((x - 0.1) * 3 + 1e-12).rsqrt(), 0.1),
    "epsilon after a bias": (
        lambda x: (F.conv2d(x, ONES, torch.tensor([-27.0])) + 1e-8).log(),
        1.0,
    ),
    "mask coverage": (lambda x: (F.conv2d(1 - x, THIRDS) > 0).float(), 1.0),
    "coverage of coverage": (
        lambda x: (F.conv2d(F.conv2d(1 - x, THIRDS).relu(), torch.ones(1, 1, 2, 2)) != 0).float(),
        1.0,
    ),
    "count": (lambda x: (F.conv2d(x, ONES) * 0.1 - 2.7).sign(), 1.0),
    "large gain": (lambda x: ((x - 0.1) * 3e6).tanh(), 0.1),
    "large offset": (lambda x: (x - 4000) * 100.1, 4000.01),
}


@pytest.mark.parametrize("target", ["caffe", "opencv"])
@pytest.mark.parametrize("name", CASES)
def test_exact_values_survive_the_passes(name, target):
    function, value = CASES[name]
    result = p2c.export(as_module(function), torch.rand(1, 3, 4, 4) / 2 + 0.2, target=target)
    x = torch.full((1, 3, 4, 4), value)
    np.testing.assert_allclose(run_saved(result, x)[0], function(x), rtol=1e-5, atol=0)


def test_norms_fold_even_before_a_logarithm():
    body = [nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU()]
    for model in (nn.Sequential(*body), vary_norms(nn.Sequential(*body))):
        net = Net(lambda m, x: (m.body(x) + 0.1).log(), body=model)
        types = layer_types(assert_right(net, torch.randn(1, 3, 5, 5)))
        assert types == ["Convolution", "ReLU", "Power", "Log"]


def test_a_norm_with_dead_channels_folds():
    model = vary_norms(nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4)))
    for tensor in (model[1].weight, model[1].bias, model[1].running_mean, model[1].running_var):
        tensor.data[1], tensor.data[2] = 3e-31, 5.6e-45
    assert layer_types(assert_right(model, torch.randn(1, 3, 5, 5))) == ["Convolution"]


@pytest.mark.parametrize("target", ["caffe", "opencv"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_large_channel_leaves_no_error_in_the_later_windows_of_an_lrn(size, target):
    model = nn.LocalResponseNorm(size, alpha=0.5)
    x = torch.rand(1, 8, 4, 4)
    x[:, 0] = 12345.678
    (got,) = run_saved(p2c.export(model, torch.rand(1, 8, 4, 4), target=target), x)
    np.testing.assert_allclose(got, model(x), rtol=1e-5)
