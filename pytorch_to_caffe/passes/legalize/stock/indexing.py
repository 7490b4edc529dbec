"""Picking elements by index."""

from __future__ import annotations

import torch

from ....diagnostics import Code, Unsupported
from ....diagnostics.limits import check_helper
from ....ir import ops
from ....ir import primitives as p
from ....ir.builder import apply, weight_of
from ....ir.primitives.indexing import FEW_PIECES, join_runs, runs_of
from ....ir.shapes import resized, split_sizes
from ....ir.value import Value, as_value
from ..legalizer import has_layer
from .sets import FALLBACKS


@FALLBACKS.exact(ops.Gather)
def gather(op: ops.Gather, x: Value) -> Value:
    """Use the cheapest layers that fit the pattern of the indices."""
    axis, picks = op.axis, op.indices
    outer, count, inner = split_sizes(x.shape, axis)
    steps = picks.diff()
    if len(picks) > 2 and steps.min() == steps.max() > 1 and not x.infinite:
        return _subsample(x, axis, int(picks[0]), int(steps[0]), len(picks))
    repeats = len(picks) // count
    if repeats > 1 and torch.equal(picks, torch.arange(count).repeat_interleave(repeats)):
        repeated = p.tile(p.reshape(x, (outer, count, 1, inner)), 2, repeats)
        return p.reshape(repeated, op.infer(x.shape))
    if (steps != 1).sum() < FEW_PIECES or (x.infinite and not has_layer(ops.BatchReindex)):
        return join_runs([x], axis, runs_of(picks.tolist(), [0]))
    if has_layer(ops.BatchReindex):
        return p.move_axis(p.lookup(p.move_axis(x, axis, 0), as_value(picks)), 0, axis)
    check_helper(len(picks), count)
    return p.along(x, axis, picks[:, None] == torch.arange(count))


def _subsample(x: Value, axis: int, start: int, step: int, count: int) -> Value:
    """Take every ``step``-th element, by average pooling over windows of one."""
    shape = resized(x.shape, axis, count)
    x = p.narrow(x, axis, start, (count - 1) * step + 1)
    if x.ndim != 4 or axis < 2:
        outer, length, inner = split_sizes(x.shape, axis)
        x, axis = p.reshape(x, (outer, 1, length, inner)), 2
    size, stride = resized(x.shape, axis, count)[2:], resized((1, 1), axis - 2, step)
    return p.reshape(p.pool(x, "AVE", (1, 1), stride, (0, 0), size), shape)


@FALLBACKS.exact(ops.Lookup)
def lookup(op: ops.Lookup, table: Value, ids: Value) -> Value:
    if table.is_constant and has_layer(ops.Embed):
        found = apply(ops.Embed(weight_of(table.tensor.reshape(table.shape[0], -1))), ids)
    elif has_layer(ops.BatchReindex):
        found = apply(ops.BatchReindex(), table, p.reshape(ids, (-1,)))
    else:
        raise Unsupported(
            "this target cannot pick rows by indices that depend on the input",
            code=Code.TARGET_LIMIT,
        )
    return p.reshape(found, op.infer(table.shape, ids.shape))
