"""Finds the calls that would be wrong once an integer passes 2^24, on any input.

Float32 rounds such an integer by a tiny share of its size. That does no harm if it then becomes a
float, or is an index, which PyTorch would refuse. It does harm to a remainder, to a difference of
large numbers, and to an output. So each integer gets a limit up to which it is surely exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import ir
from ...diagnostics import Blocker, Cause, Code, StopAt
from ...diagnostics.limits import MAX_EXACT_INTEGER, MAX_INTEGER_INPUT
from ...ir import Blob, Bounds, ops
from ...ir.bounds import NOT_NEGATIVE, ZERO, ZERO_TO_ONE
from ...ir.value import Value, as_value
from ..capture.trace import Constant, Node, Symbol, Trace, find
from .dtypes import ADDS, WRITES, check_input, names, only_moves

_INEXACT = Cause(
    Code.TOO_LARGE,
    "it needs an exact integer that other inputs can take past 2^24, where float32 rounds",
    [
        "state the real range with clamp, or with .bool() for a mask",
        "take a remainder before you multiply",
        StopAt(),
    ],
)
_WRAPS = Cause(
    Code.DATA_TYPE,
    "other inputs can make its int32 operand wrap around, and float32 does not",
    ["compute with .long()", "state the real range with clamp"],
)
_WIDE = (torch.int32, torch.int64)
_ANY_INPUT = Bounds.around_zero(MAX_INTEGER_INPUT)

_READS = names("embedding index _unsafe_index index_select gather take")
_POSITIONS = names("argmax argmin sort topk searchsorted bucketize")
_COMPARISONS = names("eq ne lt le gt ge")
_REMAINDERS = names("remainder fmod bitwise_and")
_SHIFTS_RIGHT = names("__rshift__ bitwise_right_shift")
_DIVISIONS = names("div floor_divide") | _SHIFTS_RIGHT
_PRODUCTS = names("mul neg abs sign sgn pow prod cumprod __lshift__ bitwise_left_shift bitwise_not")

Converted = Mapping[Node, Sequence[ir.Node]]
"""The calls that were converted, in order, each with the nodes that it became."""


def integer_blockers(
    trace: Trace, calls: Converted, values: Mapping[Symbol, Value], example: Sequence[Tensor]
) -> list[Blocker]:
    """List the calls that need an integer to be exact, where some input would make it inexact."""
    computing = set(filter(_computes_with_integers, calls))
    if not computing or any(map(check_input, trace.inputs)):  # that input's blocker says it all
        return []
    given = dict(zip(trace.inputs, map(Bounds.of, example), strict=True))
    possible, usual = _Ranges(values), _Ranges(values, limits_casts=True)
    tables = _table_sizes(calls)
    for symbol, seen in given.items():
        bounds = _ANY_INPUT.including(seen).clamped(_range_of(symbol.dtype))
        bounds = bounds.clamped(tables.get(values[symbol].blob, Bounds()))
        possible.state(symbol, bounds)
        usual.state(symbol, bounds.clamped(NOT_NEGATIVE) if seen.low >= 0 else bounds)
    # Only what leads to integer arithmetic is looked at, which spares a pass over all weights.
    computed = {symbol for call in computing for symbol in call.results}
    checked = []
    for call in calls:
        if call in computing or not computed.isdisjoint(call.operands):
            checked.append(call)
            computed.update(symbol for symbol in call.results if symbol.dtype in _WIDE)
    compared = [s for call in checked if call.name in _COMPARISONS for s in call.operands]
    for call in Trace(nodes=list(calls), outputs=[*computed, *compared]).live_nodes():
        possible.add(call, calls[call])
        usual.add(call, calls[call])
    return list(_Limits(possible, usual).blockers(checked, trace))


def _computes_with_integers(call: Node) -> bool:
    is_wide = any(symbol.dtype in _WIDE for symbol in call.results)
    has_integers = any(not symbol.dtype.is_floating_point for symbol in call.operands)
    return is_wide and has_integers and call.is_aten and not only_moves(call)


def _range_of(dtype: torch.dtype) -> Bounds:
    """Give the range of a type that is too narrow to pass 2^24."""
    if dtype == torch.bool:
        return ZERO_TO_ONE
    if dtype.is_floating_point or dtype in _WIDE:
        return Bounds()
    return Bounds(torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def _table_sizes(calls: Converted) -> dict[Blob | None, Bounds]:
    """Find the blobs whose every element picks a row of a table, as an embedding's ids do."""
    found: dict[Blob | None, Bounds] = {}
    for node in reversed([node for nodes in calls.values() for node in nodes]):
        if isinstance(node.op, ops.Lookup):
            found[node.inputs[1]] = Bounds(0, node.inputs[0].shape[0] - 1)
        elif isinstance(node.op, (ops.Reshape, ops.Transpose, ops.Tile)) and node.output in found:
            found[node.inputs[0]] = found[node.output]
    return found


class _Ranges(dict[Blob, Bounds]):
    """The bounds of blobs, narrowed by what the calls that made them are known to give."""

    def __init__(self, values: Mapping[Symbol, Value], limits_casts: bool = False) -> None:
        self._values, self._limits_casts = values, limits_casts

    def __missing__(self, blob: Blob) -> Bounds:
        return ZERO  # its call was refused, and one blocker is enough

    def of(self, operand: Any) -> Bounds:
        """Give the range of a call's argument."""
        if isinstance(operand, Constant):
            return Bounds.of(operand.tensor)
        if not isinstance(operand, Symbol):
            return Bounds.between(float(operand))
        value = self._values.get(operand, as_value(0))  # a result that nothing reads has none
        return Bounds.of(value.tensor) if value.blob is None else self[value.blob]

    def state(self, symbol: Symbol, bounds: Bounds) -> None:
        if (blob := self._values[symbol].blob) is not None:
            self[blob] = bounds

    def add(self, call: Node, nodes: Sequence[ir.Node]) -> None:
        for node in nodes:
            self.update(node.bounds(self))
        for symbol in call.results:
            if symbol in self._values and not symbol.dtype.is_floating_point:
                bounds = self.of(symbol).clamped(_range_of(symbol.dtype))
                self.state(symbol, bounds.clamped(self._known(call)))

    def divisor(self, call: Node) -> Bounds:
        second = self.of(call.args[1])
        return second.through(torch.exp2) if call.name in _SHIFTS_RIGHT else second

    def _known(self, call: Node) -> Bounds:
        """Give what the nodes do not show, since they read one value twice and let it cancel."""
        if call.name in _REMAINDERS:
            divisor = self.divisor(call).including(ZERO)
            return Bounds.around_zero(divisor.largest) if call.name == "fmod" else divisor
        if call.name in _DIVISIONS:
            dividend, (low, high) = self.of(call.args[0]), self.divisor(call)
            return _integers(
                dividend.times(Bounds(1 / high, 1 / low) if low > 0 else Bounds(-1, 1))
            )
        if call.name == "_to_copy" and call.results[0].dtype in _WIDE:
            cast = _integers(self.of(call.args[0]))
            is_limited = self._limits_casts and call.args[0].dtype.is_floating_point
            return cast.clamped(_ANY_INPUT) if is_limited else cast
        return Bounds() if call.operator or only_moves(call) else _ANY_INPUT  # a user's converter


def _integers(bounds: Bounds) -> Bounds:
    return bounds.through(torch.floor).including(bounds.through(torch.ceil))


class _Limits:
    """Follows each integer's limit. An infinite one means that it is always exact.

    ``possible`` has the ranges on any input. ``usual`` has them for inputs of the example's sign.
    It only tells where large terms could cancel, as they otherwise could in any sum of a mask.
    """

    def __init__(self, possible: _Ranges, usual: _Ranges) -> None:
        self._possible, self._usual = possible, usual
        self._limits: dict[Symbol, float] = {}

    def blockers(self, calls: Sequence[Node], trace: Trace) -> Iterator[Blocker]:
        outputs = set(find(Symbol, trace.outputs))
        for call in calls:
            if not _computes_with_integers(call) and self._limit(call.operands) == math.inf:
                continue
            limit = self._limit_after(call)
            wide = [symbol for symbol in call.results if symbol.dtype in _WIDE]
            rounded = [symbol for symbol in wide if self._possible.of(symbol).largest > limit]
            leaves_int32 = call.results[0].dtype != torch.int32 and call.name not in _READS
            if limit <= 0 or not outputs.isdisjoint(rounded):
                yield _INEXACT.at(call.origin)
            elif leaves_int32 and any(map(self._may_wrap, call.operands)):
                yield _WRAPS.at(call.origin)
            else:
                self._limits |= dict.fromkeys(rounded, limit)

    def _limit(self, arguments: Any) -> float:
        limits = (self._limits.get(symbol, math.inf) for symbol in find(Symbol, arguments))
        return min(limits, default=math.inf)

    def _may_wrap(self, symbol: Symbol) -> bool:
        is_rounded_int32 = symbol.dtype == torch.int32 and symbol in self._limits
        return is_rounded_int32 and 2**31 < self._possible.of(symbol).largest < math.inf

    def _limit_after(self, call: Node) -> float:
        """Give the limit of a call's result. It is zero if even small results may be wrong."""
        name, limit, dtype = call.name, self._limit(call.operands), call.results[0].dtype
        if name in _READS | WRITES and limit <= _longest_axis(call):
            return 0
        if name in _READS:
            return self._limit(call.args[0])
        if name in _COMPARISONS:
            smaller = min(self._possible.of(operand).largest for operand in call.args[:2])
            return math.inf if smaller < limit else 0
        if dtype.is_floating_point or dtype == torch.bool or not call.is_aten:
            return limit
        gives_positions = name in _POSITIONS or (name in ("max", "min") and call.results[1:])
        if gives_positions or dtype not in _WIDE:
            return limit if limit == math.inf else 0
        if only_moves(call):
            return limit
        if name in _REMAINDERS | _DIVISIONS:
            return self._limit_after_dividing(call, limit)
        limit = min(limit, MAX_EXACT_INTEGER)
        return limit if name in _PRODUCTS else self._limit_after_adding(call, limit)

    def _limit_after_dividing(self, call: Node, limit: float) -> float:
        divisor = self._possible.divisor(call)
        is_power_of_two = divisor.low == divisor.high and math.frexp(divisor.low)[0] == 0.5
        if not (is_power_of_two or call.name == "bitwise_and"):
            limit = min(limit, MAX_EXACT_INTEGER)
        if max(self._possible.of(call.args[0]).largest, divisor.largest) <= limit:
            return math.inf
        return 0 if call.name in _REMAINDERS else limit / max(divisor.largest, 1)

    def _limit_after_adding(self, call: Node, limit: float) -> float:
        """Lower the limit by as much as a rounded term can be cancelled."""
        if call.name not in ADDS:  # a sum of many terms, or of products
            operands = [*find(Symbol, call.args), *find(Constant, call.args)]
            terms = [self._usual.of(operand) for operand in operands]
            one_sign = all(term.low >= 0 or term.high <= 0 for term in terms)
            return limit if one_sign or self._usual.of(call.results[0]).largest <= limit else 0
        first, second = call.args[1::-1] if call.name == "rsub" else call.args[:2]
        alpha = call.operator.arguments(call.args, call.kwargs)["alpha"] if call.operator else 1
        a = self._usual.of(first)
        b = self._usual.of(second).scaled(alpha if call.name == "add" else -alpha)
        if min(a.low, b.low) >= 0 or max(a.high, b.high) <= 0:
            return limit
        second_limit = limit if abs(alpha) > 1 else self._limit(second)
        for own, term, other in (self._limit(first), a, b), (second_limit, b, a):
            if term.largest > own:
                limit = min(limit, own - other.largest)
        return limit


def _longest_axis(call: Node) -> int:
    """Bound the indices that a call takes, by the sizes of the tensor that they point into."""
    table = call.args[0]
    shape = table.tensor.shape if isinstance(table, Constant) else table.shape
    return math.prod(shape) if call.name == "take" else max(shape, default=1)
