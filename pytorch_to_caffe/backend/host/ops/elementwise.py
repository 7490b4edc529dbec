"""The op types that are one formula for each element."""

from __future__ import annotations

import dataclasses
import math

from torch import Tensor

from ....ir import Op, ops
from ....ir.primitives.layout import compact
from ....ir.value import as_value
from ..writer import T, Writer
from .table import writes

_FORMULAS: dict[type[Op], str] = {
    ops.ReLU: "relu({})",
    ops.ReLU6: "clamp({}, 0.0, 6.0)",
    ops.LeakyReLU: "leaky_relu({}, {})",
    ops.ELU: "elu({}, {})",
    ops.Sigmoid: "sigmoid({})",
    ops.TanH: "tanh({})",
    ops.Softplus: "softplus({})",
    ops.Swish: "silu({})",
    ops.Mish: "mish({})",
    ops.HardSwish: "hard_swish({})",
    ops.HardSigmoid: "hard_sigmoid({})",
    ops.Gelu: "gelu({})",
    ops.TanhGelu: "tanh_gelu({})",
    ops.Erf: "erf({})",
    ops.Abs: "fabs({})",
    ops.Exp: "exp({})",
    ops.Log: "log({})",
    ops.Round: "rint({})",
    ops.Floor: "floor({})",
    ops.Multiply: "{} * {}",
    ops.Maximum: "maximum({}, {})",
    ops.EltwiseMax: "where({0} > {1}, {0}, {1})",
    ops.Threshold: "where({} > {}, 1.0, 0.0)",
    ops.AtLeast: "where({} >= {}, 1.0, 0.0)",
    ops.IsZero: "where({} == 0.0, 1.0, 0.0)",
}
"""The operands are the node's inputs, and then the op's settings."""

# PyTorch computes these without pow, which differs at minus zero and at minus infinity.
_POWERS = {0.5: "sqrt({0})", -0.5: "1.0 / sqrt({0})", -1: "1.0 / {0}", 3: "{0} * {0} * {0}"}


def aligned(w: Writer[T], role: str, values: Tensor, axis: int, x: T) -> T | float:
    """Give a constant as an operand that matches the axes of ``x`` from ``axis`` on."""
    values = compact(as_value(values)).tensor
    if values.numel() == 1:
        return float(values)
    return w.constant(role, values[(..., *[None] * (len(x.shape) - axis - values.ndim))])


@writes(*_FORMULAS)
def formula(w: Writer[T], op: Op, *inputs: T) -> T:
    settings = [float(getattr(op, field.name)) for field in dataclasses.fields(op)]
    return w.formula(_FORMULAS[type(op)], *inputs, *settings)


@writes(ops.Select)
def select(w: Writer[T], op: ops.Select, *inputs: T) -> T:
    return w.formula("where({} != 0.0, {}, {})", *inputs)


@writes(ops.Clamp)
def clamp(w: Writer[T], op: ops.Clamp, x: T) -> T:
    low, high = -math.inf if op.low is None else op.low, math.inf if op.high is None else op.high
    return w.formula("clamp({}, {}, {})", x, float(low), float(high))


@writes(ops.PReLU)
def prelu(w: Writer[T], op: ops.PReLU, x: T) -> T:
    return w.formula("leaky_relu({}, {})", x, aligned(w, "slopes", op.slopes.tensor, 1, x))


@writes(ops.Power)
def power(w: Writer[T], op: ops.Power, x: T) -> T:
    return w.formula(_POWERS.get(op.exponent, "pow({0}, {1})"), x, op.exponent)


@writes(ops.Affine)
def affine(w: Writer[T], op: ops.Affine, x: T) -> T:
    if op.scale == 0:
        return w.expand(w.formula("{}", op.shift), x.shape)
    template = "{0}" + " * {1}" * (op.scale != 1) + " + {2}" * (op.shift != 0)
    return x if template == "{0}" else w.formula(template, x, op.scale, op.shift)


@writes(ops.Scale)
def scale(w: Writer[T], op: ops.Scale, x: T) -> T:
    factor = aligned(w, "scale", op.scale.tensor, op.axis, x)
    if op.shift is None:
        return w.formula("{} * {}", x, factor)
    return w.formula("{} * {} + {}", x, factor, aligned(w, "shift", op.shift.tensor, op.axis, x))


@writes(ops.Bias)
def bias(w: Writer[T], op: ops.Bias, x: T) -> T:
    return w.formula("{} + {}", x, aligned(w, "shift", op.shift.tensor, op.axis, x))


@writes(ops.ScaleBy, ops.BiasBy)
def by_operand(w: Writer[T], op: ops.ScaleBy | ops.BiasBy, x: T, operand: T) -> T:
    ones = (1,) * (len(x.shape) - op.axis - len(operand.shape))
    template = "{} * {}" if isinstance(op, ops.ScaleBy) else "{} + {}"
    return w.formula(template, x, w.reshape(operand, (*operand.shape, *ones)))


@writes(ops.EltwiseProduct)
def product(w: Writer[T], op: ops.EltwiseProduct, *factors: T) -> T:
    return w.formula(" * ".join(["{}"] * len(factors)), *factors)


@writes(ops.BatchNorm)
def batch_norm(w: Writer[T], op: ops.BatchNorm, x: T) -> T:
    mean = aligned(w, "mean", op.mean.tensor, 1, x)
    deviation = aligned(w, "deviation", (op.variance.tensor + op.eps).sqrt(), 1, x)
    return w.formula("({} - {}) / {}", x, mean, deviation)


@writes(ops.Add)
def add(w: Writer[T], op: ops.Add, a: T, b: T) -> T:
    return weighted_sum(w, ops.EltwiseSum((1.0, op.alpha)), a, b)


@writes(ops.EltwiseSum)
def weighted_sum(w: Writer[T], op: ops.EltwiseSum, *terms: T) -> T:
    factors = list(map(float, op.coefficients)) or [1.0] * len(terms)
    template = "".join(
        {1.0: f" + {{{n}}}", -1.0: f" - {{{n}}}"}.get(factor, f" + {{{len(terms) + n}}} * {{{n}}}")
        for n, factor in enumerate(factors)
    )
    return w.formula(template.removeprefix(" +").lstrip(), *terms, *factors)


@writes(ops.FakeQuantize)
def fake_quantize(w: Writer[T], op: ops.FakeQuantize, x: T) -> T:
    step, inverse, zero = (
        aligned(w, role, values, len(x.shape) - values.ndim, x)
        for role, values in [
            ("step", op.scale.tensor),
            ("inverse", 1 / op.scale.tensor),
            ("zero", op.zero.tensor),
        ]
    )
    level = "rint({0} * {1} + {2})" if op.shifts_first else "rint({0} * {1}) + {2}"
    template = "(clamp(" + level + ", {3}, {4}) - {2}) * {5}"
    return w.formula(template, x, inverse, zero, float(op.low), float(op.high), step)
