"""What converters compute with."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..diagnostics import Cause, Code, Unsupported
from . import Blob
from .shapes import Shape
from .weight import is_finite

COMPLEX = Cause(Code.DATA_TYPE, "Caffe has no complex numbers", "use real and imaginary parts")
OPERATORS: dict[str, Callable[..., Value]] = {}  # the primitives behind + - * /, by name


@dataclass(frozen=True, eq=False)
class Value:
    """A blob or a constant. It has a tensor's shape and its arithmetic, with broadcasting."""

    shape: Shape
    dtype: torch.dtype = torch.float32
    """Its type in PyTorch. Caffe holds booleans and integers as float32 too."""
    blob: Blob | None = None
    data: Tensor | None = None
    ratio: tuple[Value, Value] | None = None
    """For a quotient, its two operands: rounding it exactly needs them."""
    windows: tuple[Tensor, ...] | None = None
    """For a pooling's indices, the positions in each window, one table per axis."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    @property
    def infinite(self) -> bool:
        """It may hold infinities, such as a mask's, so it must never be multiplied by zero."""
        if self.blob is not None:
            return self.blob.infinite
        return self.is_float and not is_finite(self.tensor)

    @property
    def tensor(self) -> Tensor:
        """The contents of a constant, such as a weight."""
        if self.data is None:
            raise Unsupported(
                "Caffe needs a constant where it has an argument computed from the input"
            )
        return self.data

    @property
    def number(self) -> float | None:
        """The one number that fills a constant, if it is a scalar or one expanded."""
        if self.data is None or self.size == 0:
            return None
        if any(n > 1 and step for n, step in zip(self.shape, self.data.stride(), strict=True)):
            return None
        return float(self.data[(0,) * self.ndim])

    def axis(self, dim: int) -> int:
        """Count ``dim`` from the front."""
        return dim % max(self.ndim, 1)

    def typed(self, dtype: torch.dtype) -> Value:
        return self if dtype == self.dtype else replace(self, dtype=dtype)

    def __add__(self, other: Operand) -> Value:
        return OPERATORS["add"](self, as_value(other), 1.0)

    def __sub__(self, other: Operand) -> Value:
        return OPERATORS["add"](self, as_value(other), -1.0)

    def __rsub__(self, other: Operand) -> Value:
        return as_value(other) - self

    def __mul__(self, other: Operand) -> Value:
        return OPERATORS["multiply"](self, as_value(other))

    def __truediv__(self, other: Operand) -> Value:
        return OPERATORS["divide"](self, as_value(other))

    def __rtruediv__(self, other: Operand) -> Value:
        return as_value(other) / self

    def __pow__(self, exponent: float) -> Value:
        return OPERATORS["power"](self, exponent)

    def __neg__(self) -> Value:
        return self * -1.0

    def __abs__(self) -> Value:
        return OPERATORS["absolute"](self)

    def __bool__(self) -> bool:
        raise TypeError("A Value has no truth value. Compare it with None, or use `select`.")

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | Tensor | float


def as_value(operand: Any) -> Value:
    """Turn a tensor or a number into a constant."""
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, complex):
        raise COMPLEX.error()
    data = operand if isinstance(operand, Tensor) else torch.tensor(operand, device="cpu")
    return Value(tuple(data.shape), data.dtype, data=data)
