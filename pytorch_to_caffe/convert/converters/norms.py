"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from .. import primitives as p
from ..builder import builder, has_layer, layer
from ..primitives.arithmetic import scale_layer
from ..registry import lowers
from ..value import Value


def _affine(x: Value, axis: int, weight: Value | None, bias: Value | None) -> Value:
    """Scale and shift by parameters that match ``x``'s axes from ``axis`` on."""
    given = [value for value in (weight, bias) if value is not None]
    if not given:
        return x
    if all(value.is_constant for value in given):
        return scale_layer(x, axis, *(None if v is None else v.tensor for v in (weight, bias)))
    shape = (*given[0].shape, *[1] * (x.ndim - axis - given[0].ndim))
    x = x if weight is None else x * p.reshape(weight, shape)
    return x if bias is None else x + p.reshape(bias, shape)


@lowers("batch_norm")
def batch_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    training: bool,
    momentum: float,
    eps: float,
    *_: Any,
) -> Value:
    if training or mean is None or variance is None:
        builder().fix_batch()
        x = p.move_axis(p.normalize(p.move_axis(x, 1, 0), 1, eps), 0, 1)
    elif mean.is_constant and variance.is_constant:
        statistics = [mean.tensor, variance.tensor, torch.ones(1)]  # the last divides the others
        x = layer("BatchNorm", x, weights=statistics, use_global_stats=True, eps=eps)
    else:
        x = _affine(_affine(x, 1, None, -mean), 1, (variance + eps) ** -0.5, None)
    return _affine(x, 1, weight, bias)


@lowers("_native_batch_norm_legit_no_training")
def inference_batch_norm(x: Value, *args: Any) -> tuple[Value, int, int]:
    *tensors, momentum, eps = args
    return batch_norm(x, *tensors, *(False, momentum, eps)), 0, 0


@lowers("instance_norm")
def instance_norm(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    *_: Any,
) -> Value:
    if use_input_stats:
        return _affine(p.normalize(x, 2, eps), 1, weight, bias)
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@lowers("group_norm")
def group_norm(
    x: Value,
    groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    grouped = p.reshape(x, (x.shape[0], groups, x.shape[1] // groups, -1))
    return _affine(p.reshape(p.normalize(grouped, 2, eps), x.shape), 1, weight, bias)


@lowers("layer_norm")
def layer_norm(
    x: Value,
    shape: Sequence[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    *_: Any,
) -> Value:
    if (axis := x.ndim - len(shape)) == 0:
        builder().fix_batch()
    return _affine(p.normalize(x, axis, eps), axis, weight, bias)


@lowers("rms_norm")
def rms_norm(
    x: Value, shape: Sequence[int], weight: Value | None = None, eps: float | None = None
) -> Value:
    axis, eps = x.ndim - len(shape), torch.finfo(x.dtype).eps if eps is None else eps
    return _affine(x * (p.mean(x * x, range(axis, x.ndim)) + eps) ** -0.5, axis, weight, None)


@lowers(F.local_response_norm)
def local_response_norm(
    input: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Value:
    if has_layer("LRN") and input.ndim == 4 and size % 2 and k > 0:
        # Most runtimes other than Caffe ignore the layer's own k.
        normalized = layer("LRN", input, local_size=size, alpha=alpha / k, beta=beta)
        return normalized if k == 1 else normalized * k**-beta
    window = torch.ones(input.shape[1], input.shape[1]).triu(-(size // 2)).tril((size - 1) // 2)
    return input * (p.along(input * input, 1, window * alpha / size) + k) ** -beta
