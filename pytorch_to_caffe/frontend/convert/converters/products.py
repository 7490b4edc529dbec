"""Matrix products and attention."""

from __future__ import annotations

import math

import torch

from ....diagnostics import Code, Unsupported
from ....ir import primitives as p
from ....ir.primitives.products import linear_of
from ....ir.value import Value, as_value
from ..registry import RANDOM, converts

_MASKED = -1e30  # finite, so that a wholly masked row stays a number

converts("matmul", "mm", "bmm", "mv", "dot", "vdot")(p.matmul)
converts("linear")(linear_of)


@converts("addmm", "addmv", "baddbmm")
def addmm(offset: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    return _blend(offset, p.matmul(a, b), beta, alpha)


@converts("addbmm")
def addbmm(offset: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Value:
    return _blend(offset, p.reshape(p.total(p.matmul(a, b), [0]), p.result_shape()), beta, alpha)


def _blend(offset: Value, product: Value, beta: float, alpha: float) -> Value:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (offset if beta == 1 else offset * beta)


@converts("scaled_dot_product_attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p:
        raise Unsupported(RANDOM, "pass dropout_p=0 in eval mode", Code.RANDOM)
    if enable_gqa:
        key, value = (_share_heads(x, query.shape[-3]) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = p.matmul(query * scale, p.move_axis(key, -1, -2))
    if is_causal:
        scores += torch.full(scores.shape[-2:], _MASKED).triu(1)
    if mask is None:
        return p.matmul(p.softmax(scores, scores.ndim - 1), value)
    if mask.dtype == torch.bool:
        allowed, bias = mask, (1 - mask) * _MASKED
    else:
        lowest = torch.finfo(torch.float32).min
        allowed, bias = p.greater(mask, -math.inf), p.maximum(mask, as_value(lowest))
    attended = p.matmul(p.softmax(scores + bias, scores.ndim - 1), value)
    attends = p.largest(allowed, [-1])  # PyTorch gives zeros for a row that sees nothing
    return attended if attends.is_constant and attends.tensor.all() else attended * attends


def _share_heads(x: Value, heads: int) -> Value:
    return p.gather(x, x.ndim - 3, [head * x.shape[-3] // heads for head in range(heads)])


@converts("_safe_softmax")
def safe_softmax(x: Value, dim: int, *_: object) -> Value:
    finite = p.maximum(x, torch.finfo(torch.float32).min)
    return p.softmax(finite, x.axis(dim)) * p.largest(p.greater(x, -math.inf), [dim])
