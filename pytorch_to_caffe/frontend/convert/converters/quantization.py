"""Fake quantisation, as in quantisation-aware training."""

from __future__ import annotations

from typing import Any

import torch

from ....diagnostics import Code, Unsupported
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, weight_of
from ....ir.value import Operand, Value, as_value
from ...capture.refusals import STOP_OBSERVERS
from ..registry import converts


def _fake_quantize(x: Value, scale: Value, zero: Value, low: int, high: int) -> Value:
    grid = weight_of(scale.tensor), weight_of(zero.tensor)
    return apply(ops.FakeQuantize(*grid, low, high, shifts_first=zero.is_float), x)


@converts("fake_quantize_per_tensor_affine")
def per_tensor(x: Value, scale: Operand, zero: Operand, low: int, high: int) -> Value:
    scale, zero = (p.reshape(as_value(value), ()) for value in (scale, zero))
    return _fake_quantize(x, scale, zero, low, high)


@converts("fake_quantize_per_channel_affine")
def per_channel(x: Value, scale: Value, zero: Value, axis: int, low: int, high: int) -> Value:
    shape = (-1, *[1] * (x.ndim - x.axis(axis) - 1))
    return _fake_quantize(x, p.reshape(scale, shape), p.reshape(zero, shape), low, high)


@converts("_fake_quantize_learnable_per_tensor_affine")
def learnable(x: Value, scale: Value, zero: Value, low: int, high: int, *_: Any) -> Value:
    return per_tensor(x, scale, zero.tensor.round().clamp(low, high).int(), low, high)


@converts("quantize_per_tensor", note="only straight into dequantize")
def quantize(x: Value, scale: Operand, zero: Operand, dtype: torch.dtype) -> Value:
    return per_tensor(x, scale, zero, torch.iinfo(dtype).min, torch.iinfo(dtype).max)


@converts("fused_moving_avg_obs_fake_quant")
def observed(x: Value, observing: Value, quantizing: Value, *args: Any) -> Value:
    if observing.tensor.any():
        raise Unsupported(
            "its observer still learns its range from each input", STOP_OBSERVERS, Code.STATE
        )
    if not quantizing.tensor.any():
        return x
    # The operator derives its scale and zero point afresh, so let it, on copies.
    state = [value.tensor.clone() for value in args[:4]]
    options = args[4:]
    switches = observing.tensor, quantizing.tensor
    torch.fused_moving_avg_obs_fake_quant(torch.zeros(x.shape), *switches, *state, *options)
    scale, zero, (_, low, high, axis, *by_channel) = as_value(state[2]), as_value(state[3]), options
    if by_channel[:1] == [True]:
        return per_channel(x, scale, zero, axis, low, high)
    return per_tensor(x, scale, zero, low, high)
