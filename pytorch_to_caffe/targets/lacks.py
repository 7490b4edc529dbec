"""Words for what a call needs and a target lacks."""

from __future__ import annotations

from collections.abc import Iterable

from ..diagnostics import Origin
from ..ir import Op, ops


class Lack(str):
    """A problem as a noun phrase, such as "a sigmoid". Any other problem is a whole clause."""


class Lacking(Exception):
    """Raised by a pass that meets something which the target lacks."""

    def __init__(self, lack: str) -> None:
        super().__init__(lack)
        self.lack = Lack(lack)


PRODUCT = Lack("a product of two activations")
VARYING_CONSTANT = Lack("a constant that varies along more than the channels")
ACROSS_BATCH = Lack("a way to mix the batch axis with other data")

_OP_TYPES: dict[type[Op] | tuple[type[Op], ...], str] = {
    (ops.EltwiseProduct, ops.ScaleBy): PRODUCT,
    (ops.MatMul, ops.DynamicConvolution): "a matrix product of two activations",
    ops.EltwiseMax: "a maximum that keeps very large values",
    ops.Sigmoid: "a sigmoid",
    ops.TanH: "a hyperbolic tangent",
    (ops.Exp, ops.ELU): "an exponential",
    ops.Log: "a logarithm",
    ops.Power: "a power or a division",
    ops.Threshold: "a comparison",
    ops.Constant: "a constant tensor as an operand",
    (ops.Lookup, ops.Embed): "a lookup by indices that depend on the input",
    ops.TopK: "a search for the largest elements",
    ops.PoolingWithIndices: "the positions of a pool's maxima",
    ops.MatMulOnAxis: "a resampling with so many different weights",
    ops.Recurrent: "a recurrent cell",
    ops.Slice: "a cut of this size, or of values that may be infinite",
}


def lack_of(op_type: type[Op]) -> Lack:
    """Name what a target would need in order to run an op type.

    A target's own op type says so in its attribute ``lack``.
    """
    if own := getattr(op_type, "lack", None):
        return Lack(own)
    phrases = (phrase for op_types, phrase in _OP_TYPES.items() if issubclass(op_type, op_types))
    return Lack(next(phrases, f"the layer {op_type.layer or op_type.__name__}"))


def reason(origin: Origin, problems: Iterable[str], title: str) -> str:
    """Word the problems of one call. ``title`` is what a sentence calls the target."""
    distinct = dict.fromkeys(problems)
    lacks = " and ".join(problem for problem in distinct if isinstance(problem, Lack))
    others = "; ".join(problem for problem in distinct if not isinstance(problem, Lack))
    written = origin.call.rpartition(".")[2]
    call = (origin.operator if written.startswith("_") else written).strip("_")
    clauses = []
    if lacks == f"a {call}":
        clauses.append(f"{title} has no {call}")
    elif lacks:
        clauses.append(f"{call} needs {lacks}, which {title} lacks")
    if others:
        clauses.append(f"{title} cannot take it: {others}")
    return "; ".join(clauses)
