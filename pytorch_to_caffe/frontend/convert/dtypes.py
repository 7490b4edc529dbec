"""Refuses the calls in which a type does something that float32 does not.

Caffe holds every value as float32. That serves for booleans and for integers up to 2^24, as long
as nothing wraps around or is cut to an integer on the way.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ...diagnostics import Cause, Code, SetOption, Unsupported, cause_of
from ...diagnostics.limits import check_integer
from ...ir.value import COMPLEX
from ..capture.trace import Constant, Node, Symbol, find

DEQUANTIZE = "dequantize"
QUANTIZED = Cause(
    Code.QUANTIZED,
    "it computes in int8, and Caffe has only float layers",
    [
        SetOption("substitute", [DEQUANTIZE], "export its float equivalent"),
        "export the fake-quantised model from before torch.ao.quantization.convert",
    ],
)
_FLOAT64 = Cause(
    Code.DATA_TYPE,
    "it computes in float64, and Caffe has only float32",
    "if float32 is precise enough, call .float() first",
)

QUANTIZED_TYPES = (torch.quint8, torch.qint8, torch.qint32)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MOVES = names(
    """read_view write_view _to_copy copy clone alias detach lift_fresh_copy view _unsafe_view
    _reshape_alias unsqueeze squeeze flatten permute transpose t expand repeat fill zero slice
    select split split_with_sizes unsafe_split unsafe_split_with_sizes unbind cat stack flip roll
    pad constant_pad_nd pixel_shuffle pixel_unshuffle channel_shuffle im2col embedding index
    _unsafe_index index_select gather take masked_select repeat_interleave slice_scatter
    select_scatter where masked_fill relu max min amax amin maximum minimum sort topk clamp
    clamp_min clamp_max hardtanh threshold"""
)
_MOVE_FAMILIES = (
    *("reflection_pad", "replication_pad", "max_pool", "max_unpool", "adaptive_max_pool"),
    *("upsample_nearest", "_upsample_nearest"),
)
WRITES = names("index_put _index_put_impl _unsafe_index_put scatter")
_STAYS_IN_RANGE = names(
    """bitwise_not bitwise_and bitwise_or bitwise_xor __rshift__ bitwise_right_shift div
    floor_divide remainder fmod sign sgn floor ceil round trunc any all"""
)
_ONLY_COMPARES = names("searchsorted bucketize")
ADDS = names("add sub rsub")


def check_input(symbol: Symbol) -> Cause | None:
    """Say why Caffe cannot be fed this input, if it cannot."""
    try:
        check_integer(symbol.largest_integer)
    except Unsupported as error:
        return cause_of(error)._replace(remedies="subtract an offset before the model")
    return None


def check_types(call: Node, is_read: bool = True) -> None:
    """Raise ``Unsupported`` unless float32 gives what the call's own types give.

    ``is_read`` is False if its results are only outputs.
    """
    name = call.name
    given = {symbol.dtype for symbol in call.operands}
    if name != "dequantize" and not given.isdisjoint(QUANTIZED_TYPES):
        raise QUANTIZED.error()
    for symbol in call.results:
        check_integer(symbol.largest_integer)
        if symbol.dtype.is_complex:
            raise COMPLEX.error()
        if symbol.dtype.is_floating_point and symbol.dtype.itemsize < 4:
            raise Unsupported(
                f"it rounds to {symbol.dtype}, and Caffe computes in float32",
                "remove the cast or the autocast from forward, or cast to a weight's dtype",
                Code.DATA_TYPE,
            )
    types = given | {symbol.dtype for symbol in call.results}
    if types == {torch.float32} or not call.results or not call.is_aten:
        return
    if torch.float64 in types and not _is_safe_in_float32(name, call, is_read):
        raise _FLOAT64.error()
    if problem := _integer_problem(name, call, given):
        raise Unsupported(f"{problem}, and float32 does not", "use .float() first", Code.DATA_TYPE)


def only_moves(call: Node) -> bool:
    """Whether a call gives only values that it was given, so that their type does not matter."""
    name = call.name
    if name in WRITES and call.operator is not None:
        arguments = call.operator.arguments(call.args, call.kwargs)
        return not arguments.get("accumulate") and not arguments.get("reduce")
    return name in _MOVES or name.startswith(_MOVE_FAMILIES)


def _is_safe_in_float32(name: str, call: Node, is_read: bool) -> bool:
    """Allow float64 to move data, and to apply ordinary constants, as NumPy's bring it about."""
    if name in ("_to_copy", "copy"):
        return call.results[0].dtype.is_floating_point or call.args[0].dtype != torch.float64
    if call.origin.operator == "linspace":  # PyTorch itself widens the two ends
        return True
    if name.endswith("softmax"):  # what reads a probability may need its last digits, as in 1 - p
        return not is_read or "log" in name
    if only_moves(call):
        smallest, largest = torch.finfo(torch.float32).tiny, math.inf
    elif name in ADDS | {"mul", "div"} and not call.kwargs.get("rounding_mode"):
        smallest, largest = 1e-6, 2.0**8
        if len(call.operands) > 1:
            return False
    else:
        return False
    numbers = [torch.tensor(n, dtype=torch.float64) for n in _numbers(call)]
    constants: list[Tensor] = [c.tensor for c in find(Constant, call.args)]
    sizes = [x.double().abs() for x in [*numbers, *constants]]
    return all(((x == 0) | ((x >= smallest) & (x <= largest))).all() for x in sizes)


def _integer_problem(name: str, call: Node, given: set[torch.dtype]) -> str | None:
    result = call.results[0].dtype
    if result.is_floating_point or result in QUANTIZED_TYPES:
        return None
    if result == torch.bool:
        if name.startswith("scatter") or name in WRITES:
            return None if only_moves(call) else "a sum of booleans stops at 1"
    else:
        has_fraction = any(isinstance(n, float) and n % 1 for n in _numbers(call))
        if "avg_pool" in name or (has_fraction and name not in _ONLY_COMPARES):
            return f"{result} cuts off fractions"
        if result.itemsize < 4 and not (only_moves(call) or name in _STAYS_IN_RANGE):
            return f"{result} wraps around"
        if only_moves(call) and isinstance(table := call.args[0], Constant):
            check_integer(float(table.tensor.abs().max()) if table.tensor.numel() else 0)
    if call.operator is not None and torch.Tag.pointwise in call.operator.tags and len(given) == 1:
        return _wrapped_number(call, *given)
    return None


def _wrapped_number(call: Node, dtype: torch.dtype) -> str | None:
    """Notice a Python number that PyTorch fits into a narrow type, as in ``pixels > -1``."""
    if dtype.is_floating_point or dtype == torch.bool:
        return None
    limits = torch.iinfo(dtype)
    outside = [
        n for n in _numbers(call) if isinstance(n, int) and not limits.min <= n <= limits.max
    ]
    return f"{dtype} wraps {outside[0]} around" if outside else None


def _numbers(call: Node) -> list[int | float]:
    """List the plain numbers among a call's arguments."""
    arguments = [*call.args, *call.kwargs.values()]
    return [value for value in arguments if type(value) in (int, float)]
