"""Finds the calls that tell zero from a value which has only come very close to it.

Far out, a sigmoid is tiny but not zero. Each runtime lets it underflow at another input, so
``sigmoid(x) > 0`` would differ from PyTorch's answer by a whole step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...diagnostics import Blocker, Cause, Code
from ..capture.trace import Node, Symbol
from .dtypes import names, only_moves

_UNDERFLOWS = Cause(
    Code.ARITHMETIC,
    "it tells zero from the tiny values of a saturated activation, which each runtime rounds to "
    "zero at another point",
    ["compare with a small number such as 1e-6", "test the activation's input instead"],
)

Signs = frozenset[int]
_NONE, _ABOVE, _BELOW, _BOTH = Signs(), Signs([1]), Signs([-1]), Signs([1, -1])

_SOURCES = {
    **dict.fromkeys(names("sigmoid softmax _softmax _safe_softmax softplus exp"), _ABOVE),
    **dict.fromkeys(names("silu mish gelu log_sigmoid"), _BELOW),
    **dict.fromkeys(names("lstm lstm_cell"), _BOTH),
}
"""The operators whose results vanish far out, with the side from which they approach zero."""
_KEEP_SIGN = names("tanh sum mean erf sin leaky_relu elu hardswish silu mish gelu dropout")
_TESTS = {"gt": _ABOVE, "le": _ABOVE, "lt": _BELOW, "ge": _BELOW, "eq": _BOTH, "ne": _BOTH}
_STEPS = {"ceil": _ABOVE, "floor": _BELOW, "sign": _BOTH, "sgn": _BOTH}


def underflow_blockers(calls: Sequence[Node], outputs: Sequence[object]) -> list[Blocker]:
    """List the calls that jump at zero, on the side from which their operand can underflow."""
    tiny: defaultdict[Symbol, Signs] = defaultdict(Signs)
    jumps = []
    for call in calls:
        given = _NONE.union(*(tiny[symbol] for symbol in call.operands))
        if given & _jumps_at_zero(call):
            jumps.append(call)
        if call.results[0].dtype.is_floating_point:
            signs = _SOURCES.get(call.name, _NONE) | (given and _passed_on(call, given))
            tiny.update(dict.fromkeys(call.results, signs))
    harmful = (c for c in jumps if c.results[0] in outputs or not _only_switches(c, calls, tiny))
    return [_UNDERFLOWS.at(call.origin) for call in harmful]


def _jumps_at_zero(call: Node) -> Signs:
    if call.name in _TESTS and call.args[1] == 0:
        return _TESTS[call.name]
    return _STEPS.get(call.name, _NONE)


def _passed_on(call: Node, given: Signs) -> Signs:
    """Give the signs of the tiny values in a call's result, if its operands have these."""
    number = call.args[1] if call.args[1:] and type(call.args[1]) in (int, float) else None
    if call.name == "relu":
        return given & _ABOVE
    if call.name in ("mul", "div") and number is not None and number > 0:
        return given
    if call.name == "abs" or (call.name == "pow" and number == 2):
        return _ABOVE
    if call.name in ("mul", "div", "neg", "pow"):
        return _BOTH
    return given if call.name in _KEEP_SIGN or only_moves(call) else _NONE


def _only_switches(test: Node, calls: Sequence[Node], tiny: Mapping[Symbol, Signs]) -> bool:
    """Whether a test only lets tiny values through or not, as in ``where(p > 0, p * y, 0)``."""
    readers = (call for call in calls if test.results[0] in call.operands)
    return all(
        call.name in ("where", "masked_fill", "mul") and any(tiny[s] for s in call.operands)
        for call in readers
    )
