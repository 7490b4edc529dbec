"""Rules that change a model's values, for any target. None is used unless the user names it."""

from __future__ import annotations

from ...ir import ops
from ...ir import primitives as p
from ...ir.value import Value
from .rule import RuleSet

SUBSTITUTIONS = RuleSet()


@SUBSTITUTIONS.changes_values("relu6_as_relu", ops.Clamp)
def relu6_as_relu(op: ops.Clamp, x: Value) -> Value | None:
    return p.relu(x) if (op.low, op.high) == (0, 6) else None
