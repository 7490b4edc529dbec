"""On a chip a fake quantiser loses its rounding, and keeps its clipping."""

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from tests.support import Net, assert_close, layer_types, refusal, run_saved, saved

CHIPS = ["dpu", "nnie", "rknn", "sophgo"]
X = torch.randn(2, 4, 8, 8, generator=torch.Generator().manual_seed(0))
STEP = torch.tensor(0.004)
STEPS = torch.tensor([0.002, 0.004, 0.008, 0.003])
ZEROS = torch.tensor([0, 40, 128, 255], dtype=torch.int32)
COLUMN = STEPS[:, None, None]


def per_tensor(step, low, high):
    return lambda x: torch.fake_quantize_per_tensor_affine(x, step, 0, low, high)


def by_selection(x):
    """Clamp by torch.where, as Brevitas does."""
    levels = (x / STEP + 20).round()
    levels = torch.where(levels > 255, torch.tensor(255.0), levels)
    return (torch.where(levels < 0, torch.tensor(0.0), levels) - 20) * STEP


def straight_through(x):
    return x + ((x / STEP).round().clamp(-128, 127) * STEP - x).detach()


# Each quantiser, with the range that it clips to.
QUANTIZERS = {
    "unsigned": (per_tensor(0.004, 0, 255), 0.0, 1.02),
    "signed": (per_tensor(0.004, -128, 127), -0.512, 0.508),
    "after a relu": (lambda x: per_tensor(0.004, -128, 127)(x.relu()), 0.0, 0.508),
    "after a clamp": (lambda x: per_tensor(0.004, 0, 255)(x.clamp(-1, 0.5)), 0.0, 0.5),
    "per channel": (
        lambda x: torch.fake_quantize_per_channel_affine(x, STEPS, ZEROS, 1, 0, 255),
        -ZEROS[:, None, None] * COLUMN,
        (255 - ZEROS[:, None, None]) * COLUMN,
    ),
    "round, then clamp": (lambda x: (x / STEP).round().clamp(0, 255) * STEP, 0.0, 1.02),
    "clamp, then round": (lambda x: (x.clamp(0, 1) * 15).round() / 15, 0.0, 1.0),
    "floor per channel": (
        lambda x: (x / COLUMN + 0.5).floor().clamp(-127, 127) * COLUMN,
        -127 * COLUMN,
        127 * COLUMN,
    ),
    "through integers": (lambda x: (x / STEP).clamp(0, 99).round().to(torch.int8) * STEP, 0, 0.396),
    "by selection": (by_selection, -0.08, 0.94),
    "straight through": (straight_through, -0.512, 0.508),
}


def around(function):
    torch.manual_seed(0)
    layers = {name: nn.Conv2d(4, 4, 3, padding=1) for name in "abc"}
    return Net(lambda m, x: m.c(function(m.b(function(m.a(x))) * 3)), **layers).eval()


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("name", QUANTIZERS)
def test_the_clipping_stays_on_the_chip(name, target, tmp_path):
    quantizer, *limits = QUANTIZERS[name]
    result = p2c.export(around(quantizer), torch.zeros(X.shape), target=target)
    assert [one.name for one in result.substitutions] == ["drop_fake_quantization"] * 2
    assert all(segment.device == "accelerator" for segment in result.segments)
    clipped = around(lambda x: x.clamp(*map(torch.as_tensor, limits)))
    runner = runtimes.load("builtin", runtimes.Files(*saved(result, tmp_path), target=target))
    (got,) = runner.run({result.input_names[0]: X.numpy() * 4}, result.output_names).values()
    assert_close(torch.from_numpy(got), clipped(X * 4))


@pytest.mark.parametrize("name", ["signed", "by selection"])
def test_a_deployment_is_one_net_with_the_learnt_ranges(name):
    quantizer, *limits = QUANTIZERS[name]
    model = around(quantizer)
    (net,) = (deployment := p2c.deploy(model, X, target="dpu", calibration=X)).nets
    assert_close(deployment.run(X)[0], model(X), 0.03)
    learnt = list(net._graph.learnt_ranges.values())
    assert learnt and all(each == pytest.approx(limits) for each in learnt)


def test_a_clip_that_cannot_bind_or_is_idle_costs_no_layer():
    def types(function, **options):
        return set(layer_types(p2c.export(around(function), X, target="nnie", **options)))

    wide = per_tensor(0.1, -128, 127)
    assert types(lambda x: wide(x.tanh())) == {"Convolution", "TanH"}
    assert types(wide, calibration=X) == {"Convolution"}
    assert types(per_tensor(0.1, 0, 255), calibration=X) == {"Convolution", "ReLU"}
    assert "ReLU" in types(wide)
    assert "ReLU" in types(wide, calibration=torch.cat([X, X * 50]))


def test_a_quantiser_of_weights_clips_them():
    def forward(m, x):
        return nn.functional.conv2d(x, per_tensor(0.001, -128, 127)(m.conv.weight))

    model = Net(forward, conv=nn.Conv2d(4, 4, 1))
    assert_close(run_saved(p2c.export(model, X, target="dpu"), X * 4)[0], model(X * 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 100).round().clamp(0, 255),
        lambda x: (x * 100).round() / 100,
        lambda x: (x * 100).floor().clamp(0, 255) / 100,
        lambda x: (x * 3).round().clamp(0, 3) / 3,
    ],
    ids=["to integers", "with no limits", "downwards", "to few levels"],
)
def test_other_rounding_is_not_dropped(function):
    assert refusal(around(function), X, target="dpu").blockers


def test_a_result_that_is_rounded_stays_exact():
    model = Net(lambda m, x: (m.conv(x).clamp(0, 1) * 255).round() / 255, conv=nn.Conv2d(4, 4, 3))
    assert not p2c.deploy(model, X, target="dpu").substitutions
