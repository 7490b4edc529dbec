"""What each layer type computes, quirks included: NaN from 0 * inf, ties, shapes.

Each takes the layer's message, its weights and its bottoms. The tests hold them to real Caffe.
A target brings the code of its own layer types: see ``Tooling``.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import builtin_windows

Weights = list[Tensor]
LayerCode = Callable[..., Tensor | Sequence[Tensor]]


def inner_product(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.inner_product_param
    return F.linear(
        x.flatten(param.axis), weights[0].T if param.transpose else weights[0], *weights[1:]
    )


def batch_norm(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.batch_norm_param
    if param.HasField("use_global_stats") and not param.use_global_stats:
        variance, mean = torch.var_mean(x.movedim(1, 0).flatten(1), 1, correction=0)
    else:
        mean, variance = (w * (1 / weights[2] if weights[2] else 0) for w in weights[:2])
    return (x - _aligned(mean, x, 1)) / _aligned(variance + param.eps, x, 1).sqrt()


def scale(layer: Any, weights: Weights, x: Tensor, *factor: Tensor) -> Tensor:
    factors, *bias = (_aligned(w, x, layer.scale_param.axis) for w in (*factor, *weights))
    return (x * factors).add_(bias[0]) if layer.scale_param.bias_term else x * factors


def _aligned(operand: Tensor, x: Tensor, axis: int) -> Tensor:
    axis = axis % x.ndim if operand.ndim else 0
    if operand.shape != x.shape[axis : axis + operand.ndim]:
        raise ValueError(f"{tuple(operand.shape)} does not match {tuple(x.shape)} at axis {axis}")
    return operand[(..., *[None] * (x.ndim - axis - operand.ndim))]


def eltwise(layer: Any, weights: Weights, *bottoms: Tensor) -> Tensor:
    param = layer.eltwise_param
    if len({x.shape for x in bottoms}) > 1:
        raise ValueError("its bottoms differ in shape")
    if param.operation == param.PROD:
        return functools.reduce(torch.mul, bottoms)
    if param.operation == param.MAX:
        return functools.reduce(_larger, bottoms)
    pairs = zip(param.coeff or [1] * len(bottoms), bottoms, strict=True)
    return functools.reduce(torch.add, [x if c == 1 else c * x for c, x in pairs if c])


def _larger(a: Tensor, b: Tensor) -> Tensor:
    """Caffe takes ``b`` unless ``a > b``. Without a NaN in ``a``, that is the quicker maximum."""
    return torch.where(a > b, a, b) if a.sum().isnan() else torch.maximum(a, b)


def power(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.power_param
    if param.power * param.scale == 0:
        return torch.full_like(x, param.shift) ** param.power
    base = (x * param.scale).add_(param.shift)
    return base if param.power == 1 else base.pow_(param.power)


def leaky(x: Tensor, slope: Tensor | float) -> Tensor:
    return x.clamp(min=0) + slope * x.clamp(max=0)


def prelu(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    shared = layer.prelu_param.channel_shared
    return leaky(x, weights[0].reshape(()) if shared else _aligned(weights[0], x, 1))


def exp(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.exp_param
    return ((x * param.scale + param.shift) * _log_base(param)).exp()


def log(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.log_param
    return (x * param.scale + param.shift).log() / _log_base(param)


def _log_base(param: Any) -> float:
    return 1.0 if param.base == -1 else math.log(param.base)


def lrn(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.lrn_param
    return F.local_response_norm(x, param.local_size, param.alpha, param.beta, param.k)


def reduction(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.reduction_param
    rows = x.flatten(param.axis)
    terms = {param.ASUM: rows.abs, param.SUMSQ: rows.square}.get(param.operation, lambda: rows)()
    return terms.sum(-1) * param.coeff / (rows.shape[-1] if param.operation == param.MEAN else 1)


def argmax(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.argmax_param
    ascending = x.sort(dim=param.axis, stable=True)  # so among equals the last is the largest
    picked = ascending.values if param.out_max_val else ascending.indices.float()
    return picked.flip(param.axis).narrow(param.axis, 0, param.top_k)


def reshape(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    param = layer.reshape_param
    start = param.axis if param.axis >= 0 else x.ndim + param.axis + 1
    end = x.ndim if param.num_axes == -1 else start + param.num_axes
    sizes = [size or x.shape[start + place] for place, size in enumerate(param.shape.dim)]
    return x.reshape((*x.shape[:start], *sizes, *x.shape[end:]))


def crop(layer: Any, weights: Weights, x: Tensor, reference: Tensor) -> Tensor:
    param = layer.crop_param
    axes = range(param.axis % x.ndim, x.ndim)
    for axis, offset in zip(axes, (list(param.offset) or [0]) * len(axes), strict=False):
        x = x.narrow(axis, offset, reference.shape[axis])
    return x


def lstm(layer: Any, weights: Weights, x: Tensor, goes_on: Tensor, *state: Tensor) -> list[Tensor]:
    hidden, cell = state or [torch.zeros(1, x.shape[1], layer.recurrent_param.num_output)] * 2
    outputs = []
    for step, keep in zip(F.linear(x.flatten(2), *weights[:2]), goes_on[..., None], strict=True):
        let_in, forget, let_out, candidate = (step + F.linear(hidden * keep, weights[2])).chunk(
            4, -1
        )
        cell = keep * forget.sigmoid() * cell + let_in.sigmoid() * candidate.tanh()
        hidden = let_out.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return [torch.cat(outputs), hidden, cell]


def rows_at(table: Tensor, ids: Tensor) -> Tensor:
    return F.embedding(ids.long(), table.reshape(len(table), -1)).reshape(
        ids.shape + table.shape[1:]
    )


def hard_sigmoid(layer: Any, weights: Weights, x: Tensor) -> Tensor:
    return (x * layer.hardsigmoid_param.alpha + layer.hardsigmoid_param.beta).clamp(0, 1)


def plain(function: Callable[..., Any]) -> LayerCode:
    """The code of a layer that has no parameters and no weights."""
    return lambda layer, weights, *bottoms: function(*bottoms)


LAYERS: dict[str, LayerCode] = {
    "Convolution": builtin_windows.convolution,
    "Deconvolution": builtin_windows.convolution,
    "Im2col": builtin_windows.im2col,
    "Pooling": builtin_windows.pooling,
    "InnerProduct": inner_product,
    "Embed": lambda layer, w, ids: rows_at(w[0], ids) + (w[1] if w[1:] else 0),
    "LSTM": lstm,
    "Parameter": lambda layer, w: w[0],
    "BatchNorm": batch_norm,
    "Scale": scale,
    "Bias": lambda layer, w, x, *bias: x + _aligned((*bias, *w)[0], x, layer.bias_param.axis),
    "LRN": lrn,
    "Softmax": lambda layer, w, x: x.softmax(layer.softmax_param.axis),
    "Reduction": reduction,
    "ArgMax": argmax,
    "ReLU": lambda layer, w, x: leaky(x, layer.relu_param.negative_slope),
    "PReLU": prelu,
    "ELU": lambda layer, w, x: F.elu(x, layer.elu_param.alpha),
    "Sigmoid": plain(torch.sigmoid),
    "TanH": plain(torch.tanh),
    "BNLL": plain(F.softplus),
    "Threshold": lambda layer, w, x: (x > layer.threshold_param.threshold).float(),
    "Dropout": plain(lambda x: x),
    "Eltwise": eltwise,
    "Power": power,
    "Exp": exp,
    "Log": log,
    "AbsVal": plain(torch.abs),
    "Reshape": reshape,
    "Flatten": lambda layer, w, x: x.flatten(
        layer.flatten_param.axis, layer.flatten_param.end_axis
    ),
    "Concat": lambda layer, w, *parts: torch.cat(parts, layer.concat_param.axis),
    "Slice": lambda layer, w, x: x.tensor_split(
        list(layer.slice_param.slice_point) or len(layer.top), layer.slice_param.axis
    ),
    "Crop": crop,
    "Tile": lambda layer, w, x: torch.cat([x] * layer.tile_param.tiles, layer.tile_param.axis),
    "BatchReindex": plain(rows_at),
    "Split": lambda layer, w, x: [x] * len(layer.top),
    "Silence": plain(lambda *bottoms: []),
    # Not in stock Caffe, but the same in every fork that has them.
    "Permute": lambda layer, w, x: x.permute(*layer.permute_param.order),
    "ReLU6": plain(F.relu6),
    "Mish": plain(F.mish),
    "HardSigmoid": hard_sigmoid,
}
