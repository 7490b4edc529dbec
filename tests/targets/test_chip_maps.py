"""Tensors of any rank and order live in a chip's four axes, and its helper layers cost little."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.targets.dpu.layout import layout_problems
from tests.support import Net, as_module, assert_right, layer_types, refusal, vary_norms
from tests.targets.wrong_forms import off_the_chip

MAP, LINE = (1, 4, 6, 10), (2, 4, 9)


def convolved(function, channels=4):
    """The function, between two convolutions."""
    first, last = nn.Conv2d(4, 4, 1), nn.Conv2d(channels, 2, 3, padding=1)
    return Net(lambda m, x: m.last(function(m.first(x))), first=first, last=last)


def rows(x):
    return x.permute(0, 2, 3, 1).reshape(len(x), -1, 2)


def shuffled(x):
    return x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


def resized(size, **options):
    return convolved(lambda x: F.interpolate(x, size, **options))


ON_THE_ACCELERATOR = {
    "conv1d": (
        nn.Sequential(
            *(nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6), nn.ReLU(), nn.MaxPool1d(2)),
            *(nn.ConvTranspose1d(6, 3, 2, 2), nn.Upsample(scale_factor=2)),
        ),
        LINE,
    ),
    "vector input": (nn.Sequential(nn.Linear(4, 5), nn.PReLU(5), nn.Linear(5, 2)), (2, 4)),
    "channels last and back": (
        Net(
            lambda m, x: m.fc(x.permute(0, 2, 3, 1)).relu().permute(0, 3, 1, 2), fc=nn.Linear(4, 3)
        ),
        MAP,
    ),
    "mean of means": (lambda x: x.mean(3).mean(2), (2, 3, 5, 34)),
    "maxout": (convolved(lambda x: x.unflatten(1, (2, 2)).amax(2), 2), MAP),
    "stack": (convolved(lambda x: torch.stack([x, -x], 2).flatten(1, 2), 8), MAP),
    "turned map": (Net(lambda m, x: m.c(x.mT).mT, c=nn.Conv2d(4, 2, (1, 3), (2, 1))), MAP),
    "vector as map": (
        Net(lambda m, x: m.c(m.fc(x).view(-1, 2, 2, 3)), fc=nn.Linear(4, 12), c=nn.Conv2d(2, 2, 2)),
        (2, 4),
    ),
    "space to depth": (convolved(lambda x: F.pixel_unshuffle(x, 2), 16), MAP),
    "reflection": (convolved(lambda x: F.pad(x, (2, 1, 1, 1), "reflect")), MAP),
    "padding by a value": (convolved(lambda x: F.pad(x, (20, 1, 0, 1, 1, 0), value=2), 5), MAP),
    "zeros joined": (convolved(lambda x: torch.cat([x, torch.zeros(1, 3, 6, 10)], 1), 7), MAP),
    "padding left out of a mean": (nn.AvgPool2d(3, 1, 1, count_include_pad=False), MAP),
    "large patches": (nn.Conv2d(2, 3, (16, 12), (16, 12)), (1, 2, 35, 24)),
    "long rows": (Net(lambda m, x: m.fc(x).mT, fc=nn.Linear(40, 3)), (1, 5, 40)),
    "far crop": (convolved(lambda x: x[..., 40:-70:3]), (1, 4, 2, 140)),
    "uneven nearest": (resized((11, 23)), MAP),
    "bilinear half": (resized((3, 5), mode="bilinear"), MAP),
    "bilinear shrink": (resized((4, 7), mode="bilinear"), MAP),
    "aligned corners": (resized((9, 20), mode="bilinear", align_corners=True), MAP),
    "dropped window": (nn.MaxPool2d(2, 2, 1), (1, 1, 5, 7)),
    "dropped window, rounded up": (nn.MaxPool2d(2, 2, 1, ceil_mode=True), (1, 1, 5, 7)),
    "unequal dilations": (nn.Conv2d(4, 2, 2, dilation=(2, 1)), MAP),
    "dilated deconvolution": (nn.ConvTranspose2d(4, 2, 2, dilation=2), MAP),
    "weighted sum": (convolved(lambda x: torch.add(x, x.relu(), alpha=3)), MAP),
    "broadcast sum": (convolved(lambda x: x + x.mean((2, 3), True) - x.amax(1, True)), MAP),
}
ELSEWHERE = {
    "anchors": (lambda x: torch.cat([rows(x), rows(x[..., ::2])], 1).softmax(2), (2, 4, 3, 4)),
    "levels": (lambda x: torch.cat([x.flatten(2), x[:, :, 1:].flatten(2)], 2), MAP),
    "flattened": (lambda x: (x.relu().flatten(1), x.flatten(2).mT), MAP),
    "linear on a sequence": (nn.Linear(9, 5), LINE),
    "linear on a width": (nn.Linear(10, 3), MAP),
    "across digits": (convolved(lambda x: x.reshape(1, 4, 10, 6)), MAP),
    "softmax inside": (convolved(lambda x: x.softmax(1) + x.softmax(3)), MAP),
    "sum of all": (torch.sum, MAP),
}
ONLY_NNIE = {
    "lstm": (nn.LSTM(4, 3, bidirectional=True), (5, 1, 4)),
    "gru": (nn.GRU(9, 3, 2, batch_first=True), LINE),
    "group norm": (nn.GroupNorm(2, 4), MAP),
    "layer norm": (nn.LayerNorm(9), LINE),
    "norm by hand": (lambda x: x / x.pow(2).mean(), MAP),
    "maximum with a constant": (lambda x: x.maximum(torch.arange(4.0).view(4, 1, 1) / 4), MAP),
    "largest channel of many pixels": (lambda x: x.amax(1, True), (1, 4, 70, 70)),
    "padding over 255": (nn.ZeroPad2d((300, 0, 0, 0)), (1, 1, 1, 4)),
    "wide linear before a convolution": (
        nn.Sequential(
            *(nn.Flatten(), nn.Linear(600, 8), nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 2, 2))
        ),
        (1, 1, 2, 300),
    ),
    "anchors by outermost channel": (
        lambda x: x.unflatten(1, (2, 3)).permute(0, 1, 3, 4, 2).reshape(1, -1, 3),
        (1, 6, 40, 30),
    ),
}


def exported(model, shape, **options):
    result = assert_right(vary_norms(as_module(model)), torch.randn(shape), **options)
    for name, own in [*result.model_inputs.items(), *result.model_outputs.items()]:
        blob = (result.inputs | result.outputs)[name]
        assert [size for size in blob if size > 1] == [size for size in own if size > 1]
    return result


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("name", [*ON_THE_ACCELERATOR, *ELSEWHERE])
def test_is_right(name, target):
    for optimize in (False, True):
        result = exported(*(ON_THE_ACCELERATOR | ELSEWHERE)[name], target=target, optimize=optimize)
        if name in ON_THE_ACCELERATOR or target == "nnie":  # NNIE must take them all
            assert off_the_chip(result) == []


@pytest.mark.parametrize("name", ONLY_NNIE)
def test_is_right_on_nnie(name):
    assert off_the_chip(exported(*ONLY_NNIE[name], target="nnie")) == []


@pytest.mark.parametrize("target", ["dpu", "nnie"])
def test_a_classifier_keeps_its_layers_and_its_shape(target):
    layers = nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(60, 5), nn.Softmax(1)
    result = exported(nn.Sequential(*layers), MAP, target=target, optimize=False)
    assert layer_types(result) == ["Pooling", "InnerProduct", "Softmax"]
    assert list(result.outputs.values()) == [(1, 5)]
    assert list(result.name_map) == list("01234")
    assert result.segments[0].layers[:2] == ["0", "3"]


@pytest.mark.parametrize(
    ("function", "orders"),
    [(lambda x: x.flatten(1), [[0, 1, 2, 3]]), (rows, [[0, 2, 3, 1]]), (shuffled, [])],
)
def test_a_map_leaves_nhwc_only_through_a_permute(function, orders):
    layers = exported(function, MAP, target="dpu").net.layer
    assert [layer.permute_param.order for layer in layers if layer.type == "Permute"] == orders


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.flatten(1),
        lambda x: x.softmax(3),
        lambda x: F.max_pool2d(x.permute(0, 2, 3, 1), 2),
        lambda x: torch.cat([x.mT, x.mT], 1),
    ],
)
def test_the_layout_check_finds_what_the_compiler_misreads(function):
    graph = p2c.export(as_module(function), torch.randn(MAP), target="opencv")._graph
    assert list(layout_problems(graph))


def test_a_move_that_is_too_large_is_charged_to_the_call_that_asks_for_it():
    model = convolved(lambda x: x.transpose(1, 2).relu(), 600)
    (blocker,) = refusal(model, torch.randn(1, 4, 600, 2), target="dpu").blockers
    assert blocker.origin.operator == "transpose" and "move this much data" in blocker.reason


class ShuffleBlock(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.ReLU())

    def forward(self, x):
        kept, changed = x.chunk(2, 1)
        return shuffled(torch.cat([kept, super().forward(changed)], 1))


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize(
    "middle",
    [
        nn.Sequential(*(ShuffleBlock() for _ in range(3))),
        as_module(lambda x: torch.cat(x.split([5, 11], 1)[::-1], 1)),
    ],
)
def test_cuts_and_shuffles_of_channels_multiply_nothing(middle, target):
    model = nn.Sequential(nn.Conv2d(4, 16, 1), nn.ReLU(), middle, nn.Conv2d(16, 2, 1))
    own = p2c.export(model, torch.randn(MAP))._graph.macs
    assert exported(model, MAP, target=target)._graph.macs == own


def test_groups_of_16_channels_multiply_no_zeros_on_the_dpu():
    model = nn.Sequential(nn.Conv2d(4, 48, 1), nn.ReLU(), nn.Conv2d(48, 6, 3, groups=3))
    own = p2c.export(model, torch.randn(MAP))._graph.macs
    assert exported(model, MAP, target="dpu")._graph.macs == own


ROWS = torch.linspace(0.5, 2, 6)[:, None]
SLOPES = torch.tensor([0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("target", "function", "types"),
    [
        ("dpu", torch.abs, "Convolution ReLU Convolution Eltwise"),
        ("dpu", lambda x: F.prelu(x, SLOPES), "Convolution ReLU Convolution Eltwise"),
        (
            "dpu",
            lambda x: F.leaky_relu(torch.cat([x, x * 2 + 1], 1)),
            "Scale Concat Convolution ReLU Convolution Eltwise",
        ),
        ("dpu", lambda x: x.clamp(-1, 2), "Scale ReLU6 Scale"),
        ("dpu", lambda x: x[..., :1].expand(MAP), "Convolution DeephiResize"),
        ("dpu", lambda x: x.repeat(1, 3, 1, 1), "Convolution"),
        (
            "dpu",
            lambda x: x + x.mean((1, 2, 3), True),
            "Pooling Convolution Convolution DeephiResize DeephiResize Eltwise",
        ),
        ("nnie", lambda x: x.mean(3, True).expand(MAP), "Pooling Deconvolution"),
        ("nnie", lambda x: x[..., 4:5] * 2, "Convolution"),
        ("nnie", lambda x: x.amax(1, True), "Reshape Pooling Reshape"),
        (
            "nnie",
            lambda x: F.interpolate(x, (6, 31), mode="bicubic"),
            "Permute Permute Convolution Permute",
        ),
    ],
)
def test_takes_the_short_way(target, function, types):
    assert layer_types(exported(function, MAP, target=target)) == types.split()


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize(
    ("with_scales", "without"),
    [
        (lambda x: (x * ROWS * 2 + 1) * ROWS, lambda x: x * ROWS + ROWS),
        (lambda x: F.linear(x.mT * ROWS.T, ROWS.T), lambda x: F.linear(x.mT, ROWS.T)),
    ],
    ids=["merged", "folded"],
)
def test_scales_along_the_height_go_before_they_can_cost_a_move(with_scales, without, target):
    results = [exported(function, MAP, target=target) for function in (with_scales, without)]
    assert layer_types(results[0]) == layer_types(results[1])


def test_nnie_gets_no_two_reshapes_in_a_row():
    result = exported(lambda x: x.amax(1, True).flatten(1), MAP, target="nnie", optimize=False)
    assert layer_types(result) == ["Reshape", "Pooling", "Flatten"]


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("pool", [torch.nn.MaxPool3d, torch.nn.AvgPool3d])
@pytest.mark.parametrize("stride", [1, (2, 1, 2), (4, 1, 2)])
def test_a_pool_that_is_one_channel_deep_stays_on_the_chip(stride, pool, target):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 18, 3), pool((1, 3, 3), stride), torch.nn.ReLU())
    result = p2c.export(model, torch.randn(2, 3, 12, 16), target=target)
    assert all(segment.device == "accelerator" for segment in result.segments)
    result.verify(samples=[torch.randn(2, 3, 12, 16)])


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("margins", [(0, 1, 0, 1), (1, 1, 1, 1), (0, -1, 0, -2), (2, 0, -1, 0)])
def test_a_linear_layer_keeps_the_pad_before_it(margins, target):
    x = torch.randn(1, 3, 7, 5)
    fc = nn.Linear(F.pad(x, margins).numel(), 2)
    assert_right(Net(lambda m, x: m.fc(F.pad(x, margins).flatten(1)), fc=fc), x, target=target)
