"""Comparisons, logic and masks."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ....diagnostics import Unsupported
from ....ir import primitives as p
from ....ir.builder import result_dtype
from ....ir.value import Operand, Value, as_value
from ..registry import converts
from .arithmetic import cast, remainder

converts("gt")(p.greater)
converts("ge")(p.at_least)
converts("eq")(p.equal)
converts("lt")(lambda a, b: p.greater(b, a))
converts("le")(lambda a, b: p.at_least(b, a))
converts("ne")(lambda a, b: 1 - p.equal(a, b))
converts("isnan")(p.is_nan)
converts("isinf")(lambda x: p.greater(abs(x), torch.finfo(torch.float32).max))
converts("isfinite")(lambda x: p.at_least(torch.finfo(torch.float32).max, abs(x)))
converts("signbit", note="-0.0 counts as positive")(lambda x: p.greater(0, x))
converts("logical_not")(lambda x: 1 - as_boolean(x))
converts("bitwise_not")(lambda x: {torch.bool: 1, torch.uint8: 255}.get(x.dtype, -1) - x)


def as_boolean(x: Operand) -> Value:
    return cast(as_value(x), torch.bool)


def _register_logic(name: str, combine: Callable[[Value, Value], Value]) -> None:
    @converts(f"logical_{name}")
    def logical(a: Operand, b: Operand) -> Value:
        return combine(as_boolean(a), as_boolean(b))

    @converts(f"bitwise_{name}", note="on booleans; on integers only `& (2**n - 1)`")
    def bitwise(a: Operand, b: Operand) -> Value:
        if result_dtype() == torch.bool:
            return logical(a, b)
        if name == "and" and (low := as_value(b).number) in [2**bits - 1 for bits in range(25)]:
            return p.expand(remainder(a, int(low or 0) + 1), p.result_shape())
        raise Unsupported("Caffe cannot reach the bits of an integer", "use // and % instead")


_register_logic("and", lambda a, b: a * b)
_register_logic("or", lambda a, b: p.greater(a + b, 0))
_register_logic("xor", lambda a, b: abs(a - b))


@converts("where.self")
def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return p.select(as_boolean(condition), chosen, otherwise)


@converts("masked_fill")
def masked_fill(x: Value, mask: Value, value: Operand) -> Value:
    return p.select(mask, cast(as_value(value), x.dtype), x)
