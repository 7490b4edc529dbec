"""The lowering rules for the DPU."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply, weight_of
from ...ir.value import Value
from ...passes.legalize import Rule, RuleSet
from ..chips import rules as chips
from ..chips.op_types import Dense
from . import convolutions, pooling
from .architecture import LEAKY_SLOPE, Architecture
from .layers import DeephiResize, GSTiling

SUBSTITUTIONS = RuleSet()
RULES = RuleSet()
RULES.exact(ops.Pooling)(pooling.without_dropped_window)
RULES.exact(ops.Slice)(chips.cut_apart)  # the compiler misreads a Slice in several ways
RULES.exact(ops.Convolution)(convolutions.large_patches)


def rules_for(architecture: Architecture) -> list[Rule]:
    sized = RuleSet()
    sized.exact(ops.Pool)(partial(pooling.pool, architecture))
    sized.exact(ops.Convolution)(partial(convolutions.grouped, architecture))
    without_engine = partial(convolutions.without_depthwise_engine, architecture)
    sized.exact(ops.Convolution, ops.Deconvolution)(without_engine)
    sized.exact(ops.Convolution, Dense)(partial(convolutions.in_parts, architecture))
    return [*RULES, *chips.RULES, *sized]


@SUBSTITUTIONS.changes_values("dpu_leaky_slope", ops.LeakyReLU)
def leaky_slope(op: ops.LeakyReLU, x: Value) -> Value | None:
    return None if op.slope == LEAKY_SLOPE else p.leaky_relu(x, LEAKY_SLOPE)


@RULES.exact(ops.LeakyReLU)
def leaky_relu(op: ops.LeakyReLU, x: Value) -> Value | None:
    return None if op.slope == LEAKY_SLOPE else with_slopes(x, torch.tensor(op.slope))


@RULES.exact(ops.PReLU)
def prelu(op: ops.PReLU, x: Value) -> Value:
    return with_slopes(x, op.slopes.tensor)


@RULES.exact(ops.Abs)
def absolute(op: ops.Abs, x: Value) -> Value:
    return with_slopes(x, torch.tensor(-1.0))


def with_slopes(x: Value, slopes: Tensor) -> Value:
    """Compute a leaky ReLU as ``a * x + (1 - a) * relu(x)``, from layers that the DPU runs."""
    slopes = slopes.expand(x.shape[1])
    rest = 1 - slopes
    rectified = p.relu(per_channel(x, rest.abs()))
    if (rest < 0).any():
        rectified = per_channel(rectified, rest.sign())
    return per_channel(x, slopes) + rectified


def per_channel(x: Value, factors: Tensor) -> Value:
    return apply(ops.Scale(1, weight_of(factors)), x)


@RULES.exact(ops.Tile)
def tile(op: ops.Tile, x: Value) -> Value | None:
    """Repeat a single row or column by resizing, which multiplies nothing."""
    if op.axis == 1 or x.shape[op.axis] > 1:
        return None
    return apply(DeephiResize("nearest", op.infer(x.shape)[2:]), x)


@RULES.exact(ops.Clamp)
def clamp(op: ops.Clamp, x: Value) -> Value | None:
    """Stretch the range to that of a ReLU6, and back."""
    low, high = op.low, op.high
    if low is None or high is None or not -chips.MODERATE <= low < high <= chips.MODERATE:
        return None
    step = (high - low) / 6
    return apply(ops.ReLU6(), p.scale_shift(x, 1 / step, -low / step)) * step + low


@RULES.exact(ops.Resize)
def resize(op: ops.Resize, x: Value) -> Value | None:
    """Use DeephiResize, for integer factors only: the compiler ignores a size given outright."""
    nearest = op.repeats(x.shape)
    if not nearest and not op.is_bilinear(x.shape):
        return None
    layer = DeephiResize("nearest" if nearest else "linear", op.size)
    is_whole = all(factor.is_integer() for factor in layer.factors(x.shape))
    return apply(layer, x) if is_whole else None


@RULES.exact(ops.DepthToSpace)
def depth_to_space(op: ops.DepthToSpace, x: Value) -> Value:
    channels = x.shape[1] // op.factor**2
    order = torch.arange(x.shape[1]).reshape(channels, -1).T.flatten()
    x = p.along(x, 1, torch.eye(x.shape[1])[order]) if channels > 1 else x
    return apply(GSTiling(op.factor), x)
