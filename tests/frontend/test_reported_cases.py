"""Faults that users of other Caffe exporters report."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import JUDGE, Net, as_module, vary_norms

SMALL, EVEN = (1, 2, 3, 4), (1, 2, 6, 8)


def shuffle(x):
    return x.view(len(x), 2, 3, *x.shape[2:]).transpose(1, 2).contiguous().view(x.shape)


def yolo_block(m, x):
    left, right = m.stem(x).chunk(2, 1)
    return torch.cat([left, right, right + F.silu(m.conv(right))], 1)


def after_conv(function, inputs=2, outputs=2, kernel=1):
    conv = nn.Conv2d(inputs, outputs, kernel, padding="same")
    return Net(lambda m, x: function(m.conv(x), x), conv=conv)


def low_variance(norm):
    vary_norms(norm).running_var[0] = 4 * norm.eps
    return norm


def cases():
    gate = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 3, 1), nn.ReLU(), nn.Conv2d(3, 4, 1), nn.Sigmoid()
    )
    normed = nn.Sequential(nn.Conv2d(2, 2, 3, padding=1, bias=False), vary_norms(nn.BatchNorm2d(2)))
    stem = nn.Sequential(nn.Conv2d(2, 4, 1), low_variance(nn.BatchNorm2d(4, eps=1e-3)), nn.SiLU())
    return {
        "flatten_head": (
            nn.Sequential(after_conv(lambda y, _: torch.flatten(y, 1), 2, 3), nn.Linear(36, 4)),
            SMALL,
        ),
        "channel_shuffle": (after_conv(lambda y, _: shuffle(y), 6, 6), (1, 6, 3, 4)),
        "scalar_arithmetic": (after_conv(lambda y, x: y * 0.7 + x + 2), SMALL),
        "se_broadcast": (Net(lambda m, x: x * m.gate(x), gate=gate), (2, 4, 3, 5)),
        "handwritten_hardswish": (as_module(lambda x: F.relu6(x + 3) / 6 * x), (1, 2, 4, 5)),
        "pixel_shuffle": (nn.Sequential(nn.Conv2d(2, 8, 1), nn.PixelShuffle(2)), SMALL),
        "adaptive_pools": (
            as_module(lambda x: (F.adaptive_avg_pool2d(x, 2), F.adaptive_max_pool2d(x, 1))),
            (1, 2, 4, 6),
        ),
        "ssd_permute_head": (
            after_conv(
                lambda y, _: y.permute(0, 2, 3, 1).reshape(len(y), -1, 3).softmax(-1), 2, 6, 3
            ),
            SMALL,
        ),
        "instance_norm_affine": (vary_norms(nn.InstanceNorm2d(3, affine=True)), (2, 3, 4, 5)),
        "asymmetric_zero_pad": (
            nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(2, 2, 3, 2, groups=2)),
            EVEN,
        ),
        "lstm": (Net(lambda m, x: m.rnn(x)[0], rnn=nn.LSTM(3, 2)), (4, 1, 3)),
        "conv1d": (nn.Conv1d(2, 3, 3, padding=1), (1, 2, 7)),
        "floor_maxpool": (
            nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Flatten(), nn.Linear(24, 3)),
            EVEN,
        ),
        "bilinear_upsample": (nn.Upsample(scale_factor=2, mode="bilinear"), SMALL),
        "batchnorm_eps": (
            nn.Sequential(
                nn.Conv2d(2, 3, 1, bias=False), low_variance(nn.BatchNorm2d(3, eps=1e-3))
            ),
            SMALL,
        ),
        "odd_size_pool": (nn.MaxPool2d(2), (1, 2, 5, 7)),
        "nearest_upsample": (nn.Upsample(scale_factor=2), SMALL),
        "yolo_chunk_block": (Net(yolo_block, stem=stem, conv=nn.Conv2d(2, 2, 3, padding=1)), SMALL),
        "noop_contiguous": (
            nn.Sequential(after_conv(lambda y, _: y.contiguous(), 2, 3), nn.Conv2d(3, 2, 1)),
            SMALL,
        ),
        "large_global_pool": (nn.AdaptiveAvgPool2d(1), (1, 1, 234, 310)),
        "residual_bn_for_opencv": (
            Net(
                lambda m, x: m.fc(F.adaptive_avg_pool2d((m.normed(x) + x).relu(), 1).flatten(1)),
                normed=normed,
                fc=nn.Linear(2, 3),
            ),
            SMALL,
        ),
        "forgot_eval": (nn.Sequential(normed, nn.ReLU(), nn.Dropout()).train(), (2, 2, 3, 4)),
        "plain_avg_pool": (nn.AvgPool2d(2), (1, 2, 4, 6)),
    }


@pytest.mark.parametrize("target", ["caffe", "opencv"])
@pytest.mark.parametrize("name", list(cases()))
def test_is_right(name, target):
    model, shape = cases()[name]
    for convert in (p2c.export, p2c.trans_net):
        result = convert(model, torch.randn(shape), target=target)
        result.verify(JUDGE[target], samples=[4 * torch.randn(shape)], tolerance=1e-4)
