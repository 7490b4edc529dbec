"""No false ok and no false alarm: each right net passes, and each has a wrong twin that fails."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net, write_net
from pytorch_to_caffe.verify.reference import Reference
from pytorch_to_caffe.verify.scales import relative_change
from tests.support import Net, as_module, saved

X = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(1))


def damaged(result, folder, layer, change):
    paths = saved(result, folder)
    net = read_net(*paths)
    net.weights[layer][0] = change(net.weights[layer][0])
    write_net(net, *paths)
    return paths


LAYOUTS = {
    "channels": lambda y: y,
    "last axis": lambda y: y.flatten(2).transpose(1, 2),
    "flat": lambda y: y.flatten(1),
    "flat, interleaved": lambda y: y.permute(0, 2, 3, 1).flatten(1),
    "one anchor": lambda y: y[:, :, 0, 0],
}


@pytest.mark.parametrize("size", [600, 1e6])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_boxes_do_not_hide_wrong_scores(layout, size, tmp_path):
    def detect(m, x):
        return LAYOUTS[layout](torch.cat([m.box(x).sigmoid() * size, m.kind(x).sigmoid() / 2], 1))

    result = p2c.export(Net(detect, box=nn.Conv2d(3, 4, 1), kind=nn.Conv2d(3, 3, 1)), X)
    assert result.verify("caffe").error < 1e-5
    files = damaged(result, tmp_path, "kind", lambda weight: weight * 1.1)
    verification = result.verify(files=files, layers=False, check=False)
    assert not verification.ok and verification.error > 0.01
    assert "small values" in verification.first_divergence.note
    assert result.verify(files=files, check=False).first_divergence.module == "kind"


def test_a_mask_does_not_hide_wrong_logits(tmp_path):
    model = Net(lambda m, x: m.conv(x).masked_fill(x > 0, -1e9), conv=nn.Conv2d(3, 3, 1))
    result = p2c.export(model, X)
    assert result.verify("caffe")
    files = damaged(result, tmp_path, "conv", lambda weight: weight * 1.1)
    assert not result.verify(files=files, layers=False, check=False)


@pytest.mark.parametrize(("noise", "tolerance"), [(1e-4, 1e-3), (0.01, 0.1)])
@pytest.mark.parametrize("last", [nn.Identity(), nn.ReLU(), nn.Softmax(1)], ids=str)
@pytest.mark.parametrize("shape", [(1, 16), (1, 20, 16)])
@torch.no_grad()
def test_values_near_zero_and_dead_channels_raise_no_alarm(shape, last, noise, tolerance):
    """The noise is a deep net's rounding, or an 8-bit device's."""
    linear, x = nn.Linear(16, 1000), torch.randn(shape)
    linear.bias[:100] = -100
    logits = linear(x)
    logits += noise * torch.randn_like(logits).clamp(-2, 2)
    reference = Reference(lambda sample: [last(linear(*sample))], [x])
    assert reference.judge({0: last(logits).numpy()}, tolerance)[0].error <= tolerance


@pytest.mark.parametrize("subtract", [torch.sub, torch.Tensor.sub_, lambda x, y: x.lerp(-y, 0.5)])
def test_a_cancellation_in_float16_is_no_mismatch(subtract):
    x = torch.tensor([1.0003, 3.0, -2.0])
    function = lambda sample: [subtract(sample[0].relu(), torch.ones(3))]  # noqa: E731
    reference, (rounded,) = Reference(function, [x]), function([x.half().float()])
    assert reference.judge({0: rounded.numpy()}, 3e-2)[0].error < 1e-3


def test_a_device_rounds_small_values_to_the_step_of_the_large_ones(tmp_path):
    gains = torch.tensor([100.0, 1, 0.01]).view(3, 1, 1)
    result = p2c.export(as_module(lambda x: x * gains), X, output_names=["y"])
    np.save(tmp_path / "y.npy", (X * gains / 4).round() * 4)
    assert result.verify(samples=[X], dumps=tmp_path, tolerance=0.03)


def near_twins():
    """Two channels with the same values but for rounding, so that every pixel is a near tie."""
    conv, norm = nn.Conv2d(3, 3, 3, bias=False), nn.BatchNorm2d(3)
    with torch.no_grad():
        conv.weight[1] = conv.weight[0] * 3
        norm.weight[1] = 1 / 3
    return nn.Sequential(conv, norm)


DECISIONS = {
    "argmax": lambda y: y.argmax(1),
    "max": lambda y: y.max(1).indices,
    "threshold": lambda y: (y[:, 0] > y[:, 1]).float() + y[:, 2],
    "floor": lambda y: (y[:, 0] - y[:, 1] + y[:, 2].sign()).floor(),
    "further layers": lambda y: F.avg_pool2d((y[:, :1] > y[:, 1:2]) / 10 + y, 2),
    "top-k of zeros": lambda y: y.relu().flatten(1).topk(90).indices,
    "gather by top-k": lambda y: y.flatten(1).gather(1, y.relu().flatten(1).topk(90).indices),
}


@pytest.mark.parametrize("name", DECISIONS)
def test_a_near_tie_may_fall_either_way(name, tmp_path):
    result = p2c.export(Net(lambda m, x: DECISIONS[name](m.body(x)), body=near_twins()), X)
    assert any("near tie" in warning for warning in result.verify("caffe", samples=1).warnings)
    files = damaged(result, tmp_path, "body.0", lambda weight: -weight)
    assert not result.verify(files=files, samples=1, layers=False, check=False)


def test_a_near_tie_in_an_inner_blob_alone_is_no_mismatch():
    def nearly_unused(m, x):
        y = m.body(x)
        return y + 1e-5 * (y[:, :1] > y[:, 1:2])

    assert p2c.export(Net(nearly_unused, body=near_twins()), X).verify("caffe").error < 1e-4


@pytest.mark.parametrize(
    ("model", "wrong"),
    [
        (lambda x: x.relu() > 0, lambda x: x.relu() >= 0),
        (
            lambda x: (x * 2).clamp(max=1).argmax(1),
            lambda x: 2 - (x * 2).clamp(max=1).flip(1).argmax(1),
        ),
        (lambda x: (x.round() / 2).round(), lambda x: (x.round() / 2 + 0.5).floor()),
        (lambda x: F.max_pool2d(x * 3, 3, 1, 1) == x * 3, lambda x: x != x),
        (lambda x: (x * 1e5).sin() + (x > 9), lambda x: (x * 1e5 + 0.01).sin()),
    ],
    ids=["zeros", "first maximum", "half to even", "peaks", "magnified rounding"],
)
def test_an_exact_tie_is_no_excuse(model, wrong):
    reference = Reference(lambda sample: [model(*sample)], [X])
    assert reference.judge({0: wrong(X).float().numpy()}, 1e-3)[0].error > 1e-3


@pytest.mark.parametrize(
    ("function", "example"),
    [
        (lambda x: x.sqrt().log(), torch.ones(1, 100_000)),
        (lambda x: (1.01 - x).log().relu(), torch.ones(1, 50)),
        (lambda x: (x - 0.99).sqrt().sigmoid(), torch.ones(1, 50)),
        (lambda x: (x + 0.1).log().clamp(max=0), torch.zeros(1, 50)),
        (lambda x: (x[:, 1] - x[:, 0]).sqrt().relu(), torch.arange(40.0).view(1, 2, 20)),
    ],
)
def test_fresh_samples_stay_in_the_domain(function, example):
    verification = p2c.export(as_module(function), example).verify("caffe")
    assert all(math.isfinite(row.error) for row in verification.layers)
    assert not any("example itself" in warning for warning in verification.warnings)


def test_says_when_only_the_example_is_in_the_domain():
    result = p2c.export(as_module(lambda x: (1e-12 - (x - 1) ** 2).sqrt()), torch.ones(1, 9))
    assert "example itself" in result.verify(check=False).warnings[0]


@pytest.mark.parametrize("channels", [2, 4], ids=["same shapes", "other shapes"])
def test_older_files_may_order_their_outputs_differently(channels, tmp_path):
    def build():
        heads = {"a": nn.Conv2d(3, 2, 1), "b": nn.Conv2d(3, channels, 1)}
        return Net(lambda m, x: (m.a(x).sigmoid(), m.b(x)), **heads)

    model = build()
    older = p2c.export(model, X, input_names=["in"], output_names=["100", "101"])
    for name, blob in [("boxes", "101"), ("scores", "100")]:
        older.net.layer.add(name=name, type="Dropout", bottom=[blob], top=[name])
    files = saved(older, tmp_path)
    verification = p2c.export(model, X).verify(files=files)
    assert [row.blob for row in verification.outputs] == ["scores", "boxes"]
    assert "'scores', 'boxes'" in verification.warnings[0]
    assert not p2c.export(build(), X).verify(files=files, check=False)


def test_outputs_that_swap_their_names_are_wrong(tmp_path):
    model = as_module(lambda x: (x.sigmoid(), x.tanh()))
    files = saved(p2c.export(model, X, output_names=["b", "a"]), tmp_path)
    assert not p2c.export(model, X, output_names=["a", "b"]).verify(files=files, check=False)


@pytest.mark.parametrize(("target", "ok"), [("nnie", True), ("caffe", False)])
def test_only_a_chip_may_add_axes_of_size_one(target, ok):
    result = p2c.export(nn.Sequential(nn.Flatten(), nn.Linear(192, 5)), X, target=target)
    last = result.net.layer[-1]
    name, last.top[0] = last.top[0], "flat"
    layer = result.net.layer.add(name="more", type="Reshape", bottom=["flat"], top=[name])
    layer.reshape_param.shape.dim[:] = 0, 5, 1, 1
    assert result.verify(check=False).ok == ok


def test_the_input_of_a_chip_may_gain_axes_too():
    result = p2c.export(nn.Sequential(nn.Linear(6, 5)), torch.randn(1, 6), target="nnie")
    result.net.layer[0].input_param.shape[0].dim[:] = 1, 6, 1, 1
    assert result.verify("caffe")


@pytest.mark.parametrize("samples", [1, 2, [-X]], ids=["one", "two", "own"])
def test_tries_another_batch_size(samples):
    result = p2c.export(as_module(lambda x: x.view(-1, 6, 32).tanh()), X)
    assert not result.fixed_batch and result.verify(samples=samples)
    reshape = next(layer for layer in result.net.layer if layer.type == "Reshape")
    reshape.reshape_param.shape.dim[:] = 1, 6, -1
    assert "its shape is (1, 6, 64)" in str(result.verify(samples=samples, check=False))


def test_the_change_of_scores_is_not_hidden_by_boxes():
    boxes, scores = np.full((1, 4, 50), 600, np.float32), np.full((1, 2, 50), 0.5, np.float32)
    expected = np.concatenate([boxes, scores], 1)
    assert relative_change(expected * 1.1, expected) == pytest.approx(0.1, 1e-4)
    assert relative_change(np.concatenate([boxes, 0 * scores], 1), expected) == pytest.approx(1)
