"""Exponentials, logarithms and trigonometry. Caffe has only the first two."""

from __future__ import annotations

import math

from ....ir import primitives as p
from ....ir.primitives.arithmetic import affine, weighted_sum
from ....ir.value import Operand, Value, as_value
from ..registry import converts

_TRIGONOMETRY = "a polynomial; within 1e-6 for abs(x) < 1e4"
_INVERSE = "a polynomial; within 1e-6"

# Pi in three parts, short enough that an integer below 2^12 times each is exact.
_PI_PARTS = (3.140625, 9.67502593994140625e-4, 1.509957990978376e-7)
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]  # Taylor's, for |x| <= pi/2
_ARCTANGENT = (  # a minimax fit for |x| <= 1
    *(0.999999336, -0.333298605, 0.199465624, -0.13908612),
    *(0.0964214951, -0.0559116357, 0.0218624535, -0.00405442101),
)
_NEAR_ZERO = 0.05  # below this, adding or subtracting 1 would round the result away

converts("exp")(p.exp)
converts("log")(p.log)
converts("exp2")(lambda x: p.exp(x * math.log(2)))
converts("log2")(lambda x: p.log(x) / math.log(2))
converts("log10")(lambda x: p.log(x) / math.log(10))
converts("erf", note="a polynomial; within 3e-7")(p.erf)
converts("erfc", note="a polynomial; within 3e-7")(lambda x: 1 - p.erf(x))


@converts("expm1")
def expm1(x: Value) -> Value:
    series = x * p.polynomial(x, [1 / math.factorial(n) for n in range(1, 6)])
    return p.select(p.greater(_NEAR_ZERO, abs(x)), series, p.exp(x) - 1)


@converts("log1p")
def log1p(x: Value) -> Value:
    series = x * p.polynomial(x, [(-1) ** n / (n + 1) for n in range(5)])
    return p.select(p.greater(_NEAR_ZERO, abs(x)), series, p.log(x + 1))


@converts("cosh")
def cosh(x: Value) -> Value:
    return p.exp(x - math.log(2)) + p.exp(-math.log(2) - x)


@converts("sinh")
def sinh(x: Value) -> Value:
    return p.tanh(x) * cosh(x)


@converts("asinh")
def asinh(x: Value) -> Value:
    size = abs(x)
    return p.sign(x) * log1p(size + size / (1 / size + (size**-2 + 1) ** 0.5))


converts("acosh")(lambda x: p.log(x + (x - 1) ** 0.5 * (x + 1) ** 0.5))
converts("atanh")(lambda x: (log1p(x) - log1p(-x)) / 2)


def _sine(x: Value, phase: float) -> Value:
    """Compute ``sin(x + phase * pi)``, by way of x's distance from the nearest zero."""
    turns = p.nearest(affine(x, 1 / math.pi, phase))
    zero = turns - phase if phase else turns
    distance = weighted_sum([x, zero, zero, zero], [1.0, *(-part for part in _PI_PARTS)])
    sign = 1 - 2 * abs(turns - 2 * p.nearest(turns / 2))
    return sign * distance * p.polynomial(distance * distance, _SINE)


converts("sin", note=_TRIGONOMETRY)(lambda x: _sine(x, 0))
converts("cos", note=_TRIGONOMETRY)(lambda x: _sine(x, 0.5))
converts("tan", note="sin / cos")(lambda x: _sine(x, 0) / _sine(x, 0.5))


def _double_angle(tangent: Value) -> Value:
    """Compute the angle whose half has this tangent, between -1 and 1."""
    return tangent * p.polynomial(tangent * tangent, [2 * c for c in _ARCTANGENT])


@converts("atan", note=_INVERSE)
def atan(x: Value) -> Value:
    x = p.clamp(x, -1e9, 1e9)
    return _double_angle(x / (1 + (1 + x * x) ** 0.5))


@converts("asin", note=_INVERSE)
def asin(x: Value) -> Value:
    return _double_angle(x / (1 + ((1 - x) * (1 + x)) ** 0.5))


@converts("acos", note=_INVERSE)
def acos(x: Value) -> Value:
    return 2 * atan(((1 - x) / (1 + x)) ** 0.5)


@converts("atan2", note=_INVERSE)
def atan2(y: Operand, x: Operand) -> Value:
    y, x = as_value(y), as_value(x)
    half_turn = p.greater(0, x) * (1 - 2 * p.greater(0, y)) * math.pi
    return atan(y / (x + p.equal(x, 0) * 1e-37)) + half_turn
