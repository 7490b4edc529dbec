"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, builder, weight_of
from ....ir.primitives.arithmetic import scale_from_axis
from ....ir.value import Value
from ..registry import converts


def _affine(x: Value, axis: int, weight: Value | None, bias: Value | None) -> Value:
    """Scale and shift by parameters that match ``x``'s axes from ``axis`` on."""
    given = [value for value in (weight, bias) if value is not None]
    if not given:
        return x
    if all(value.is_constant for value in given):
        return scale_from_axis(x, axis, *(None if v is None else v.tensor for v in (weight, bias)))
    shape = (*given[0].shape, *[1] * (x.ndim - axis - given[0].ndim))
    x = x if weight is None else x * p.reshape(weight, shape)
    return x if bias is None else x + p.reshape(bias, shape)


@converts("batch_norm")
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
        x = apply(ops.BatchNorm(weight_of(mean.tensor), weight_of(variance.tensor), eps), x)
    else:
        x = _affine(_affine(x, 1, None, -mean), 1, (variance + eps) ** -0.5, None)
    return _affine(x, 1, weight, bias)


@converts("_native_batch_norm_legit_no_training")
def inference_batch_norm(x: Value, *args: Any) -> tuple[Value, int, int]:
    *tensors, momentum, eps = args
    return batch_norm(x, *tensors, *(False, momentum, eps)), 0, 0


@converts("instance_norm")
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


@converts("group_norm")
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


@converts("layer_norm")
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


@converts("rms_norm")
def rms_norm(
    x: Value, shape: Sequence[int], weight: Value | None = None, eps: float | None = None
) -> Value:
    axis, eps = x.ndim - len(shape), torch.finfo(x.dtype).eps if eps is None else eps
    return _affine(apply(ops.RMSNormalize(axis, eps), x), axis, weight, None)


@converts(F.local_response_norm)
def local_response_norm(
    input: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Value:
    return apply(ops.LRN(size, alpha, beta, k), input)
