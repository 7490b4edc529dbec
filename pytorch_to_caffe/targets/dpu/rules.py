"""The lowering rules for the DPU."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

import torch
from torch import Tensor

from ...convert import primitives as p
from ...convert.builder import apply, weight_of
from ...convert.value import Value
from ...ir import ops
from ...ir.weight import optional_tensor
from ...legalize import Rule, RuleSet, keep
from .. import chips
from .architecture import LEAKY_SLOPE, Architecture
from .layers import DeephiResize, GSTiling
from .pooling import pool

SUBSTITUTIONS = RuleSet()
RULES = RuleSet()
RULES.exact(ops.Pool)(pool)
RULES.exact(ops.Transpose)(chips.shuffle_channels)


def rules_for(architecture: Architecture) -> list[Rule]:
    sized = RuleSet()
    sized.exact(ops.Convolution)(functools.partial(grouped_convolution, architecture))
    return [*sized, *RULES, *chips.RULES]


@SUBSTITUTIONS.changes_values("dpu_leaky_slope", ops.LeakyReLU)
def leaky_slope(op: ops.LeakyReLU, x: Value) -> Value | None:
    return None if op.slope == LEAKY_SLOPE else p.leaky_relu(x, LEAKY_SLOPE)


@RULES.exact(ops.Affine)
def affine(op: ops.Affine, x: Value) -> Value | None:
    """Use a Scale, because there is no Power."""
    if x.ndim < 2:
        return None
    scale, shift = (weight_of(torch.full(x.shape[1:2], number)) for number in (op.scale, op.shift))
    return apply(ops.Scale(1, scale, shift, op.no_fold), x)


@RULES.exact(ops.Scale)
def scale_with_shift(op: ops.Scale, x: Value) -> Value | None:
    """Add a shift of zeros, because the quantizer expects both blobs."""
    return None if op.shift else apply(replace(op, shift=weight_of(torch.zeros(op.scale.shape))), x)


@RULES.exact(ops.EltwiseSum)
def plain_sum(op: ops.EltwiseSum, *terms: Value) -> Value | None:
    """Scale terms first, because Eltwise takes no coefficients, and no blob twice."""
    blobs, factors = [x.blob for x in terms], op.coefficients or (1.0,) * len(terms)
    plain = [factor == 1 and blobs.index(blobs[i]) == i for i, factor in enumerate(factors)]
    if all(plain):
        return None
    scaled = [x if stays else x * f for x, f, stays in zip(terms, factors, plain, strict=True)]
    return keep(ops.EltwiseSum(), *scaled)


@RULES.exact(ops.Clamp)
def clamp(op: ops.Clamp, x: Value) -> Value | None:
    low, high = op.low, op.high
    if (low, high) == (0, 6):
        return apply(ops.ReLU6(), x)
    if low is None or high is None or not -256 <= low < high <= 256:
        return None
    step = (high - low) / 6
    return apply(ops.ReLU6(), p.scale_shift(x, 1 / step, -low / step)) * step + low


@RULES.exact(ops.HardSigmoid)
def hardsigmoid(op: ops.HardSigmoid, x: Value) -> Value:
    return apply(ops.ReLU6(), x + 3) / 6


@RULES.exact(ops.Slice)
def slice_by_convolutions(op: ops.Slice, x: Value) -> list[Value] | None:
    ranges = zip(itertools.accumulate([0, *op.sizes]), op.sizes, strict=False)
    parts = [chips.narrow(ops.Narrow(op.axis, start, size), x) for start, size in ranges]
    found = [part for part in parts if part is not None]
    return found if len(found) == len(parts) else None


def grouped_convolution(architecture: Architecture, op: ops.Convolution, x: Value) -> Value | None:
    """Turn groups other than 1 and depthwise into one dense kernel, or into one layer per group."""
    groups, ungrouped = op.window.groups, op.window[:3]
    if groups == 1 or groups == x.shape[1] == op.num_output:
        return None
    weight, bias = op.weight.tensor, optional_tensor(op.bias)
    if architecture.fits_weight_bank(op.kernel, x.shape[1]):
        return p.convolve(x, _dense(weight, groups), bias, *ungrouped)
    parts = p.split(x, 1, [x.shape[1] // groups] * groups)
    biases = [None] * groups if bias is None else bias.chunk(groups)
    each = zip(parts, weight.chunk(groups), biases, strict=True)
    return p.cat([p.convolve(*operands, *ungrouped) for operands in each], 1)


@RULES.exact(ops.Deconvolution)
def grouped_deconvolution(op: ops.Deconvolution, x: Value) -> Value | None:
    groups = op.window.groups
    if groups == 1 or groups == x.shape[1] == op.num_output:
        return None
    dense = _dense(op.weight.tensor, groups)
    return p.deconvolve(x, dense, optional_tensor(op.bias), *op.window[:3])


def _dense(weight: Tensor, groups: int) -> Tensor:
    dense = weight.new_zeros(groups, len(weight) // groups, groups, *weight.shape[1:])
    dense[range(groups), :, range(groups)] = weight.unflatten(0, (groups, -1))
    return dense.flatten(2, 3).flatten(0, 1)


@RULES.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value | None:
    """Use DeephiResize, for whole factors only: the compiler ignores a size given outright."""
    nearest = op.repeats(x.shape)
    if not nearest and not op.is_bilinear(x.shape):
        return None
    layer = DeephiResize("nearest" if nearest else "linear", op.size)
    return (
        apply(layer, x) if all(factor.is_integer() for factor in layer.factors(x.shape)) else None
    )


@RULES.exact(ops.DepthToSpace)
def depth_to_space(op: ops.DepthToSpace, x: Value) -> Value:
    channels = x.shape[1] // op.factor**2
    order = torch.arange(x.shape[1]).reshape(channels, -1).T.flatten()
    x = p.along(x, 1, torch.eye(x.shape[1])[order]) if channels > 1 else x
    return apply(GSTiling(op.factor), x)
