"""Compares two traces of one model, and finds the first call in which they differ."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from ...diagnostics import THE_MODEL, Origin
from .reachable import ATOMS
from .trace import WRITE_VIEW, Constant, Layout, Node, Symbol, Trace, find


class Comparison:
    """Compares the live operators, arguments, constants and wiring of two traces."""

    def __init__(self, first: Trace, second: Trace) -> None:
        self._first, self._second = first, second
        self._twins = dict(zip(first.inputs, second.inputs, strict=True))

    def first_difference(self) -> Origin | None:
        """Return the call that differs, as the first trace has it where it can."""
        for one, other in zip_longest(self._first.live_nodes(), self._second.live_nodes()):
            if one is None or other is None or not self.same_call(one, other):
                return (one or other).origin
            self._twins.update(zip(one.results, other.results, strict=True))
        return None if self.same(self._first.outputs, self._second.outputs) else THE_MODEL

    def same_call(self, one: Node, other: Node) -> bool:
        return (
            one.key == other.key
            and len(one.results) == len(other.results)
            and all(
                a.dtype == b.dtype and self.same_shape(a.shape, b.shape)
                for a, b in zip(one.results, other.results, strict=True)
            )
            and self.same_arguments(one, other)
        )

    def same_arguments(self, one: Node, other: Node) -> bool:
        start = int(one.key == WRITE_VIEW and self._overwrites(one, other.args[0]))
        return self.same(*((_read_by(call)[start:], call.kwargs) for call in (one, other)))

    def same_shape(self, one: Sequence[int], other: Sequence[int]) -> bool:
        return one == other

    def same_layout(self, one: Layout, other: Layout) -> bool:
        return one == other

    def same_constant(self, one: Tensor, other: Tensor) -> bool:
        if (one.shape, one.dtype, one.layout) != (other.shape, other.dtype, other.layout):
            return False
        if one.layout != torch.strided:
            one, other = one.to_dense(), other.to_dense()
        elif one.data_ptr() == other.data_ptr() and one.stride() == other.stride():
            return True
        return torch.equal(one, other) or (
            not one.is_quantized and torch.allclose(one, other, 0, 0, equal_nan=True)
        )

    def same(self, one: Any, other: Any) -> bool:
        """Compare arguments of any type."""
        if type(one) is not type(other):
            return False
        if isinstance(one, Symbol):
            return self._twins.get(one) is other
        if isinstance(one, Constant):
            return self.same_constant(one.tensor, other.tensor)
        if isinstance(one, Layout):
            return self.same_layout(one, other)
        if isinstance(one, dict):
            return one.keys() == other.keys() and all(self.same(one[k], other[k]) for k in one)
        if isinstance(one, (list, tuple)):
            return len(one) == len(other) and all(map(self.same, one, other))
        # Other objects are arguments of a user's converter, and may be made anew for each call.
        return not (type(one) in ATOMS or isinstance(one, torch.dtype)) or repr(one) == repr(other)

    def _overwrites(self, write: Node, left_over: Any) -> bool:
        """Whether ``write`` starts to refill a scratch buffer, which is read only once it is full.

        ``left_over`` is what the second pass found in the buffer.
        """
        if not isinstance(left_over, Symbol) or left_over in self._twins.values():
            return False
        writes = {node.results[0]: node for node in self._first.nodes if node.key == WRITE_VIEW}
        chain = [writes.get(left_over)]
        while chain[-1] is not None and chain[-1] is not write:
            chain.append(writes.get(chain[-1].args[0]))
        half_full = {node.results[0] for node in chain[1:] if node}
        others = [(n.args, n.kwargs) for n in self._first.live_nodes() if n not in chain]
        read = find(Symbol, (others, self._first.outputs))
        return chain[-1] is write and half_full.isdisjoint(read)


def _read_by(call: Node) -> Sequence[Any]:
    """Leave out the running statistics of a norm that only updates them."""
    only_updates = call.is_aten and call.name in ("batch_norm", "instance_norm") and call.args[5]
    return (*call.args[:3], *call.args[5:]) if only_updates else call.args


def relative_error(got: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the largest error of any element, relative to its size plus the typical size."""
    if [t.shape for t in got] != [t.shape for t in expected]:
        return float("inf")
    return max(map(_error, got, expected), default=0.0)


def _error(got: Tensor, expected: Tensor) -> float:
    if not expected.is_floating_point():  # rounding may turn a few near ties of an argmax
        return float((got != expected).sum() > expected.numel() / 100)
    finite = expected.isfinite()
    got, expected = got[finite].double(), expected[finite].double()
    if not expected.numel():
        return 0.0
    scale = expected.abs() + expected.abs().mean() + 1e-30
    return float(((got - expected).abs() / scale).nan_to_num(float("inf")).max())
