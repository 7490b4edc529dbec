"""Adds nodes to a graph, for code that is written as arithmetic on values."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

import torch
from torch import Tensor

from ..diagnostics import THE_INPUT, ExportError, Origin, Unsupported
from ..diagnostics.limits import check_blob
from . import Blob, Graph, Node, Op, Shape, Weight, ops
from .value import Value, as_value

_current: ContextVar[Builder] = ContextVar("builder")


class Result(Protocol):
    """What PyTorch gave for the call that is being converted."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> torch.dtype: ...


class Builder:
    """Appends to a graph. While it is ``active()``, the primitives find it by ``builder()``."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.origin = THE_INPUT
        self.results: Sequence[Result] = ()
        self.reshaped_from: dict[Blob, Value] = {}
        self._constants: dict[Value, Blob] = {}
        self._weights: dict[Hashable, tuple[Weight, Tensor]] = {}

    @contextmanager
    def active(self) -> Iterator[Builder]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def start(self, origin: Origin, results: Sequence[Result] = ()) -> None:
        """Give the nodes from here on to this call."""
        if origin is not self.origin:
            self.forget()
        self.origin, self.results = origin, results

    def forget(self) -> None:
        """Reuse no node that was made so far."""
        self.reshaped_from.clear()
        self._constants.clear()

    def fix_batch(self) -> None:
        """Note that the call works along axis 0, even if that needs no node at this batch size."""
        self.graph.batch_fixed_by = self.graph.batch_fixed_by or self.origin

    def weight(self, tensor: Tensor) -> Weight:
        """Wrap a constant. Tensors that view the same memory in the same way give one object."""
        key = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_neg()
        if key not in self._weights:
            self._weights[key] = Weight(tensor), tensor  # kept, so that its address is not reused
        return self._weights[key][0]

    def blob(self, value: Value) -> Blob:
        """Find a value's blob. A constant gets a node of its own for that."""
        if value.blob is not None:
            return value.blob
        if value not in self._constants:
            (stored,) = self.apply(ops.Constant(self.weight(value.tensor)), [])
            self._constants[value] = self.blob(stored)
        return self._constants[value]

    def apply(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        """Compute an op's outputs: at once if every input is constant, and otherwise by nodes."""
        if inputs and all(value.is_constant for value in inputs):
            return list(map(as_value, op.outputs(*(value.tensor.float() for value in inputs))))
        return self.build(op, inputs)

    def build(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        """Make the nodes for an op. Here that is one node; for a target it may be several."""
        return self.add(op, inputs)

    def add(self, op: Op, inputs: Sequence[Value]) -> list[Value]:
        """Append one node with exactly this op."""
        node = Node.of(op, [self.blob(value) for value in inputs], self.origin)
        for blob in node.outputs:
            check_blob(blob.shape)
            if not math.prod(blob.shape):
                raise Unsupported("a Caffe blob cannot be empty", "leave the empty tensor out")
        return self._append(node)

    def refuse(self, kept: int, inputs: Sequence[Value], shapes: Sequence[Shape]) -> list[Value]:
        """Put one ``Refused`` node in place of all but the first ``kept`` nodes.

        The graph stays whole, so that everything before and after a blocker is still checked.
        """
        del self.graph.nodes[kept:]
        self.forget()
        blobs = [value.blob for value in inputs if value.blob is not None]
        return self._append(Node.of(ops.Refused(tuple(shapes)), blobs, self.origin))

    def _append(self, node: Node) -> list[Value]:
        self.graph.nodes.append(node)
        return [Value(blob.shape, blob=blob) for blob in node.outputs]


def builder() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise ExportError("Layers can be made only inside a converter, during an export.") from None


def apply(op: Op, *inputs: Value) -> Value:
    """Compute the one output of an op."""
    return builder().apply(op, inputs)[0]


def weight_of(tensor: Tensor) -> Weight:
    return builder().weight(tensor)


def optional_weight(tensor: Tensor | None) -> Weight | None:
    return None if tensor is None else weight_of(tensor)


def result_shape(position: int = 0) -> Shape:
    """Give the shape that PyTorch gave for the call being converted."""
    return builder().results[position].shape


def result_dtype() -> torch.dtype:
    return builder().results[0].dtype
