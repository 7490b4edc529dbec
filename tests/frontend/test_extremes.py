"""Values at which a careless lowering gives NaN, or loses the small ones."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.support import as_module, assert_right, refusal

MASK = torch.tensor([True, False, False, True, False, False])
LARGE, TINY = 1e4, 1e-4
CASES = {
    "softmax": (lambda x: x.softmax(-1), LARGE),
    "log_softmax": (lambda x: x.log_softmax(-1), LARGE),
    "logsumexp": (lambda x: x.logsumexp(-1), LARGE),
    "softplus": (F.softplus, LARGE),
    "logsigmoid": (F.logsigmoid, LARGE),
    "gelu": (F.gelu, 1e12),
    "tanh gelu": (lambda x: F.gelu(x, approximate="tanh"), 1e12),
    "silu": (F.silu, LARGE),
    "mish": (F.mish, LARGE),
    "elu": (F.elu, LARGE),
    "erf": (torch.erf, 1e12),
    "relu6": (F.relu6, 1e12),
    "hardsigmoid": (F.hardsigmoid, 1e12),
    "atan": (torch.atan, 1e25),
    "sin": (torch.sin, 2e3),
    "small relu6": (F.relu6, 1e-9),
    "small clamp": (lambda x: x.clamp(-1e6, 1e6), TINY),
    "small softplus": (lambda x: F.softplus(x - 25), 1),
    "small erf": (torch.erf, 1e-9),
    "small expm1": (torch.expm1, 1e-9),
    "small log1p": (torch.log1p, 1e-9),
    "layer_norm": (nn.LayerNorm(6), TINY),
    "layer_norm off centre": (lambda x: F.layer_norm(x + 100, [6]), 1),
    "group_norm": (nn.GroupNorm(2, 4), TINY),
    "instance_norm": (nn.InstanceNorm2d(4), TINY),
    "normalize of zeros": (lambda x: F.normalize(x * MASK, dim=1), 1),
    "masked softmax": (lambda x: x.masked_fill(MASK, -math.inf).softmax(-1), 1),
    "masked by the input": (
        lambda x: x.masked_fill(x < x.mean(-1, True), -math.inf).log_softmax(-1),
        1,
    ),
    "added mask": (lambda x: (x + torch.where(MASK, -math.inf, 0.0)).softmax(-1), 1),
    "masked maximum": (lambda x: x.masked_fill(x < 1, -math.inf).amax(-1), 1),
    "masked relu": (lambda x: x.masked_fill(MASK, -math.inf).relu(), 1),
    "lowest float as mask": (lambda x: x.masked_fill(MASK, torch.finfo().min).softmax(-1), 1),
    "attention with blind rows": (
        lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :5] > 1),
        1,
    ),
    "-inf padding": (lambda x: F.max_pool2d(F.pad(x - 9, (1, 2, 0, 1), value=-math.inf), 3, 2), 1),
    "NaN in the dropped branch": (lambda x: torch.where(x > 0, x.sqrt(), x), 1),
    "inf in the dropped branch": (lambda x: torch.where(x < 5, x, (x * 50).exp()), 10),
    "NaN in the kept branch": (lambda x: torch.where(x < 1, x.log(), 2.0), 1),
    "nan_to_num": (lambda x: x.log().nan_to_num(3.0), 1),
    "ties": (lambda x: (x.round().argmax(-1), x.round().argmin(1), x.round().topk(2).values), 1),
    "halves round to even": (lambda x: (x.round() + 0.5).round(), 3),
    "whole quotients": (lambda x: ((x.round() * 49) / 49).floor(), 9),
}


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_in_caffe(name, optimize):
    model, scale = CASES[name]
    assert_right(
        as_module(model),
        torch.randn(2, 4, 5, 6),
        scale * torch.randn(2, 4, 5, 6),
        optimize=optimize,
    )


# OpenCV has no top-k, and its TanH is precise to 1e-7 in absolute terms only.
@pytest.mark.parametrize("name", [name for name in CASES if name not in ("ties", "small erf")])
def test_in_opencv(name):
    model, scale = CASES[name]
    assert_right(
        as_module(model), torch.randn(2, 4, 5, 6), scale * torch.randn(2, 4, 5, 6), target="opencv"
    )


@pytest.mark.parametrize(
    ("function", "reach", "error"),
    [(torch.erf, 6, 3e-7), (torch.sin, 1e4, 1e-6), (torch.cos, 1e4, 1e-6), (F.gelu, 1, 1e-6)]
    + [(function, 1, 1e-6) for function in (torch.asin, torch.acos)]
    + [(torch.atan, 100, 1e-6)],
)
def test_approximations_keep_their_documented_error(function, reach, error):
    x = torch.linspace(-reach, reach, 20_001)
    assert_right(function, x / 2, x, tolerance=error / float(function(x).abs().max()))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sigmoid() > 0,
        lambda x: (x.softmax(1).flip(1) * 2 != 0).float(),
        lambda x: (F.mish(x).tanh() * 3).floor(),
        lambda x: torch.where(x.exp() > 0, x, 1),
    ],
)
def test_telling_zero_from_an_underflow_is_refused(function):
    (blocker,) = refusal(function, torch.randn(2, 6)).blockers
    assert "1e-6" in blocker.remedy


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sigmoid() > 1e-6,
        lambda x: F.silu(x) > 0,
        lambda x: (x.sigmoid() * 0.9).floor(),
        lambda x: torch.where((p := x.softmax(1)) > 0, p * x, 0),
        lambda x: torch.xlogy(x.softmax(1), x.abs() + 1),
    ],
)
def test_what_an_underflow_cannot_change_is_right(function):
    assert_right(function, torch.randn(2, 6), torch.linspace(-120, 9, 12).reshape(2, 6))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.relu6(x / 1e9),
        lambda x: (x / 1e9).clamp(-1, 0.85),
        lambda x: (x.sigmoid() / 1e5 + 1e-9).clamp(max=1),
    ],
)
def test_a_clamp_on_a_chip_keeps_tiny_values(function):
    assert_right(function, torch.randn(1, 2, 3, 3), target="nnie")
    assert_right(function, torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3, 3) * 1e10, target="nnie")
