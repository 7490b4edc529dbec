"""Collects layers, and lets a target replace how a primitive is spelled."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..capture.trace import Symbol, find, substitute
from ..diagnostics import THE_INPUT, ExportError, Origin, Unsupported
from ..diagnostics.limits import check_blob
from ..ir.graph import REFUSED, Blob, Layer
from ..ir.shapes import Shape
from .value import OPERATORS, Value, as_array, as_value

P = ParamSpec("P")
R = TypeVar("R")
Spellings = Mapping[Any, Callable[..., Any]]

_current: ContextVar[Builder] = ContextVar("builder")

_MAY_ADD_INFINITY = {"Parameter", "Const", "Bias", "Scale", "Power"}
_ENDS_INFINITY = {
    *("Softmax", "Sigmoid", "TanH", "Threshold", "Exp", "Pooling"),
    *("Convolution", "Deconvolution", "InnerProduct", "BatchNorm"),
}


class Builder:
    def __init__(self, layer_types: Container[str], spellings: Spellings) -> None:
        self.layer_types = layer_types
        self.spellings = spellings
        self.layers: list[Layer] = []
        self.origin = THE_INPUT
        self.results: Sequence[Symbol] = ()
        self.batch_fixed_by: Origin | None = None
        self.reshaped_from: dict[Blob, Value] = {}
        self._constants: dict[Value, Blob] = {}

    @contextmanager
    def active(self) -> Iterator[Builder]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def start(self, origin: Origin, results: Sequence[Symbol] = ()) -> None:
        """Layers from here on belong to this call."""
        if origin is not self.origin:
            self.forget()
        self.origin, self.results = origin, results

    def forget(self) -> None:
        """Reuse no layer made so far."""
        self.reshaped_from.clear()
        self._constants.clear()

    def fix_batch(self) -> None:
        """The call works along axis 0, even if that needs no layer at this batch size."""
        self.batch_fixed_by = self.batch_fixed_by or self.origin

    def blob(self, value: Value) -> Blob:
        if value.blob is not None:
            return value.blob
        if value not in self._constants:
            self._constants[value] = self.blob(constant_layer(value.tensor))
        return self._constants[value]

    def add(
        self,
        type: str,
        inputs: Sequence[Value],
        shapes: Sequence[Sequence[int]],
        params: dict[str, Any],
        weights: Sequence[Tensor | Value | None] = (),
        verbatim: bool = False,
    ) -> list[Value]:
        for shape in shapes:
            check_blob(shape)
        if type != REFUSED and not all(map(math.prod, shapes)):
            raise Unsupported("a Caffe blob cannot be empty", "leave the empty tensor out")
        tops = [Blob(tuple(shape)) for shape in shapes]
        arrays = [as_array(as_value(w).tensor.float()) for w in weights if w is not None]
        bottoms = [self.blob(value) for value in inputs]
        self.layers.append(
            Layer(type, bottoms, tops, self.origin, params, arrays, verbatim=verbatim)
        )
        infinite = type not in _ENDS_INFINITY and (
            type == "Log"
            or any(map(may_be_infinite, inputs))
            or (type in _MAY_ADD_INFINITY and not is_finite(self.layers[-1]))
        )
        return [Value(top.shape, blob=top, infinite=infinite) for top in tops]


def builder() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise ExportError("Layers can be made only inside a converter, during an export.") from None


def has_layer(type: str) -> bool:
    """Whether the target has this layer type."""
    return type in builder().layer_types


def result_shape(position: int = 0) -> Shape:
    """The shape that PyTorch gave for the call being converted."""
    return builder().results[position].shape


def result_dtype() -> torch.dtype:
    return builder().results[0].dtype


def layer(
    type: str,
    /,
    *inputs: Value,
    shape: Sequence[int] | None = None,
    weights: Sequence[Tensor | Value | None] = (),
    verbatim: bool = False,
    **params: Any,
) -> Value:
    """Add a Caffe layer. ``params`` are its fields; ``shape`` defaults to the first input's."""
    shape = inputs[0].shape if shape is None else shape
    return builder().add(type, inputs, [shape], params, weights, verbatim)[0]


class Primitive(Generic[P, R]):
    """An operation with a stock Caffe spelling, which a target may replace with its own."""

    def __init__(self, stock: Callable[P, R], fold: Callable[..., Any] | None) -> None:
        functools.update_wrapper(self, stock)
        self.stock = stock
        self._fold = fold

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._fold and all(value.is_constant for value in find(Value, args)):
            folded = self._fold(*substitute(Value, _foldable, args), **kwargs)
            return substitute(Tensor, as_value, folded)
        spelling = builder().spellings.get(self)
        result = spelling(*args, **kwargs) if spelling else None  # None: the stock way will do
        return self.stock(*args, **kwargs) if result is None else result


def primitive(
    fold: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Primitive[P, R]]:
    """Declare a primitive. ``fold`` computes it in PyTorch when every operand is constant."""

    def declare(stock: Callable[P, R]) -> Primitive[P, R]:
        declared = Primitive(stock, fold)
        OPERATORS[stock.__name__] = declared  # type: ignore[assignment]
        return declared

    return declare


@primitive()
def constant_layer(data: Tensor) -> Value:
    return layer("Parameter", shape=data.shape, weights=[data])


def may_be_infinite(value: Value) -> bool:
    if value.data is None:
        return value.infinite
    return value.is_float and value.size > 0 and not all(map(math.isfinite, value.data.aminmax()))


def is_finite(layer: Layer) -> bool:
    numbers = [value for value in layer.params.values() if isinstance(value, float)]
    return all(map(math.isfinite, numbers)) and all(np.isfinite(w).all() for w in layer.weights)


def _foldable(value: Value) -> Tensor:
    return value.tensor.to(torch.float32)  # as Caffe would hold it
