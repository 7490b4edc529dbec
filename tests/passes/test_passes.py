"""Each pass leaves fewer layers, and the same values in real Caffe."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from tests.support import (
    JUDGE,
    Net,
    as_module,
    assert_close,
    assert_right,
    layer_types,
    saved,
    vary_norms,
)

X = torch.randn(2, 4, 6, 6)
CHANNELS, COLUMNS = torch.randn(4, 1, 1), torch.randn(6)


def chain(*steps):
    return vary_norms(nn.Sequential(*map(as_module, steps)))


def conv(*args, **kwargs):
    return nn.Conv2d(4, 4, *args, **kwargs)


CASES = {
    "norm after convolution": (chain(conv(3, bias=False), nn.BatchNorm2d(4)), "Convolution"),
    "arithmetic after convolution": (
        chain(conv(3, groups=2), lambda x: (2 - x / 3) * CHANNELS),
        "Convolution",
    ),
    "norm after deconvolution": (
        chain(nn.ConvTranspose2d(4, 6, 2, groups=2), nn.BatchNorm2d(6)),
        "Deconvolution",
    ),
    "norm after linear": (
        chain(nn.Flatten(), nn.Linear(144, 3), nn.BatchNorm1d(3)),
        "InnerProduct",
    ),
    "last axis after linear": (chain(nn.Linear(6, 6), lambda x: x * COLUMNS + 1), "InnerProduct"),
    "channels after linear": (chain(nn.Linear(6, 4), nn.BatchNorm2d(4)), "InnerProduct Scale"),
    "columns after convolution": (chain(conv(1), lambda x: x * COLUMNS), "Convolution Scale"),
    "norm before convolution": (chain(nn.BatchNorm2d(4), conv(3, groups=2)), "Convolution"),
    "norm before linear": (
        chain(nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 3)),
        "InnerProduct",
    ),
    "shift before padding": (chain(nn.BatchNorm2d(4), conv(3, padding=1)), "Scale Convolution"),
    "scale before padding": (chain(lambda x: x * CHANNELS, conv(3, padding=1)), "Convolution"),
    "scale before deconvolution": (
        chain(lambda x: x * CHANNELS, nn.ConvTranspose2d(4, 6, 2, groups=2)),
        "Deconvolution",
    ),
    "shift before deconvolution": (
        chain(lambda x: x + 1, nn.ConvTranspose2d(4, 2, 3)),
        "Power Deconvolution",
    ),
    "a second reader": (chain(conv(1), lambda x: x * 2 + x), "Convolution Power Eltwise"),
    "infinite shift": (
        chain(conv(1), lambda x: x + torch.tensor([1.0, 0, 2, 3]).log()[:, None, None]),
        "Convolution Bias",
    ),
    "powers": (chain(lambda x: (x * 2 + 1) / 4 - 3), "Power"),
    "powers that cancel": (chain(lambda x: x.relu().neg().neg()), "ReLU"),
    "rounding by hand": (chain(lambda x: x + 1.5 * 2**23 - 1.5 * 2**23), "Power Power"),
    "padding": (chain(nn.ZeroPad2d((2, 2, 1, 1)), conv(3, padding=1)), "Convolution"),
    "padding that is never reached": (chain(nn.ZeroPad2d((1, 0, 1, 0)), conv(3, 2)), "Convolution"),
    "uneven padding": (chain(nn.ZeroPad2d((0, 1, 0, 1)), conv(3, 2)), "Convolution"),
    "reshapes": (chain(lambda x: x.flatten(2).unsqueeze(1).view(2, 8, 18)), "Reshape"),
    "reshapes that cancel": (chain(lambda x: x.flatten(1).view(x.shape).relu()), "ReLU"),
    "transposes that cancel": (
        chain(lambda x: x.permute(0, 2, 3, 1).permute(0, 3, 1, 2).relu()),
        "ReLU",
    ),
    "transposes": (chain(lambda x: x.transpose(1, 2).transpose(2, 3)), "Reshape Im2col Reshape"),
    "dropout": (chain(nn.Dropout(), nn.Tanh(), nn.Dropout()), "TanH"),
    "pooling of one element": (chain(nn.AdaptiveAvgPool2d(6), nn.Tanh()), "TanH"),
}


@pytest.mark.parametrize("name", CASES)
def test_layers_and_values(name):
    model, expected = CASES[name]
    result = assert_right(model, X)
    assert " ".join(layer_types(result)) == expected
    assert set(result.name_map) == set(assert_right(model, X, optimize=False).name_map)
    assert set(result.name_map.values()) <= {layer.name for layer in result.net.layer}


def test_a_folded_norm_maps_to_the_layer_that_absorbed_it():
    result = p2c.export(chain(conv(3), nn.BatchNorm2d(4), nn.ReLU()), X)
    assert result.name_map == {"0": "0", "1": "0", "2": "2"}


def in_place(result):
    return [layer.name for layer in result.net.layer if layer.top and layer.top == layer.bottom]


def test_activations_run_in_place_only_where_that_is_safe():
    def forward(m, x):
        y = m.conv(m.on_input(x))
        y = m.shared(y) + m.through_view(y.view(2, 4, 4, 9)).view_as(y)
        return m.last(m.conv(m.safe(y)))

    acts = {name: nn.Tanh() for name in ("on_input", "shared", "through_view", "safe", "last")}
    assert in_place(assert_right(Net(forward, conv=conv(1), **acts), X)) == ["safe"]


def test_a_weight_used_twice_is_folded_into_each_copy():
    assert_right(Net(lambda m, x: m.conv(m.conv(x) * 2) * CHANNELS, conv=conv(1)), X)


def test_an_unrolled_rnn_stores_its_weights_once(tmp_path):
    gru = nn.GRU(4, 64)
    _, caffemodel = saved(assert_right(gru, torch.randn(20, 1, 4)), tmp_path)
    assert caffemodel.stat().st_size < 3 * 4 * gru.weight_hh_l0.numel()


@pytest.mark.parametrize("target", JUDGE)
@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize("padding", [0, 1])
def test_preprocessing_is_exact_at_the_borders(target, bgr, padding, tmp_path):
    mean, std, model = (
        [0.485, 0.456, 0.406],
        [0.229, 0.224, 0.225],
        nn.Conv2d(3, 2, 3, padding=padding),
    )
    preprocess = p2c.Preprocess(1 / 255, mean, std, bgr)
    result = assert_right(model, torch.randn(1, 3, 5, 5), target=target, preprocess=preprocess)
    rgb = torch.randint(256, (1, 3, 5, 5)).float()
    runtime = runtimes.load(JUDGE[target], runtimes.Files(*saved(result, tmp_path)))
    (got,) = runtime.run(
        {"data": (rgb.flip(1) if bgr else rgb).numpy()}, result.output_names
    ).values()
    normalised = (rgb / 255 - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
    assert_close(got, model(normalised))


@pytest.mark.parametrize(
    ("preprocess", "message"),
    [
        (p2c.Preprocess(mean=[1, 2, 3]), "one for each channel"),
        (p2c.Preprocess(std=0), "other than zero"),
        (p2c.Preprocess(scale=math.inf), "finite"),
        (p2c.Preprocess(bgr=True), r"\(N, 3, H, W\)"),
    ],
)
def test_bad_preprocessing(preprocess, message):
    with pytest.raises(p2c.ExportError, match=message):
        p2c.export(as_module(F.relu), X, preprocess=preprocess)
