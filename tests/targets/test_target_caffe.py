"""The quicker forms that large blobs get with ``optimize``, in real Caffe."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from tests.support import Net, as_module, assert_right, layer_types, saved, vary_norms

X = torch.randn(2, 4, 64, 32)
ROW, PLANE = torch.randn(32), torch.randn(64, 32)


def in_caffe(result, x, folder):
    runtime = runtimes.Caffe(runtimes.Files(*saved(result, folder)))
    (got,) = runtime.run({"data": x.numpy()}, result.output_names).values()
    return torch.from_numpy(got)


def test_gelu_avoids_sigmoid_only_where_that_pays():
    assert "Sigmoid" not in layer_types(assert_right(nn.GELU(), X))
    assert "Sigmoid" in layer_types(assert_right(nn.GELU(), X, optimize=False))
    assert "Sigmoid" in layer_types(assert_right(nn.GELU(), X[:1, :1]))


def test_gelu_keeps_its_documented_error_at_every_size(tmp_path):
    sizes = torch.cat([torch.logspace(-30, 38, 10_000), torch.linspace(1e-3, 12, 50_000)])
    x = torch.cat([sizes, -sizes])
    error = in_caffe(p2c.export(nn.GELU(), x), x, tmp_path) - F.gelu(x.double())
    assert (error.abs() <= 1e-6 * x.abs().clamp(max=1).maximum(x)).all()


def test_gelu_needs_few_blobs():
    assert len({top for layer in p2c.export(nn.GELU(), X).net.layer for top in layer.top}) <= 5


def norm(x):
    return F.layer_norm(x, [32])


@pytest.mark.parametrize(
    "model",
    [
        nn.LayerNorm(32),
        nn.LayerNorm([64, 32], bias=False),
        nn.LayerNorm([4, 64, 32]),
        lambda x: norm(x) + PLANE,
        lambda x: (norm(x) + torch.where(ROW > 0, -math.inf, 0)).softmax(-1),
        lambda x: (y := norm(x) * ROW + 1, y * y, y.tanh() * PLANE),
    ],
)
def test_weights_along_the_last_axis_are_tiled(model):
    model = vary_norms(as_module(model))
    result, plain = assert_right(model, X), assert_right(model, X, optimize=False)
    assert {"Scale", "Bias"}.isdisjoint(layer_types(result))
    assert set(result.name_map) == set(plain.name_map)
    assert str(result.batch_fixed_by) == str(plain.batch_fixed_by)
    assert result.verify("caffe", tolerance=1e-5) and result.verify("builtin", tolerance=1e-5)


def test_tiling_leaves_a_free_batch_size_free():
    result = assert_right(lambda x: F.gelu(x * ROW + PLANE), X, torch.randn(3, *X.shape[1:]))
    assert not result.fixed_batch


def test_a_norm_before_a_linear_layer_is_folded_rather_than_tiled():
    model = vary_norms(nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 8)))
    assert "Tile" not in layer_types(assert_right(model, X))


def test_a_product_overwrites_nothing_that_is_still_needed():
    def forward(m, x):
        doubled = x * 2
        return (doubled * x + doubled).atan() * (m.gain * x.exp()).erf(), x.sin(), x / (x * x + 1)

    result = assert_right(Net(forward, gain=ROW), X)
    assert any(layer.top[0] in layer.bottom for layer in result.net.layer if layer.bottom[1:])
    assert result.verify("caffe", samples=3, tolerance=1e-5)
