"""One call of each operator. ``sample.INPUTS`` says what a parameter's name stands for."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .sample import weight as w

Call = Callable[..., Any]
aten = torch.ops.aten


def _each(names: str, call: Callable[[Call], Call]) -> dict[str, Call]:
    """The same form of call for several operators."""
    return {name: call(getattr(aten, name)) for name in names.split()}


def _rnn_weights(gates: int) -> list[Tensor]:
    return [w(3 * gates, 6), w(3 * gates, 3), w(3 * gates), -w(3 * gates) / 2]


# Biases, layers, dropout, train, both ways, batch first.
_ONE_LAYER = (True, 1, 0.0, False, False, True)
_CONVOLUTION = ([1, 1], [1, 1], [1, 1], False, [0, 0], 1)
_STATISTICS = (w(4), -w(4), w(4) / 2, w(4) + 1.5)

ELEMENTWISE: dict[str, Call] = {
    **_each(
        "abs asinh atan ceil celu cos cosh elu erf erfc exp exp2 expm1 floor frac gelu hardshrink "
        "hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish neg relu relu6 round rrelu "
        "selu sigmoid sign signbit silu sin sinh softplus softshrink square tanh trunc",
        lambda op: lambda x: op(x),
    ),
    **_each("log log10 log1p log2 reciprocal rsqrt sqrt", lambda op: lambda positive: op(positive)),
    **_each("acos asin atanh tan", lambda op: lambda unit: op(unit)),
    **_each("isfinite isinf isnan", lambda op: lambda x: op(x.log() / (x < 2))),
    **_each("add atan2 maximum minimum mul rsub sub", lambda op: lambda x, y: op(x, y)),
    **_each(
        "div floor_divide fmod remainder true_divide",
        lambda op: lambda x, positive: op(x, positive),
    ),
    **_each("eq ge gt le lt ne", lambda op: lambda x, y: op(x.round(), y.round())),
    **_each(
        "__and__ __or__ __xor__ bitwise_and bitwise_or bitwise_xor "
        "logical_and logical_or logical_xor",
        lambda op: lambda mask, flag: op(mask, flag),
    ),
    **_each("bitwise_not logical_not", lambda op: lambda mask: op(mask)),
    **_each("alpha_dropout dropout feature_dropout", lambda op: lambda x: op(x, 0.5, False)),
    **_each("clamp_max clamp_min", lambda op: lambda x: op(x, 0.5)),
    **_each("log_softmax softmax _safe_softmax", lambda op: lambda x: op(x, 1)),
    "__iand__": lambda mask, flag: operator.iand(mask.clone(), flag),
    "__ior__": lambda mask, flag: operator.ior(mask.clone(), flag),
    "__ixor__": lambda mask, flag: operator.ixor(mask.clone(), flag),
    "__lshift__": lambda ints: ints.clamp(-99, 99) << 3,
    "__rshift__": lambda ints: ints >> 1,
    "acosh": lambda positive: (positive + 1).acosh(),
    "addcdiv": lambda x, y, positive: x.addcdiv(y, positive, value=0.5),
    "addcmul": lambda x, y, z: x.addcmul(y, z, value=0.5),
    "clamp": lambda x: x.clamp(-1, 2),
    "glu": lambda x: F.glu(x, 1),
    "lerp": lambda x, y: x.lerp(y, 0.3),
    "masked_fill": lambda x, mask: x.masked_fill(mask, -3.0),
    "pow": lambda positive: positive**1.5,
    "prelu": lambda x: F.prelu(x, w(4)),
    "threshold": lambda x: F.threshold(x, 0.3, -2.0),
    "to": lambda x: x.to(torch.int64),
    "type_as": lambda mask, x: mask.type_as(x) + x,
    "where": lambda mask, x, y: torch.where(mask, x, y),
    "dequantize": lambda x: x.dequantize(),
    "quantize_per_tensor": lambda x: torch.quantize_per_tensor(
        x, 0.25, 9, torch.quint8
    ).dequantize(),
    "fake_quantize_per_tensor_affine": lambda x: torch.fake_quantize_per_tensor_affine(
        x, 0.1, 3, 0, 31
    ),
    "fake_quantize_per_channel_affine": lambda x: torch.fake_quantize_per_channel_affine(
        x, w(4) / 8 + 0.25, torch.arange(4).int(), 1, -8, 7
    ),
}

CONSTANTS: dict[str, Call] = {
    **_each("ones zeros", lambda op: lambda x: x + op([4, 1, 1])),
    **_each("ones_like zeros_like", lambda op: lambda x: x + op(x)),
    "arange": lambda x: x * torch.arange(4)[:, None, None],
    "empty": lambda x: torch.empty(x.shape).copy_(x),
    "fill": lambda x, y: x + torch.fill(y, 2.0),
    "full": lambda x: x * torch.full((4, 1, 1), 3.0),
    "full_like": lambda x: x * torch.full_like(x, 3.0),
    "linspace": lambda x: x * torch.linspace(1, 2, 4)[:, None, None],
    "scalar_tensor": lambda x: x * torch.scalar_tensor(3.0),
    "zero": lambda x, y: x + y.clone().zero_(),
}

SHAPES: dict[str, Call] = {
    **_each("clone contiguous detach", lambda op: lambda x: op(x)),
    **_each("reshape view", lambda op: lambda x: op(x, [2, 8, 3, 5])),
    **_each("chunk split unsafe_chunk", lambda op: lambda x: op(x, 2, 1)),
    **_each("cat stack", lambda op: lambda x, y: op([x, y], 1)),
    **_each("tril triu", lambda op: lambda x: op(x, 1)),
    **_each("reflection_pad1d replication_pad1d", lambda op: lambda seq: op(seq, [2, 1])),
    **_each("reflection_pad2d replication_pad2d", lambda op: lambda x: op(x, [2, 1, 0, 3])),
    **_each(
        "reflection_pad3d replication_pad3d", lambda op: lambda video: op(video, [2, 1, 0, 3, 1, 1])
    ),
    "as_strided": lambda x: x.as_strided((3, 4), (7, 2), 5),
    "broadcast_tensors": lambda x, gate: torch.broadcast_tensors(x, gate),
    "channel_shuffle": lambda x: F.channel_shuffle(x, 2),
    "constant_pad_nd": lambda x: aten.constant_pad_nd(x, [1, 2, 0, -1], 0.0),
    "copy": lambda x, gate: aten.copy(x, gate),
    "diagonal": lambda x: x.diagonal(1, 2, 3),
    "expand": lambda gate: gate.expand(2, 4, 3, 5),
    "expand_as": lambda x, gate: gate.expand_as(x) * x,
    "flatten": lambda x: x.flatten(1),
    "flip": lambda x: x.flip(1, 3),
    "meshgrid": lambda vector: torch.meshgrid(vector, vector[:4], indexing="ij"),
    "narrow": lambda x: x.narrow(1, 1, 2),
    "pad": lambda x: F.pad(x, (1, 1, 2, 0), value=0.0),
    "permute": lambda x: x.permute(0, 2, 3, 1),
    "pixel_shuffle": lambda x: F.pixel_shuffle(x.repeat(1, 2, 1, 1) * w(8, 1, 1), 2),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x[:, :, 1:], 2),
    "repeat": lambda x: x.repeat(1, 2, 1, 3),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
    "roll": lambda x: x.roll((1, -2), (2, 3)),
    "select": lambda x: x.select(1, 2),
    "slice": lambda x: x[:, 1:, ::2, 1:-1],
    "split_with_sizes": lambda x: x.split([1, 3], 1),
    "squeeze": lambda gate: gate.squeeze((2, 3)),
    "t": lambda rows: rows.t(),
    "transpose": lambda x: x.transpose(1, 2),
    "unbind": lambda x: x.unbind(1),
    "unfold": lambda x: x.unfold(3, 3, 2),
    "unsqueeze": lambda seq: seq.unsqueeze(2),
}

INDEXING: dict[str, Call] = {
    **_each("scatter scatter_add", lambda op: lambda x, ints, y: op(x, 1, ints, y)),
    "embedding": lambda ids: F.embedding(ids, w(4, 5)),
    "gather": lambda x, ints: x.gather(1, ints),
    "index": lambda x, labels: x[:, labels, 1:],
    "index_put": lambda rows, labels, more: rows.index_put((labels,), more, accumulate=True),
    "index_select": lambda x, labels: x.index_select(2, labels),
    "masked_select": lambda x: x.masked_select(w(5, 6) > 0),
    "one_hot": lambda ids: F.one_hot(ids, 5),
    "select_scatter": lambda x, y: x.select_scatter(y[:, 0], 1, 2),
    "slice_scatter": lambda x, y: x.slice_scatter(y[:, :2], 1, 0, 4, 2),
    "take": lambda x, ids: x.take(ids * 7),
    "bincount": lambda labels: labels.bincount(),
    "nonzero": lambda mask: mask.nonzero(),
    "_unique2": lambda ints: ints.unique(),
}

REDUCTIONS: dict[str, Call] = {
    **_each(
        "amax amin logsumexp mean sum frobenius_norm", lambda op: lambda x: op(x, [2, 3], True)
    ),
    **_each(
        "argmax argmin argsort cumprod cumsum max min prod sort", lambda op: lambda x: op(x, 1)
    ),
    **_each("all any", lambda op: lambda mask: op(mask, 1)),
    "bucketize": lambda x: torch.bucketize(x, torch.tensor([-1.0, 0.0, 0.5, 2.0])),
    "linalg_vector_norm": lambda x: torch.linalg.vector_norm(x, 2, 1, True),
    "nll_loss": lambda rows, labels: aten.nll_loss(rows, labels),
    "nll_loss2d": lambda x, ints: aten.nll_loss2d(x, ints[:, 0].contiguous()),
    "nll_loss_nd": lambda x, ints: F.nll_loss(x, ints[:, 0], w(4) + 2, ignore_index=1),
    "norm": lambda x: aten.norm(x, 3, [1], True),
    "searchsorted": lambda x, y: torch.searchsorted(x.sort().values, y),
    "std": lambda x: x.std((2, 3), keepdim=True),
    "topk": lambda x: x.topk(3),
    "var": lambda x: x.var((2, 3), keepdim=True),
    "var_mean": lambda x: torch.var_mean(x, (2, 3), keepdim=True),
}

LAYERS: dict[str, Call] = {
    **_each("avg_pool1d max_pool1d", lambda op: lambda seq: op(seq, [3], [2], [1])),
    **_each(
        "avg_pool2d max_pool2d max_pool2d_with_indices",
        lambda op: lambda x: op(x, [3, 3], [2, 2], [1, 1]),
    ),
    **_each(
        "avg_pool3d max_pool3d max_pool3d_with_indices",
        lambda op: lambda video: op(video, [2, 3, 2]),
    ),
    **_each("adaptive_avg_pool1d adaptive_max_pool1d", lambda op: lambda seq: op(seq, [4])),
    **_each(
        "adaptive_avg_pool3d adaptive_max_pool3d", lambda op: lambda video: op(video, [2, 3, 2])
    ),
    **_each("upsample_bicubic2d upsample_bilinear2d", lambda op: lambda x: op(x, [10, 12], False)),
    **_each("mm matmul", lambda op: lambda rows, more: op(rows, more.T)),
    **_each(
        "rnn_relu rnn_tanh",
        lambda op: lambda seq: op(seq, w(1, 2, 3), _rnn_weights(1), *_ONE_LAYER),
    ),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, (1, 4)),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, (1, 3)),
    "max_unpool2d": lambda x: F.max_unpool2d(*F.max_pool2d_with_indices(x, [2, 2]), [2, 2]),
    "upsample_linear1d": lambda seq: F.interpolate(seq, 9, mode="linear"),
    "upsample_nearest1d": lambda seq: F.interpolate(seq, 9),
    "upsample_nearest2d": lambda x: F.interpolate(x, scale_factor=2),
    "upsample_nearest3d": lambda video: F.interpolate(video, (4, 7, 12)),
    "upsample_trilinear3d": lambda video: F.interpolate(video, (4, 7, 12), mode="trilinear"),
    "grid_sampler": lambda x, grid: F.grid_sample(x, grid, align_corners=False),
    "_convolution": lambda x: aten._convolution(
        x, w(3, 4, 3, 3), w(3), *_CONVOLUTION, *[False] * 4
    ),
    "convolution": lambda x: aten.convolution(x, w(3, 4, 3, 3), w(3), *_CONVOLUTION),
    "conv1d": lambda seq: F.conv1d(seq, w(3, 4, 3), w(3), 2, 1),
    "conv2d": lambda x: F.conv2d(x, w(6, 2, 3, 2), w(6), (2, 1), (1, 0), 1, 2),
    "conv3d": lambda video: F.conv3d(video, w(3, 4, 2, 3, 3), w(3), 1, 1),
    "conv_transpose2d": lambda x: F.conv_transpose2d(x, w(4, 3, 3, 3), w(6), 2, 1, 1, 2),
    "im2col": lambda x: F.unfold(x, 3, padding=1, stride=2),
    "col2im": lambda seq: F.fold(seq, (3, 4), 2),
    "batch_norm": lambda x: aten.batch_norm(x, *_STATISTICS, False, 0.1, 1e-3, False),
    "_native_batch_norm_legit_no_training": lambda x: aten._native_batch_norm_legit_no_training(
        x, *_STATISTICS, 0.1, 1e-3
    )[0],
    "group_norm": lambda x: F.group_norm(x, 2, w(4), -w(4)),
    "instance_norm": lambda x: F.instance_norm(x, weight=w(4), bias=-w(4)),
    "layer_norm": lambda x: F.layer_norm(x, [6], w(6), -w(6)),
    "rms_norm": lambda x: F.rms_norm(x, [6], w(6)),
    "local_response_norm": lambda x: F.local_response_norm(x, 3, 0.1, 0.75, 2.0),
    "linear": lambda x: F.linear(x.flatten(1), w(3, 120), w(3)),
    "addbmm": lambda seq, keys: torch.addbmm(w(4), seq, keys.mT, beta=2, alpha=0.5),
    "addmm": lambda rows, more: torch.addmm(w(4), rows, more.T, beta=2, alpha=0.5),
    "baddbmm": lambda seq, keys: torch.baddbmm(w(4), seq, keys.mT, beta=2, alpha=0.5),
    "bmm": lambda seq, keys: seq.bmm(keys.mT),
    "dot": lambda rows, vector: rows[0].dot(vector),
    "mv": lambda rows, vector: rows.mv(vector),
    "einsum": lambda x, seq: torch.einsum("nchw,ncw->nhc", x, seq),
    "scaled_dot_product_attention": lambda x, y, z, mask: F.scaled_dot_product_attention(
        x, y, z, mask[..., :5]
    ),
    "gru": lambda seq: aten.gru(seq, w(1, 2, 3), _rnn_weights(3), *_ONE_LAYER),
    "lstm": lambda seq: aten.lstm(seq, [w(1, 2, 3), -w(1, 2, 3)], _rnn_weights(4), *_ONE_LAYER),
    "gru_cell": lambda rows: aten.gru_cell(rows, w(4, 3), *_rnn_weights(3)),
    "lstm_cell": lambda rows: aten.lstm_cell(rows, [w(4, 3), -w(4, 3)], *_rnn_weights(4)),
}

SAMPLES = {**ELEMENTWISE, **CONSTANTS, **SHAPES, **INDEXING, **REDUCTIONS, **LAYERS}
