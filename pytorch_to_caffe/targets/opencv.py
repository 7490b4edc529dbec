"""OpenCV 4's DNN module. Its Caffe importer also builds the layers that it has for ONNX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..convert import primitives as p
from ..convert.builder import constant_layer, layer, may_be_infinite
from ..convert.primitives import (
    arithmetic,
    extrema,
    logic,
    padding,
    products,
    reductions,
    resizing,
    weighted,
)
from ..convert.primitives.layout import (
    around,
    compact,
    expand_in_net,
    resized,
    with_rank,
)
from ..convert.primitives.weighted import Window
from ..convert.value import Value, as_value
from ..ir.graph import Layer
from ..ir.shapes import Shape, common_shape
from .opencv_passes import avoid_depthwise_shortcut, lift_ranks, prevent_wrong_fusions
from .target import Target

_MAX_ELTWISE_RANK = 5


def constant(data: Tensor) -> Value:
    return layer("Const", shape=data.shape, weights=[data])


def broadcasting(operation: str, *operands: Value) -> Value:
    """NaryEltwise is right only for operands of one rank, and at least 2.

    Its "add" would be fused into a Convolution, at times wrongly, so sums use "sum".
    """
    shape = common_shape(*(x.shape for x in operands))
    ranked = [with_rank(compact(x), max(len(shape), 2)) for x in operands]
    reached = common_shape(*(x.shape for x in ranked))
    result = layer("NaryEltwise", *ranked, shape=reached, operation=operation)
    return p.expand(p.reshape(result, reached[len(reached) - len(shape) :]), shape)


def add(a: Value, b: Value, weight: float) -> Value | None:
    if _suits_eltwise(a, b):
        return None
    return broadcasting("sum", a, b if weight == 1 else b * weight)


def weighted_sum(terms: Sequence[Value], weights: Sequence[float]) -> Value | None:
    if terms[0].ndim <= _MAX_ELTWISE_RANK:
        return None
    flat = [p.reshape(x, (x.shape[0], -1)) for x in terms]
    return p.reshape(arithmetic.weighted_sum(flat, weights), terms[0].shape)


def multiply(a: Value, b: Value) -> Value | None:
    return None if _suits_eltwise(a, b) else broadcasting("mul", a, b)


def _suits_eltwise(a: Value, b: Value) -> bool:
    return a.is_constant or b.is_constant or (a.shape == b.shape and a.ndim <= _MAX_ELTWISE_RANK)


def larger(a: Value, b: Value) -> Value:
    return broadcasting("where", broadcasting("greater", a, b), a, b)


def linear(x: Value, weight: Tensor, bias: Tensor | None = None) -> Value | None:
    return p.reshape(p.linear(p.reshape(x, (1, -1)), weight, bias), (-1,)) if x.ndim == 1 else None


def lookup(table: Value, ids: Value) -> Value:
    rows, column = p.reshape(table, (table.shape[0], -1)), p.reshape(ids, (-1, 1))
    rows = p.tile(rows, 0, 2) if table.shape[0] == 1 else rows  # it misjudges a lone row's length
    found = layer("Gather", rows, column, shape=(*column.shape, rows.shape[1]), axis=0)
    return replace(
        p.reshape(found, (*ids.shape, *table.shape[1:])), infinite=may_be_infinite(table)
    )


def top_k(x: Value, axis: int, count: int, values: bool) -> Value | None:
    if count > 1:
        return None
    if values:
        return p.largest(x, [axis])
    shape = resized(x.shape, axis, 1)
    return layer("Arg", x, shape=shape, op="max", axis=axis, keepdims=1, select_last_index=1)


def scale_layer(x: Value, axis: int, scale: Tensor | None, shift: Tensor | None) -> Value | None:
    """It folds any Scale into a Convolution as if it were one a channel."""
    given = [(name, data) for name, data in [("mul", scale), ("sum", shift)] if data is not None]
    rank = given[0][1].ndim
    if (axis, rank) == (1, 1):
        return None
    for operation, data in given:
        x = broadcasting(operation, x, as_value(data[(..., *[None] * (x.ndim - axis - rank))]))
    return x


def above(x: Value, threshold: float) -> Value:
    return broadcasting("greater", x, as_value(float(threshold))).typed(torch.bool)


def clamp(x: Value, low: float | None, high: float | None) -> Value | None:
    return layer("ReLU6", x) if (low, high) == (0, 6) else None


def prelu(x: Value, slopes: Tensor) -> Value | None:
    """It cannot read a weight of rank 0."""
    return p.leaky_relu(x, float(slopes)) if slopes.numel() == 1 else None


def softplus(x: Value) -> Value:
    """Its BNLL rounds small results away, so those come from the series of log(1 + e)."""
    small = p.exp(x)
    return p.select(
        p.greater(x, -4), layer("BNLL", x), small * p.polynomial(small, [1, -1 / 2, 1 / 3])
    )


def normalize(x: Value, axis: int, eps: float) -> Value:
    """Unlike Caffe's, its MVN adds eps inside the root."""
    rows, count, _ = around(x, axis, x.ndim)
    planes = (x.shape[0], rows // x.shape[0]) if axis else (1, 1)
    # It takes the variance as E[x²] - E[x]², which is precise only for centred values.
    centred = layer("MVN", p.reshape(x, (*planes, 1, count)), normalize_variance=False)
    return p.reshape(layer("MVN", centred, eps=eps), x.shape)


def deconvolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value | None:
    """It ignores a Deconvolution's dilation, and the padding of a 1x1 one."""
    if {*weight.shape[2:], *window.stride} == {1} and any(window.pad):
        inner = p.pad(x, [(-amount, -amount) for amount in (0, 0, *window.pad)])
        return p.deconvolve(inner, weight, bias, *window._replace(pad=(0,) * len(window.pad)))
    return weighted.undilated_deconvolution(x, weight, bias, window)


def pool(
    x: Value, method: str, kernel: Shape, stride: Shape, pad: Shape, size: Shape
) -> Value | None:
    spans = [
        (n + 2 * q - k, s) for n, k, s, q in zip(x.shape[2:], kernel, stride, pad, strict=True)
    ]
    if size != tuple(span // s + 1 for span, s in spans) or not any(span % s for span, s in spans):
        return None
    shape = (*x.shape[:2], *size)
    window: dict[str, Any] = {"kernel_size": kernel, "stride": stride, "pad": pad}
    return layer("Pooling", x, shape=shape, pool=method, **window, ceil_mode=False)


def zero_padding(x: Value, margins: padding.Margins) -> Value | None:
    if not x.infinite and max(map(sum, margins)) < 4:
        return None  # a small convolution, which leaves the batch size free
    for axis, margin in enumerate(margins, 2):
        before, after = (as_value(torch.zeros(resized(x.shape, axis, n))) for n in margin)
        x = p.cat([before, x, after], axis)
    return x


def resize(x: Value, matrices: Mapping[int, Tensor]) -> Value | None:
    nearest = resizing.repeat_factors(x, matrices)
    if not nearest and not resizing.is_bilinear(x, matrices):
        return None
    height, width = map(len, matrices.values())
    kind, shape = "nearest" if nearest else "opencv_linear", (*x.shape[:2], height, width)
    return layer("Resize", x, shape=shape, interpolation=kind, height=height, width=width)


def batched_product(a: Value, b: Value) -> Value:
    operands = (expand_in_net(x, x.shape) for x in (a, b))
    return layer("MatMul", *operands, shape=(*a.shape[:2], b.shape[2]))


def problems(layer: Layer) -> Iterator[str]:
    if layer.type == "Deconvolution" and len(layer.params["kernel_size"]) > 2:
        yield "its Deconvolution is 2-D only"
    if layer.type == "Pooling" and len(layer.tops) > 1:
        yield "its Pooling gives no indices"


def _own(type: str, **params: Any) -> Callable[[Value], Value]:
    return functools.partial(layer, type, **params)


OPENCV = Target(
    name="opencv",
    schema="opencv",
    layer_types=frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "MatMul", "Pooling", "Resize"),
            *("BatchNorm", "Scale", "LRN", "MVN", "Softmax", "Const"),
            *("ReLU", "ReLU6", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL"),
            *("Swish", "Mish", "HardSigmoid", "HardSwish", "Gelu", "Round", "Floor"),
            *("Eltwise", "NaryEltwise", "Power", "Exp", "Log", "AbsVal"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence", "Gather", "Arg"),
        }
    ),
    spellings={
        constant_layer: constant,
        arithmetic.add: add,
        arithmetic.weighted_sum: weighted_sum,
        arithmetic.multiply: multiply,
        arithmetic.scale_layer: scale_layer,
        extrema.larger: larger,
        p.linear: linear,
        p.lookup: lookup,
        p.top_k: top_k,
        logic.above: above,
        logic.selection: functools.partial(broadcasting, "where"),
        p.nearest: _own("Round"),
        p.floor: _own("Floor"),
        p.clamp: clamp,
        p.prelu: prelu,
        p.softplus: softplus,
        p.silu: _own("Swish"),
        p.mish: _own("Mish"),
        p.hardsigmoid: _own("HardSigmoid", alpha=1 / 6, beta=0.5),
        p.hardswish: _own("HardSwish"),
        p.gelu: _own("Gelu"),
        reductions.normalize: normalize,
        weighted.deconvolution: deconvolution,
        p.pool: pool,
        padding.zero_padding: zero_padding,
        p.resize: resize,
        products.batched_product: batched_product,
    },
    passes=[lift_ranks, avoid_depthwise_shortcut, prevent_wrong_fusions],
    problems=problems,
    fetches_by_layer=True,
)
