"""Each known rule of the vendors' tools, read off the layers that are written."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.targets import Dpu
from tests.support import Net, as_module, assert_right, layer_types, vary_norms
from tests.targets.saved_layers import saved_layers
from tests.targets.wrong_forms import off_the_chip

X = torch.randn(1, 4, 8, 8)


def unoptimized(*layers, target="dpu", x=X):
    model = vary_norms(nn.Sequential(*map(as_module, layers)))
    return assert_right(model, x, target=target, optimize=False)


def conv(**options):
    return nn.Conv2d(4, 4, 3, padding=1, **options)


@pytest.mark.parametrize(
    ("before", "stays"),
    [
        (conv(), True),
        (conv(groups=4), True),
        (nn.ConvTranspose2d(4, 4, 2), True),
        (nn.ConvTranspose2d(4, 4, 2, groups=4), False),
        (nn.Sequential(conv(), nn.ReLU()), False),
        (nn.Identity(), False),
    ],
)
def test_a_batch_norm_stays_only_where_the_quantizer_folds_it_rightly(before, stays):
    types = layer_types(unoptimized(before, nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1, groups=4)))
    assert types.count("BatchNorm") == stays and types.count("Scale") == 1


def test_no_second_scale_follows_a_batch_norm():
    types = layer_types(unoptimized(conv(), nn.BatchNorm2d(4), lambda x: 1 - x))
    assert types == ["Convolution", "BatchNorm", "Scale", "Convolution"]


def test_a_batch_norm_after_a_shared_blob_is_a_scale():
    block = Net(lambda m, x: m.norm(x) + x, norm=nn.BatchNorm2d(4))
    assert layer_types(unoptimized(conv(), block)) == ["Convolution", "Scale", "Eltwise"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.cat([x, x, x], 2),
        lambda x: torch.cat([x.flatten(1)] * 2, 1),
        lambda x: x + x - x,
        lambda x: x.split([2, 1, 5], 3),
        lambda x: (x, x, x.relu(), F.dropout(x, training=False)),
        lambda x: F.leaky_relu(x * 2, -0.5) * 0 + 1,
    ],
)
def test_the_dpu_gets_nothing_that_its_tools_misread(function):
    result = unoptimized(conv(), function)
    for layer in result.net.layer:
        assert layer.type not in ("Slice", "Silence", "Dropout")
        assert len(set(layer.bottom)) == len(layer.bottom)
        assert not set(layer.bottom) & set(result.outputs)
        assert not layer.eltwise_param.coeff and layer.relu_param.negative_slope == 0
        if layer.type == "Scale":
            scale, shift = result._net.weights[layer.name]
            assert scale.any() and shift.any()


def test_a_softmax_is_rounded_before_a_convolution():
    types = layer_types(unoptimized(nn.Softmax(1), conv()))
    assert types == ["Softmax", "DeephiResize", "Convolution"]


def test_a_layer_without_a_bias_gets_one_of_zeros():
    _, bias = saved_layers(unoptimized(conv(bias=False)))[-1].weights
    assert bias.tolist() == [0, 0, 0, 0]


def test_a_layer_that_only_gives_its_bias_gets_one_negligible_weight():
    layer = conv()
    nn.init.zeros_(layer.weight)
    weights, _ = saved_layers(unoptimized(layer))[-1].weights
    assert 0 < abs(weights).sum() < 1e-6


def prelu(*slopes):
    module = nn.PReLU(len(slopes))
    module.weight.data = torch.tensor(slopes)
    return module


@pytest.mark.parametrize(
    "layers",
    [
        [conv(), prelu(-0.4, 0.0, 0.3, 1.7)],
        [conv(), prelu(0.25)],
        [conv(), nn.LeakyReLU(0.1)],
        [conv(groups=4), nn.LeakyReLU(26 / 256)],
        [nn.ReLU6()],
        [lambda x: F.relu6(x + 3 * x)],
        [nn.Upsample(scale_factor=2), nn.ReLU()],
    ],
)
def test_activations_stay_on_the_dpu(layers):
    assert not off_the_chip(unoptimized(*layers))


@pytest.mark.parametrize(
    ("layers", "types"),
    [
        ([nn.MaxPool2d(2), nn.ReLU()], "Pooling ReLU"),
        ([conv(), nn.LeakyReLU(26 / 256)], "Convolution ReLU"),
        ([lambda x: torch.cat([x, F.max_pool2d(x, (2, 1))], 2)], "Pooling Concat"),
        (
            [Net(lambda m, x: torch.cat([m.a(x), m.b(x).relu()], 1).relu(), a=conv(), b=conv())],
            "Convolution Convolution ReLU ReLU Concat",
        ),
    ],
)
def test_what_the_dpu_runs_needs_no_helper(layers, types):
    result = unoptimized(*layers)
    assert layer_types(result) == types.split() and not off_the_chip(result)


@pytest.mark.parametrize(("factors", "fits"), [((2, 2), True), ((2, 4), False), ((3, 3), False)])
def test_bilinear_resizing_needs_one_factor_of_2_or_4(factors, fits):
    assert (
        not off_the_chip(unoptimized(nn.Upsample(scale_factor=factors, mode="bilinear")))
    ) == fits


@pytest.mark.parametrize(
    ("layer", "channels", "parts"),
    [
        (nn.Conv2d(4, 2100, 1), 4, (1, 2)),
        (nn.Conv2d(200, 2, 3, padding=12, dilation=12), 200, (1, 4)),
        (nn.Conv2d(400, 2, 8), 400, (1, 4)),
    ],
)
def test_a_convolution_is_split_to_fit_a_smaller_dpu(layer, channels, parts):
    for arch, count in zip(["B4096", "B512"], parts, strict=True):
        result = assert_right(layer, torch.randn(1, channels, 8, 8), target=Dpu(arch=arch))
        assert layer_types(result).count("Convolution") == count and not off_the_chip(result)


def test_a_linear_layer_is_split_to_fit_a_smaller_dpu():
    assert not off_the_chip(
        assert_right(nn.Linear(4, 2100), X[:, :, 0, 0], target=Dpu(arch="B512"))
    )


@pytest.mark.parametrize(
    ("layer", "limit"),
    [
        (nn.ConvTranspose2d(4200, 1, 1), "input channels 4200 is over 4096"),
        (nn.ConvTranspose2d(1, 4200, 1), "output channels 4200 is over 4096"),
        (nn.ConvTranspose2d(256, 1, 16, 8), "ceil(256 channels / 16) is over 2048"),
        (nn.ConvTranspose2d(1, 1, 2, padding=3), "padding (3, 3) is over the kernel"),
        (nn.ConvTranspose2d(128, 1, 16, 8), None),
        (nn.ConvTranspose2d(256, 256, 16, 8, groups=256), None),
    ],
)
def test_the_limits_of_a_deconvolution(layer, limit):
    result = p2c.export(layer, torch.randn(1, layer.in_channels, 6, 6), target="dpu")
    reasons = [reason for part in result.segments for reason in part.reasons.values()]
    assert limit in reasons[0] if limit else not reasons


@pytest.mark.parametrize(("groups", "types"), [(1, ""), (4, "Convolution")])
def test_no_activation_runs_inside_a_depthwise_deconvolution(groups, types):
    result = unoptimized(nn.ConvTranspose2d(4, 4, 2, 2, groups=groups), nn.ReLU())
    assert layer_types(result) == f"Deconvolution {types} ReLU".split()
    assert [part.device for part in result.segments] == ["accelerator"]


def test_a_build_without_the_depthwise_engine():
    small = Dpu(arch="B1152_MIN")
    helpers = nn.MaxPool2d(3, 2, 1), nn.BatchNorm2d(4), nn.LeakyReLU(26 / 256)
    assert not off_the_chip(unoptimized(*helpers, target=small))
    spread = unoptimized(
        lambda x: F.conv_transpose2d(x, torch.ones(4, 1, 2, 2), groups=4), target=small
    )
    assert not off_the_chip(spread)
    assert off_the_chip(unoptimized(conv(groups=4), nn.AvgPool2d(2), target=small)) == [
        "this build has no depthwise engine",
        "this build has no average pool",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("content", "has_depthwise"),
    [
        ({"target": "DPUCZDX8G_ISA0_B4096_MAX_BG2"}, True),
        ({"target": "DPUCZDX8G_ISA0_B800_MIN"}, False),
        ({"fingerprint": "0x1000020f6014407"}, True),
        ({"fingerprint": "0x100002022010103"}, False),
    ],
)
def test_reads_an_arch_json(content, has_depthwise, encoding, tmp_path):
    (path := tmp_path / "arch.json").write_text(json.dumps(content), encoding)
    assert json.loads(Dpu(arch=str(path))._build.arch_json) == content
    assert (not off_the_chip(p2c.export(conv(groups=4), X, target=Dpu(arch=path)))) == has_depthwise


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "No such file"),
        ("target: B4096", "as an arch.json"),
        ("[]", 'no "target"'),
        ('{"target": "DPUCVDX8G_ISA3_C32B1"}', "no known DPUCZDX8G"),
    ],
)
def test_a_bad_arch_json_is_explained(text, problem, tmp_path):
    if text:
        (tmp_path / "arch.json").write_text(text)
    with pytest.raises(p2c.ExportError, match=problem):
        Dpu(arch=tmp_path / "arch.json")


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nn.Conv2d(2112, 2112, 3, groups=2112), (1, 2112, 3, 3)),
        (nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Upsample(scale_factor=2)), (1, 2100, 4, 4)),
        (nn.AdaptiveAvgPool2d(1), (1, 1, 234, 311)),
        (nn.AdaptiveMaxPool2d(1), (1, 1, 257, 300)),
        (lambda x: x + x.mean(3, True), (1, 1, 2, 300)),
        (nn.Sequential(nn.Flatten(), nn.Linear(600, 2)), (1, 1, 2, 300)),
        (lambda x: x.flatten(2).mT, (1, 2, 70, 70)),
        (lambda x: x.permute(0, 3, 1, 2), (1, 70, 70, 2)),
        (nn.Conv1d(1, 2, 3), (1, 1, 5000)),
        (lambda x: x.chunk(4, 3)[1], X.shape),
        (nn.ReLU6(), X.shape),
        (lambda x: [(x.abs() + 1) ** e for e in (4, 5, -5, 1.5, -0.25)] + [x**7], X.shape),
    ],
)
def test_rewrites_keep_nnie_within_its_limits(model, shape):
    result = unoptimized(model, target="nnie", x=torch.randn(shape))
    assert off_the_chip(result) == []


def test_no_nnie_name_asks_for_16_bits():
    model = Net(lambda m, x: m.conv_hp(x), conv_hp=conv())
    assert not p2c.export(model, X, target="nnie").net.layer[-1].name.endswith("_hp")
