"""Converters for the layers whose PyTorch code would export as several layers."""

from __future__ import annotations

import functools
from typing import Any

from ..ir import primitives as p
from ..ir.primitives.arithmetic import scale_from_axis, weighted_sum
from ..ir.value import Value
from .layers.elementwise import Eltwise, EltwiseOp, Scale
from .layers.norms import ArgMax


def _scale(layer: Scale, x: Value, factors: Value | None = None) -> Value:
    axis = layer.axis % max(x.ndim, 1)
    if factors is None:
        return scale_from_axis(x, axis if layer.weight.ndim else 0, layer.weight, layer.bias)
    rest = [1] * (x.ndim - axis - factors.ndim)
    return scale_from_axis(x * p.reshape(factors, (*factors.shape, *rest)), axis, None, layer.bias)


def _eltwise(layer: Eltwise, *bottoms: Value) -> Value:
    if layer.operation is not EltwiseOp.SUM:
        is_product = layer.operation is EltwiseOp.PROD
        return functools.reduce(Value.__mul__ if is_product else p.maximum, bottoms)
    pairs = [(x, c) for x, c in zip(bottoms, layer.coeff or [1] * len(bottoms), strict=True) if c]
    terms, factors = zip(*pairs or [(bottoms[0], 0)], strict=True)
    if len(terms) > 1 and all(not x.is_constant and x.shape == terms[0].shape for x in terms):
        return weighted_sum(terms, factors)
    scaled = (x if c == 1 else x * c for x, c in zip(terms, factors, strict=True))
    return functools.reduce(Value.__add__, scaled)


def _arg_max(layer: ArgMax, x: Value) -> Value:
    if layer.axis is not None:
        return p.top_k(x, x.axis(layer.axis), layer.top_k, layer.out_max_val)
    rows = p.reshape(x, (x.shape[0], 1, -1, *[1] * (x.ndim - 3)))
    kinds = [False, True] if layer.out_max_val else [False]
    return p.cat([p.top_k(rows, 2, layer.top_k, values) for values in kinds], 1)


CONVERTERS: dict[Any, Any] = {Scale: _scale, Eltwise: _eltwise, ArgMax: _arg_max}
