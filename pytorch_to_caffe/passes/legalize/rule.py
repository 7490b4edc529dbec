"""Lowering rules, and the arithmetic that each needs."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from ...ir import Op
from ...ir.value import Value

Lower = Callable[..., Value | list[Value] | None]
"""Takes an op and its inputs, and gives its outputs. None leaves the op to the next rule."""
L = TypeVar("L", bound=Callable[..., Any])


class Precision(Enum):
    """What a rule does to the values."""

    EXACT = "exact in any arithmetic"
    NEEDS_FLOAT32 = "needs float32"
    CHANGES_VALUES = "changes values"


class Arithmetic(Enum):
    """What a target computes in."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT8 = "INT8"

    def holds(self, precision: Precision) -> bool:
        return precision is not Precision.NEEDS_FLOAT32 or self is Arithmetic.FLOAT32


class Rule(NamedTuple):
    op_type: type[Op]
    lower: Lower
    precision: Precision
    name: str = ""
    """For a rule that changes values, the name by which the user allows it."""


class RuleSet(list[Rule]):
    """Rules in the order that they are tried. Its methods are decorators that add one."""

    def exact(self, *op_types: type[Op]) -> Callable[[L], L]:
        """Add a rule that is an identity of real numbers, with no extreme constant in it."""
        return self._adding(op_types, Precision.EXACT)

    def needs_float32(self, *op_types: type[Op]) -> Callable[[L], L]:
        """Add a rule that relies on the range or the rounding of float32."""
        return self._adding(op_types, Precision.NEEDS_FLOAT32)

    def changes_values(self, name: str, *op_types: type[Op]) -> Callable[[L], L]:
        """Add a substitution. It is used only if the user asks for it by this name."""
        return self._adding(op_types, Precision.CHANGES_VALUES, name)

    def _adding(
        self, op_types: tuple[type[Op], ...], precision: Precision, name: str = ""
    ) -> Callable[[L], L]:
        def add(lower: L) -> L:
            self.extend(Rule(op_type, lower, precision, name) for op_type in op_types)
            return lower

        return add
