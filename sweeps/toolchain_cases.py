"""Small models whose plain Caffe form at least one of the vendors' toolchains gets wrong."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pytorch_to_caffe.cli.catalog.sample import Sample, weight


def _case(function: Callable[..., Any], shape: tuple[int, ...] = (2, 4, 6, 7)) -> Any:
    def build() -> tuple[nn.Module, Callable[[], Tensor]]:
        return Sample(function), functools.partial(torch.randn, shape)

    return build


def _squared(x: Tensor) -> Tensor:
    return x * x


def _grouped(x: Tensor) -> Tensor:
    return F.conv2d(x, weight(6, 2, 2, 2), groups=2)


def _twins(x: Tensor) -> tuple[Tensor, ...]:
    return x.view(1, 1, -1), x.view(1, 1, -1).relu(), x, x.relu()


CASES = {
    "gate": _case(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid()),
    "gate over the map": _case(lambda x: x * x.mean(1, keepdim=True)),
    "gate of a sequence": _case(lambda x: x * x.mean(2, keepdim=True), (2, 4, 5)),
    "weighted sum": _case(lambda x: torch.add(x.relu(), x.tanh(), alpha=-0.5)),
    "difference": _case(lambda x: x.relu() - x.tanh()),
    "bias after relu": _case(lambda x: x.relu() + weight(4, 1, 1)),
    "scale on the width": _case(lambda x: F.conv2d(x, weight(7, 4, 1, 1)) * weight(7)),
    "scale of a sequence": _case(lambda x: x.tanh() * weight(4, 1), (2, 4, 5)),
    "norm of a sequence": _case(
        lambda x: F.batch_norm(x, weight(4), weight(4).abs() + 1), (2, 4, 5)
    ),
    "prelu with one slope": _case(lambda x: F.prelu(x, weight(1))),
    "prelu of a sequence": _case(lambda x: F.prelu(x, weight(4)), (2, 4, 5)),
    "softmax of a vector": _case(lambda x: x.softmax(0), (6,)),
    "linear on the width": _case(lambda x: F.linear(x.tanh(), weight(3, 7))),
    "linear after five axes": _case(
        lambda x: F.linear(x.unflatten(1, (2, 2)).transpose(1, 2).flatten(1), weight(3, 168))
    ),
    "linear with one input": _case(lambda x: F.linear(x.tanh(), weight(3, 1)), (2, 4, 1)),
    "square after linear": _case(lambda x: _squared(F.linear(x, weight(1, 7))), (1, 5, 7)),
    "flatten, then transpose": _case(lambda x: x.flatten(1).T),
    "overhanging average": _case(lambda x: F.avg_pool2d(x, 3, 2, ceil_mode=True)),
    "padded overhanging average": _case(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)),
    "overhanging maximum": _case(lambda x: F.max_pool2d(x, 3, 3, 1, ceil_mode=True), (1, 2, 6, 9)),
    "one padded average": _case(lambda x: F.avg_pool2d(x, 3, 4, 1), (1, 2, 3, 3)),
    "dropped window": _case(lambda x: F.max_pool2d(x - 9, 2, 2, 1)),
    "dropped window, rounded up": _case(lambda x: F.max_pool2d(x - 9, 2, 2, 1, ceil_mode=True)),
    "padded kernel as large as the map": _case(lambda x: F.max_pool2d(x, (6, 7), 1, 1)),
    "unequal dilations": _case(lambda x: F.conv2d(x, weight(2, 4, 2, 2), dilation=(2, 1))),
    "unequal dilations of a deconvolution": _case(
        lambda x: F.conv_transpose2d(x, weight(4, 2, 2, 2), dilation=(2, 1))
    ),
    "grouped deconvolution": _case(lambda x: F.conv_transpose2d(x, weight(4, 3, 2, 2), groups=2)),
    "cut after a dilated deconvolution": _case(
        lambda x: F.conv_transpose2d(x, weight(4, 3, 3, 3), dilation=3)[:, :, :-1]
    ),
    "wide deconvolution padding": _case(
        lambda x: F.conv_transpose2d(x, weight(4, 3, 2, 2), None, 2, 2)
    ),
    "three times nearest": _case(lambda x: F.interpolate(x, scale_factor=3)),
    "uneven nearest": _case(lambda x: F.interpolate(x, (7, 9))),
    "absolute value": _case(lambda x: x.tanh().abs()),
    "uneven parts, one scaled": _case(lambda x: torch.cat([x[:, :3], x[:, 3:] * 2], 1)),
    "twin outputs": _case(lambda x: (x.relu(), x.relu(), F.interpolate(x.relu(), (6, 7)), x, x)),
    "twin outputs of two shapes": _case(lambda x: _twins(x.tanh().view(7, 1).relu()), (1, 1, 7)),
    "shuffle after groups": _case(lambda x: F.channel_shuffle(_grouped(x), 2)),
    "channels rolled after groups": _case(lambda x: _grouped(x).roll(1, 1)),
    "shuffle after a pool": _case(lambda x: F.channel_shuffle(x.abs().mean((2, 3), True), 2)),
    "maximum longer than the map": _case(lambda x: F.max_pool2d(x, 9, 1, 4)),
    "maximum longer than the map, strided": _case(lambda x: F.max_pool2d(x, 9, 2, 4), (1, 2, 8, 8)),
    "windows of padding": _case(lambda x: F.conv2d(x, weight(2, 4, 1, 1), stride=3, padding=1)),
    "long stride after a cut": _case(lambda x: x[:, ::8], (1, 42)),
    "sum of one blob": _case(lambda x: (F.leaky_relu(x), x + x)),
    "reshaped part, twice": _case(
        lambda x: torch.cat([x.relu().view(2, 4)] * 2).view(4, 4, 1, 1).sigmoid(), (2, 1, 4)
    ),
    "stacked on itself": _case(lambda x: torch.stack([x, x], -1).flatten(), (2, 5)),
    "sequence, three times": _case(lambda x: torch.cat([x, x, x * -0.5, x]), (1, 2, 2)),
    "silu of a second half": _case(lambda x: F.silu(x.chunk(2, 1)[1])),
    "one part of a split": _case(lambda x: (x.chunk(2, 1)[0], x.chunk(2, 1)[1].tanh())),
}
