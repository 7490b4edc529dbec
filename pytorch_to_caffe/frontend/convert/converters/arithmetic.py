"""Arithmetic, rounding and casts."""

from __future__ import annotations

import math
from typing import Any

import torch

from ....diagnostics import Unsupported
from ....ir import primitives as p
from ....ir.builder import result_dtype
from ....ir.primitives import arithmetic
from ....ir.value import Operand, Value, as_value
from ..registry import converts


@converts("add")
def add(a: Operand, b: Operand, alpha: float = 1) -> Value:
    total = arithmetic.add(as_value(a), as_value(b), float(alpha))
    return p.greater(total, 0) if result_dtype() == torch.bool else total


@converts("sub")
def sub(a: Operand, b: Operand, alpha: float = 1) -> Value:
    return add(a, b, -alpha)


@converts("rsub")
def rsub(a: Operand, b: Operand, alpha: float = 1) -> Value:
    return add(b, a, -alpha)


@converts("div")
def div(a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    quotient = as_value(a) / b
    if rounding_mode is None:
        return quotient
    return floor(quotient) if rounding_mode == "floor" else trunc(quotient)


converts("mul")(lambda a, b: as_value(a) * b)
converts("neg")(lambda x: -x)
converts("abs")(abs)
converts("reciprocal")(lambda x: x**-1)
converts("sqrt")(lambda x: x**0.5)
converts("rsqrt")(lambda x: x**-0.5)
converts("sign", "sgn")(p.sign)
converts("maximum", "max.other")(p.maximum)
converts("minimum", "min.other")(p.minimum)


@converts("pow")
def power(base: Operand, exponent: Operand) -> Value:
    base, exponent = as_value(base), as_value(exponent)
    if exponent.number is not None:
        cubed = exponent.number == 3
        result = base * base * base if cubed else base**exponent.number
    elif base.number is not None and 0 < base.number < math.inf:
        result = p.exp(exponent * math.log(base.number))
    else:
        negative, odd = p.greater(0, base), remainder(exponent, 2)
        magnitude = p.select(p.equal(exponent, 0), 1, p.exp(exponent * p.log(abs(base))))
        undefined = (-negative * p.greater(abs(exponent - p.nearest(exponent)), 0)) ** 0.5
        result = magnitude * (1 - 2 * negative * odd) + undefined
    if not result_dtype().is_floating_point:  # a negative power of an integer is a fraction
        result = trunc(p.nearest(result * 4) / 4)
    return p.expand(result, p.result_shape())


@converts("clamp", "clamp_min")
def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    if not isinstance(low, Value) and not isinstance(high, Value):
        return p.clamp(x, *(None if bound is None else float(bound) for bound in (low, high)))
    x = x if low is None else p.maximum(x, low)
    return x if high is None else p.minimum(x, high)


@converts("clamp_max")
def clamp_max(x: Value, high: Operand) -> Value:
    return clamp(x, None, high)


@converts("round")
def round_(x: Value, decimals: int = 0) -> Value:
    return p.nearest(x * 10.0**decimals) / 10.0**decimals if decimals else p.nearest(x)


@converts("floor")
def floor(x: Value) -> Value:
    return floor_divide(*x.ratio) if x.ratio else p.floor(x)


@converts("ceil")
def ceil(x: Value) -> Value:
    return -floor(-x.ratio[0] / x.ratio[1] if x.ratio else -x)


@converts("trunc")
def trunc(x: Value) -> Value:
    return floor(abs(x.ratio[0]) / abs(x.ratio[1]) if x.ratio else abs(x)) * p.sign(x)


@converts("floor_divide")
def floor_divide(a: Operand, b: Operand) -> Value:
    """Divide and round down, exactly. Caffe multiplies by a reciprocal, so 49 / 49 may be less."""
    a, b = as_value(a), as_value(b)
    if _is_power_of_two(b):  # its reciprocal is exact
        return p.floor(a / b)
    is_safe_divisor = b.is_constant and not b.infinite and b.tensor.all()
    if result_dtype().is_floating_point and not is_safe_divisor:
        return _small_quotient(a, b)  # a divisor that may be zero must give infinity, not NaN
    # A first quotient that surely falls short keeps its product with b below 2^24, and so exact.
    estimate = a / b * (1 - 2**-10)
    most = p.floor(abs(estimate)) * p.sign(estimate)
    return most + _small_quotient(a - most * b, b)


def _is_power_of_two(x: Value) -> bool:
    return x.number is not None and abs(math.frexp(x.number)[0]) == 0.5


def _small_quotient(a: Value, b: Value) -> Value:
    guess = p.nearest(a / b)
    return guess - p.greater((guess * b - a) * p.sign(b), 0)


@converts("remainder")
def remainder(a: Operand, b: Operand) -> Value:
    a, b = as_value(a), as_value(b)
    if not result_dtype().is_floating_point and not _is_power_of_two(b):
        a = fmod(a, b)  # so that no product is larger than a, and all are exact
    return a - floor_divide(a, b) * b


@converts("fmod")
def fmod(a: Operand, b: Operand) -> Value:
    return as_value(a) - trunc(as_value(a) / b) * b


@converts("__lshift__", "bitwise_left_shift")
def shift_left(x: Operand, places: Operand) -> Value:
    return as_value(x) * _power_of_two(places)


@converts("__rshift__", "bitwise_right_shift")
def shift_right(x: Operand, places: Operand) -> Value:
    return floor_divide(x, _power_of_two(places))


def _power_of_two(places: Operand) -> Value:
    if (places := as_value(places)).is_constant and places.tensor.min() < 0:
        raise Unsupported("it shifts by a negative amount", "shift the other way")
    return as_value(2.0**places.tensor)


@converts("_to_copy", note="not to float16 or bfloat16")
def cast(x: Value, dtype: torch.dtype | None = None, **_: Any) -> Value:
    if dtype is None or dtype == x.dtype or dtype.is_floating_point or x.dtype == torch.bool:
        return x
    if dtype == torch.bool:
        return (1 - p.equal(x, 0)).typed(dtype)
    x = trunc(x) if x.is_float else x
    limits = torch.iinfo(dtype)
    return x if limits.bits >= 32 else remainder(x - limits.min, 2**limits.bits) + limits.min
