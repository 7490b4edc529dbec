"""Ops along one axis of a view: picking, joining, repeating, padding and reducing."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...diagnostics.limits import check_helper
from ...ir import ops
from ...ir import primitives as p
from ...ir.builder import apply, builder
from ...ir.primitives.arithmetic import affine
from ...ir.primitives.indexing import positions
from ...ir.primitives.layout import compact
from ...ir.shapes import resized
from ...ir.value import Value, as_value
from ..lacks import ACROSS_BATCH, Lacking, lack_of
from .views import BATCH, CHANNELS, HEIGHT, WIDTH, Digit, Digits, Operand, View, one_digit


def alone(x: View, axis: int) -> tuple[View, Digit]:
    """Give an axis of the tensor an axis of the feature map to itself."""
    x, digit = x.with_one_digit(axis)
    if x.fills(axis, digit.axis):
        return x, digit
    return x.moved({digit.axis: axis}), digit._replace(step=1)


def as_part(x: Operand, beside: View, axis: int) -> View:
    """Make a constant that is one number from another part, since a chip stores no tensors."""
    if isinstance(x, View):
        return x
    if (number := compact(as_value(x)).number) is None or beside.map.infinite:
        raise Lacking(lack_of(ops.Constant))
    (first,) = select(ops.Narrow(axis, 0, 1), beside)
    return tile(replace(first, map=affine(first.map, 0, number)), axis, x.shape[axis])


def concat(parts: Sequence[View], axis: int) -> View:
    longest = max(parts, key=lambda part: part.shape[axis])
    lead, digit = longest.with_one_digit(axis)
    if not _is_outermost(lead, digit):
        lead, digit = alone(lead, axis)

    def template(part: View) -> tuple[Digits, ...]:
        own = digit._replace(size=part.shape[axis])
        return (*lead.axes[:axis], (own,), *lead.axes[axis + 1 :])

    maps = [lead.map if part is longest else part.like(template(part)).map for part in parts]
    joined = lead.after(apply(ops.Concat(digit.axis), *maps), axis, digit)
    return replace(joined, origin=None if joined.is_its_map else lead.origin or builder().origin)


def _is_outermost(x: View, digit: Digit) -> bool:
    return digit.size * digit.step == x.map.shape[digit.axis]


def _picked(x: View, digit: Digit, picks: Tensor) -> Value:
    places = positions((x.map.shape[digit.axis],)).reshape(-1, digit.size, digit.step)
    return p.gather(x.map, digit.axis, places[:, picks].flatten().tolist())


def times(x: View, digit: Digit, matrix: Tensor) -> Value:
    """Apply a matrix along one digit."""
    length = x.map.shape[digit.axis]
    if length > digit.size:
        check_helper(length, length // digit.size, len(matrix))
        outer, inner = torch.eye(length // digit.size // digit.step), torch.eye(digit.step)
        matrix = outer.kron(matrix.float().contiguous()).kron(inner)
    return p.along(x.map, digit.axis, matrix)


def select(op: ops.Slice | ops.Narrow | ops.Gather, x: View) -> list[View]:
    x, digit = x.with_one_digit(op.axis)
    if _is_outermost(x, digit) and isinstance(op, ops.Slice):
        parts = p.split(x.map, digit.axis, [size * digit.step for size in op.sizes])
    elif _is_outermost(x, digit) and isinstance(op, ops.Narrow):
        parts = [p.narrow(x.map, digit.axis, op.start * digit.step, op.length * digit.step)]
    else:
        indices = op.outputs(positions(resized((1,) * len(x.axes), op.axis, digit.size)))
        parts = [_picked(x, digit, picks.flatten()) for picks in indices]
    return [x.after(part, op.axis, digit) for part in parts]


def tile(x: View, axis: int, count: int, spare: int | None = None) -> View:
    if count == 1:
        return x
    x, digit = x.with_one_digit(axis, spare)
    if _is_outermost(x, digit):
        return x.after(p.tile(x.map, digit.axis, count), axis, digit)
    return x.after(_picked(x, digit, torch.arange(digit.size).repeat(count)), axis, digit)


def pad(x: View, margins: ops.Margins, value: float) -> View:
    padded = {axis: m for axis, m in enumerate(margins, len(x.axes) - len(margins)) if any(m)}
    for axes in [list(padded)] if x.is_its_map and x.shape == x.map.shape else zip(padded):
        amounts, digits = [(0, 0)] * 4, {}
        for axis in axes:
            x, digits[axis] = alone(x, axis)
            amounts[digits[axis].axis] = padded[axis]
        result = apply(ops.Pad(tuple(amounts), value), x.map)
        axes_after = list(x.axes)
        for axis, (_, place, _) in digits.items():
            axes_after[axis] = one_digit(result.shape[place], place)
        x = View(result, tuple(axes_after), x.origin)
    return x


def reduce(op: ops.Reduce, x: View) -> View:
    """Reduce whole axes of the feature map at once, and then any digit that shares its axis."""
    shape = op.infer(x.shape)
    reduced = set(itertools.chain(*x.axes[op.axis : op.last + 1]))
    if any(digit.axis == BATCH for digit in reduced):
        raise Lacking(ACROSS_BATCH)
    whole = [n for n in (CHANNELS, HEIGHT, WIDTH) if x.on(n) and reduced.issuperset(x.on(n))]
    held = x.map
    spatial, across = [n for n in whole if n > CHANNELS], [n for n in whole if n == CHANNELS]
    for run in filter(None, [spatial, across]):
        held = apply(replace(op, axis=run[0], last=run[-1]), held)
    shared = [digit for digit in x.digits if digit in reduced and digit.axis not in whole]
    kept = [tuple(d for d in digits if d not in reduced) for digits in x.axes]
    x = View(held, (*kept, *zip(shared)), x.origin)
    for axis in range(len(shape), len(x.axes)):
        (digit,) = x.axes[axis]
        if op.method == "MAX":
            members = (_picked(x, digit, pick) for pick in torch.arange(digit.size)[:, None])
            held = functools.reduce(p.maximum, members)
        else:
            share = 1 / digit.size if op.method == "MEAN" else 1.0
            held = times(x, digit, torch.full((1, digit.size), share))
        x = x.after(held, axis, digit)
    return replace(x, axes=x.axes[: len(shape)])
