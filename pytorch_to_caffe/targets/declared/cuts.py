"""Cuts by convolutions, for a target with no Silence. A Slice would leave a blob unread."""

from __future__ import annotations

import torch

from ...diagnostics.limits import check_helper
from ...ir import ops
from ...ir import primitives as p
from ...ir.value import Value
from ...passes.legalize import RuleSet
from ...passes.legalize.stock.padding import shift_by_convolution

RULES = RuleSet()


@RULES.exact(ops.Crop)
def crop(op: ops.Crop, x: Value) -> Value | None:
    return None if x.ndim != 4 or x.infinite else shift_by_convolution(x, op.margins)


@RULES.exact(ops.Narrow)
def narrow(op: ops.Narrow, x: Value) -> Value | None:
    if x.infinite:
        return None
    count = x.shape[op.axis]
    if x.ndim == 4 and op.axis >= 2:
        cut = (-op.start, op.start + op.length - count)
        return shift_by_convolution(x, (cut, (0, 0)) if op.axis == 2 else ((0, 0), cut))
    check_helper(op.length, count)
    picks = torch.arange(op.start, op.start + op.length)
    return p.along(x, op.axis, (picks[:, None] == torch.arange(count)).float())
