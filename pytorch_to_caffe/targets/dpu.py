"""The Xilinx DPU: what both the quantizer and the compiler of Vitis AI 2.0 take."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from ..convert import primitives as p
from ..convert.builder import layer
from ..convert.primitives import activations, arithmetic, layout, resizing, weighted, windows
from ..convert.primitives.weighted import Window
from ..convert.value import Value
from ..ir.graph import Graph, Layer
from ..optimize import merge_reshapes
from ..optimize.affine import affine_of, become_affine
from . import chips, dpu_pooling
from .dpu_limits import cpu_layers, fits_weight_bank
from .target import Target


def affine(x: Value, scale: float, shift: float, verbatim: bool = False) -> Value | None:
    if x.ndim < 2:
        return None
    weights = [torch.full(x.shape[1:2], float(number)) for number in (scale, shift)]
    return layer("Scale", x, weights=weights, verbatim=verbatim, axis=1, num_axes=1, bias_term=True)


def scale_layer(x: Value, axis: int, scale: Tensor | None, shift: Tensor | None) -> Value | None:
    """The quantizer expects both blobs."""
    if scale is None or shift is not None:
        return None
    return arithmetic.scale_layer(x, axis, scale, torch.zeros(scale.shape))


def weighted_sum(terms: Sequence[Value], weights: Sequence[float]) -> Value | None:
    """Eltwise takes no coefficients, and no blob twice."""
    blobs = [x.blob for x in terms]
    plain = [w == 1 and blobs.index(blobs[i]) == i for i, w in enumerate(weights)]
    if all(plain):
        return None
    scaled = [x if keep else x * w for x, w, keep in zip(terms, weights, plain, strict=True)]
    return arithmetic.weighted_sum(scaled, [1.0] * len(terms))


def clamp(x: Value, low: float | None, high: float | None) -> Value | None:
    if (low, high) == (0, 6):
        return layer("ReLU6", x)
    if low is None or high is None or not -256 <= low < high <= 256:
        return None
    step = (high - low) / 6
    return layer("ReLU6", p.scale_shift(x, 1 / step, -low / step)) * step + low


def hardsigmoid(x: Value) -> Value:
    return layer("ReLU6", x + 3) / 6


def slices(x: Value, axis: int, sizes: Sequence[int]) -> list[Value] | None:
    starts = itertools.accumulate([0, *sizes])
    parts = [
        chips.narrowing(x, axis, start, size) for start, size in zip(starts, sizes, strict=False)
    ]
    found = [part for part in parts if part is not None]
    return found if len(found) == len(sizes) else None


def convolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value | None:
    """Groups are 1 or depthwise. Others become one dense kernel, or one layer a group."""
    groups, ungrouped = window.groups, window[:3]
    if groups == 1 or groups == x.shape[1] == len(weight):
        return chips.convolution(x, weight, bias, window)
    if fits_weight_bank(weight.shape[2:], x.shape[1]):
        return p.convolve(x, _dense(weight, groups), bias, *ungrouped)
    parts = p.split(x, 1, [x.shape[1] // groups] * groups)
    biases = [None] * groups if bias is None else bias.chunk(groups)
    each = zip(parts, weight.chunk(groups), biases, strict=True)
    return p.cat([p.convolve(*operands, *ungrouped) for operands in each], 1)


def deconvolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value | None:
    if window.groups == 1 or (window.groups == x.shape[1] and weight.shape[1] == 1):
        return weighted.undilated_deconvolution(x, weight, bias, window)
    return p.deconvolve(x, _dense(weight, window.groups), bias, *window[:3])


def _dense(weight: Tensor, groups: int) -> Tensor:
    dense = weight.new_zeros(groups, len(weight) // groups, groups, *weight.shape[1:])
    dense[range(groups), :, range(groups)] = weight.unflatten(0, (groups, -1))
    return dense.flatten(2, 3).flatten(0, 1)


def resize(x: Value, matrices: Mapping[int, Tensor]) -> Value | None:
    """By whole factors only: the compiler ignores a size given outright."""
    nearest = resizing.repeat_factors(x, matrices)
    if not nearest and not resizing.is_bilinear(x, matrices):
        return None
    size = [len(matrix) for matrix in matrices.values()]
    scales = [after / before for after, before in zip(size, x.shape[2:], strict=True)]
    if not all(scale.is_integer() for scale in scales):
        return None
    kind, shape = "NEAREST" if nearest else "BILINEAR", (*x.shape[:2], *size)
    return layer(
        "DeephiResize", x, shape=shape, resize_type=kind, scale_h=scales[0], scale_w=scales[1]
    )


def depth_to_space(x: Value, factor: int) -> Value:
    """GSTiling counts the channel fastest, and PyTorch the position within the cell."""
    channels = x.shape[1] // factor**2
    order = torch.arange(x.shape[1]).reshape(channels, -1).T.flatten()
    x = p.along(x, 1, torch.eye(x.shape[1])[order]) if channels > 1 else x
    shape = (x.shape[0], channels, *(size * factor for size in x.shape[2:]))
    return layer("GSTiling", x, shape=shape, stride=factor, reverse=True)


def pair_batch_norms(graph: Graph) -> None:
    """The quantizer folds a BatchNorm with any Scale that reads it, even one reader of several."""
    readers = graph.readers()
    for norm in graph.layers:
        found = affine_of(norm) if norm.type == "BatchNorm" and not norm.block else None
        if found and [reader.type for reader in readers[norm.tops[0]]] != ["Scale"]:
            become_affine(norm, found)


def problems(layer: Layer) -> Iterator[str]:
    params, rank = layer.params, len(layer.tops[0].shape) if layer.tops else 0
    yield from chips.problems(layer)
    if layer.type == "Eltwise" and params["operation"] != "SUM":
        yield f"its Eltwise only adds, and this is {params['operation']}"
    if layer.type == "Eltwise" and len(set(layer.bottoms)) < len(layer.bottoms):
        yield "its Eltwise cannot read one blob twice"
    if layer.type == "Scale" and (
        not layer.weights or (params["axis"], params["num_axes"]) != (1, 1)
    ):
        yield "its Scale takes one constant a channel"
    if layer.type == "Reshape" and rank not in (2, 4, 5):
        yield f"it cannot reshape to rank {rank}"
    if layer.type == "Pooling" and "stride" in params:
        window = (params[name] for name in ("kernel_size", "stride", "pad"))
        axes = zip(layer.bottoms[0].shape[2:], *window, strict=True)
        all_windows = tuple(windows.caffe_pooled_size(n, k, s, q, False) for n, k, s, q in axes)
        if layer.tops[0].shape[2:] != all_windows:
            yield "its compiler keeps a last pooling window that its quantizer drops"


DPU = Target(
    name="dpu",
    schema="xilinx",
    layer_types=frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Eltwise", "Softmax"),
            *("BatchNorm", "Scale", "ReLU", "ReLU6", "Dropout", "DeephiResize", "GSTiling"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence"),
        }
    ),
    spellings={
        **chips.SPELLINGS,
        arithmetic.affine: affine,
        arithmetic.scale_layer: scale_layer,
        arithmetic.weighted_sum: weighted_sum,
        p.clamp: clamp,
        activations.hardsigmoid: hardsigmoid,
        layout.slices: slices,
        layout.transposition: chips.shuffle_channels,
        weighted.convolution: convolution,
        weighted.deconvolution: deconvolution,
        windows.pool: dpu_pooling.pool,
        resizing.resize: resize,
        resizing.depth_to_space: depth_to_space,
    },
    passes=[merge_reshapes, pair_batch_norms],
    problems=problems,
    cpu_layers=cpu_layers,
    input_ranks=(4,),
)
