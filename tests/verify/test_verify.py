"""Verification notices what is wrong, and says where."""

import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net, write_net
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.verify import relative_error
from tests.support import as_module, saved, vary_norms

X = torch.randn(1, 3, 8, 8)


def cnn():
    blocks = [nn.Sequential(nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3), nn.Tanh()) for _ in range(3)]
    return vary_norms(nn.Sequential(*blocks, nn.Flatten(), nn.Linear(12, 5))).eval()


@pytest.mark.parametrize("runtime", ["builtin", "caffe", "opencv"])
@pytest.mark.parametrize(
    ("convert", "layer", "module"),
    [
        (p2c.export, "1.0", "1.0"),
        (lambda *args: p2c.trans_net(*args, "n", target="opencv"), "n_batch_norm_2", "1.1"),
    ],
)
def test_names_the_layer_whose_weights_were_damaged(runtime, convert, layer, module, tmp_path):
    result = convert(cnn(), X)
    paths = saved(result, tmp_path)
    assert result.verify(runtime, files=paths).ok
    net = read_net(*paths)
    net.weights[layer][0].flat[0] += 1
    write_net(net, *paths)
    with pytest.raises(
        p2c.MismatchError, match=f"first layer that diverges is '{layer}'"
    ) as caught:
        result.verify(runtime, files=paths)
    assert caught.value.verification.first_divergence.module == module


def test_figures_for_every_blob():
    model = cnn()
    verification = p2c.export(model, X, optimize=False).verify(samples=[-X, 2 * X])
    assert [row.module for row in verification.layers][:4] == ["0.0", "0.1", "0.2", "1.0"]
    first, values = verification.layers[0], model[0][0](torch.cat([-X, 2 * X]))
    assert (first.low, first.high) == pytest.approx(
        (values.min().item(), values.max().item()), 1e-5
    )
    assert first.cosine == pytest.approx(1) and first.error < 1e-5
    assert (len(verification.layers), verification.samples, verification.warnings) == (11, 2, [])


def test_draws_other_inputs_than_the_example():
    result = p2c.export(
        as_module(lambda x: x * x.sum().item()), X[..., 0] * 0 + 1, keep_branches=True
    )
    assert not result.verify(check=False)


def test_an_edited_net_is_what_gets_verified():
    result = p2c.export(nn.Sequential(nn.ReLU()), X)
    result.net.layer[1].relu_param.negative_slope = 0.1
    assert result.verify(check=False).first_divergence.layer == "0"


@pytest.mark.parametrize("runtime", ["builtin", "caffe", "opencv"])
@pytest.mark.parametrize("fault", ["conv", "act"])
def test_tells_a_layer_from_its_in_place_activation(fault, runtime):
    parts = {"conv": nn.Conv2d(3, 3, 1), "act": nn.LeakyReLU(0.1), "head": nn.Conv2d(3, 2, 1)}
    model = nn.Sequential(OrderedDict(parts))
    result = p2c.export(model, X)
    assert result.net.layer[2].top == result.net.layer[2].bottom
    if fault == "act":
        model.act.negative_slope = 0.3
    else:
        model.conv.bias.data += 1
    assert result.verify(runtime, check=False).first_divergence.module == fault


@pytest.mark.parametrize("runtime", ["builtin", "caffe"])
def test_a_refusal_names_the_module(runtime):
    result = p2c.export(nn.Sequential(OrderedDict(odd=nn.Softmax(1))), X, output_names=["y"])
    result.net.layer[1].softmax_param.axis = 7
    with pytest.raises(runtimes.RunError, match=r"comes from .* in 'odd'") as caught:
        result.verify(runtime)
    assert (caught.value.runtime, caught.value.layer) == (runtime, result.net.layer[1].name)


@pytest.mark.parametrize(("target", "runtime"), [("caffe", "builtin"), ("opencv", "opencv")])
def test_the_default_runtime_is_the_targets(target, runtime):
    assert p2c.export(nn.ReLU(), X, target=target).verify().runtime == runtime


def test_works_under_autocast_and_a_float64_default():
    result = p2c.export(cnn(), X)
    with torch.autocast("cpu"):
        assert result.verify().error < 1e-5 and torch.is_autocast_enabled("cpu")
    torch.set_default_dtype(torch.float64)
    try:
        assert result.verify().error < 1e-5 and torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("batch", [1, 2])
def test_takes_images(batch, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 200, (3, 8, 8, 3), np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    preprocess = p2c.Preprocess(scale=1 / 255, bgr=True)
    result = p2c.export(nn.ReLU(), torch.rand(batch, 3, 8, 8), preprocess=preprocess)
    verification = result.verify(samples=tmp_path)
    assert verification.samples == 3
    assert verification.outputs[0].high == pytest.approx(pixels.max() / 255)


@pytest.mark.parametrize("samples", [1, [X]], ids=["fresh", "own"])
def test_one_sample_is_no_reason_to_warn(samples):
    assert p2c.export(cnn(), X).verify(samples=samples).warnings == []


def test_warns_when_the_output_barely_responds():
    (warning,) = p2c.export(as_module(lambda x: x * 1e-6 + 5), X).verify().warnings
    assert "barely responds" in warning


def test_files_under_other_names_are_compared_by_their_outputs(tmp_path):
    model = cnn()
    paths = saved(p2c.trans_net(model, X), tmp_path)
    verification = p2c.export(model, X).verify(files=paths)
    assert len(verification.layers) == 1 and "only outputs" in verification.warnings[0]
    assert not p2c.export(cnn(), X).verify(files=paths, check=False)


def test_device_dumps(tmp_path):
    model = cnn()
    result = p2c.export(model, X)
    with torch.no_grad():
        np.save(tmp_path / "0.0.npy", model[:1](-X).permute(0, 2, 3, 1))
        np.save(tmp_path / "1_0.npy", model[:2](-X).flatten() * 1.5)
        np.save(tmp_path / "4.npy", model(-X))
    np.save(tmp_path / "other.npy", 0)
    verification = result.verify(samples=[-X], dumps=tmp_path, check=False)
    assert [round(row.error, 4) for row in verification.layers] == [0, 0.5, 0]
    assert verification.first_divergence.layer == "1.0"
    assert "other.npy" in verification.warnings[0]
    with pytest.raises(p2c.VerificationError, match="the one input that the device ran on"):
        result.verify(dumps=tmp_path)
    (tmp_path / "4.npy").write_bytes(b"\x93NUMPY")
    with pytest.raises(p2c.VerificationError, match="not a whole"):
        result.verify(samples=[X], dumps=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtime": "ncnn"}, "builtin, caffe, opencv"),
        ({"samples": 0}, "at least one"),
        ({"samples": [X[..., 1:]]}, "the net takes"),
        ({"tolerance": math.nan}, "tolerance"),
        ({"max_change": -1}, "max_change"),
        ({"files": ("missing.prototxt", "missing.caffemodel")}, "Cannot read"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(p2c.VerificationError, match=message):
        p2c.export(nn.ReLU(), X).verify(**options)


@pytest.mark.parametrize(
    ("got", "expected", "error"),
    [
        ([1, 4.5], [1, 4], 0.125),
        ([math.nan, -math.inf, 2], [math.nan, -math.inf, 2], 0),
        ([math.nan, 2], [1, 2], math.inf),
        ([1, 2], [math.nan, 2], math.inf),
        ([math.inf], [-math.inf], math.inf),
        ([[1, 2]], [1, 2], math.inf),
        ([0.5], [0], 0.5),
    ],
)
def test_relative_error(got, expected, error):
    assert relative_error(np.array(got, float), np.array(expected, float)) == error
