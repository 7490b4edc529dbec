"""Any linear function along the height or the width, as depthwise convolutions."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ir import primitives as p
from ...ir.shapes import Shape, resized
from ...ir.value import Value

MAX_KERNEL, MAX_STRIDE = 16, 8  # what every chip runs
_MOST_REPEATS, _LONGEST_PERIOD = 128, 16
_ROUNDING = 2e-5  # PyTorch computes the weights of a resize in float32


def _pair(axis: int, value: int, other: int) -> Shape:
    return resized((other, other), axis - 2, value)


def _kernel(x: Value, axis: int, taps: Tensor) -> Tensor:
    return taps.float().reshape(_pair(axis, -1, 1)).expand(x.shape[1], 1, -1, -1)


def filtered(x: Value, axis: int, taps: Tensor, start: int, stride: int, count: int) -> Value:
    """Compute ``sum(taps[k] * x[start + i * stride + k])`` for each ``i``. Outside, ``x`` is 0."""
    stride = stride if count > 1 else 1
    first = max(f for f in range(1, MAX_STRIDE + 1) if stride % f == 0)
    if 1 < first < stride:
        x = filtered(x, axis, taps, start, first, (count - 1) * stride // first + 1)
        return filtered(x, axis, torch.ones(1), 0, stride // first, count)
    spare = x.shape[axis] - start - (count - 1) * stride - len(taps)
    if count == 1:  # a stride passes over the end for nothing
        stride = min(max(spare, 0) + 1, MAX_STRIDE)
    pad = max(-start, -spare, 0)
    before, after = start + pad, max(spare + pad - stride + 1, 0)
    if before + len(taps) + after > MAX_KERNEL and max(start, spare - stride + 1) > 0:
        front, back = max(start, 0), max(spare - stride + 1, 0)
        front, back = (front, 0) if front >= back else (0, back)
        return filtered(_cut(x, axis, front, back), axis, taps, start - front, stride, count)
    taps = F.pad(taps, (before, max(after, pad + 1 - before - len(taps)) if pad else after))
    if taps.tolist() == [1] and stride == 1:
        return x
    window = _pair(axis, stride, 1), _pair(axis, pad, 0)
    return p.convolve(x, _kernel(x, axis, taps), None, *window, groups=x.shape[1])


def _cut(x: Value, axis: int, front: int, back: int) -> Value:
    """Cut one end. A dilated kernel of two cuts as much as its gap, at little cost."""
    taps = torch.tensor([0.0, 1.0] if front else [1.0, 0.0])
    left, reach = front + back, min(2048 // x.shape[1], 255)
    while left:
        step = min(left, max(reach, MAX_KERNEL - 1))
        if step <= reach:
            x = p.convolve(x, _kernel(x, axis, taps), dilation=(step, step), groups=x.shape[1])
        else:
            wide = F.pad(torch.ones(1), (step, 0) if front else (0, step))
            x = p.convolve(x, _kernel(x, axis, wide), groups=x.shape[1])
        left -= step
    return x


def narrowed(x: Value, axis: int, start: int, length: int) -> Value:
    return filtered(x, axis, torch.ones(1), start, 1, length)


def _spread(x: Value, axis: int, taps: Tensor, stride: int) -> Value:
    return p.deconvolve(x, _kernel(x, axis, taps), stride=_pair(axis, stride, 1), groups=x.shape[1])


def repeated(x: Value, axis: int, count: int) -> Value:
    """Repeat the only row or column of a feature map."""
    while (factor := min(math.ceil(count / x.shape[axis]), _MOST_REPEATS)) > 1:
        x = _spread(x, axis, torch.ones(factor), factor)
    return narrowed(x, axis, 0, count)


def resampled(x: Value, axis: int, matrix: Tensor, most: int) -> Value | None:
    """Apply a matrix of shape (outputs, inputs). None if that takes more than ``most`` pieces.

    Rows that repeat one pattern are one piece. Where none does, each row is a piece.
    """
    plan = _plan(matrix.float(), most)
    return None if plan is None else p.cat(_pieces(x, axis, plan), axis)


class _Filter(NamedTuple):
    """Gives ``up`` outputs for every ``down`` inputs."""

    taps: Tensor
    start: int
    up: int
    down: int
    outputs: int


_Plan = tuple[int, int, "_Filter | list[_Plan]"]
"""The first input that is read and how many, with one filter for them or plans for the parts."""


def _pieces(x: Value, axis: int, plan: _Plan) -> list[Value]:
    first, length, how = plan
    if isinstance(how, list):
        x = narrowed(x, axis, first, length) if length * 2 <= x.shape[axis] + 1 else x
        shift = first if x.shape[axis] > length else 0
        return [y for a, n, part in how for y in _pieces(x, axis, (a + shift, n, part))]
    taps, start, up, down, count = how
    if up == 1:
        if start < 0 or start + (count - 1) * down + len(taps) > length:
            x, first = narrowed(x, axis, first, length), 0  # what lies beyond must count as zero
        return [filtered(x, axis, taps, first + start, down, count)]
    x = narrowed(x, axis, first, length)
    if down == 0:
        return [repeated(filtered(x, axis, taps, 0, 1, 1), axis, count)]
    spread = _spread(x, axis, F.pad(taps, (0, max(up - len(taps), 0))), up)
    return [filtered(spread, axis, torch.ones(1), start, down, count)]


def _plan(matrix: Tensor, most: int) -> _Plan | None:
    left = most

    def plan(rows: Tensor) -> _Plan | None:
        nonlocal left
        used = rows.any(0).nonzero().flatten().tolist() or [0]
        rows = rows[:, used[0] : used[-1] + 1]
        found, low, high = _best_filter(rows)
        if high - low == len(rows):
            left -= 1
            return (used[0], rows.shape[1], found) if left >= 0 else None
        cuts = [low, high] if (high - low) * 3 > len(rows) else [len(rows) // 2]
        parts = []
        for part in rows.tensor_split(cuts):
            if len(part):
                if (inner := plan(part)) is None:
                    return None
                parts.append(inner)
        return used[0], rows.shape[1], parts

    return plan(matrix)


def _best_filter(rows: Tensor) -> tuple[_Filter, int, int]:
    """Find the filter that gives the longest range of rows around the middle one."""
    count, width = rows.shape
    if (rows == rows[0]).all():
        return _Filter(rows[0], 0, count, int(count == 1), count), 0, count
    firsts = (rows != 0).int().argmax(1).tolist()
    best = _Filter(rows[count // 2], 0, 1, 1, 1), count // 2, count // 2 + 1
    for up in range(1, min(_LONGEST_PERIOD, count - 1) + 1):
        middle = (count - 1 - up) // 2
        down = firsts[middle + up] - firsts[middle]
        if down < 1 or math.gcd(up, down) > 1 or best[2] - best[1] == count:
            continue
        # Output i takes input j with the tap at i * down - j * up.
        lags = torch.arange(count)[:, None] * down + torch.arange(width).flip(0) * up
        taps = torch.zeros(int(lags.max()) + 1)
        taps[lags[middle : middle + up]] = rows[middle : middle + up]
        wrong = ((taps[lags] - rows).abs() > _ROUNDING * rows.abs().max()).any(1).tolist()
        low = max((n + 1 for n in range(middle) if wrong[n]), default=0)
        high = next((n for n in range(middle, count) if wrong[n]), count)
        if high - low > best[2] - best[1] + (up > 1 and high - low < count) and taps.any():
            used = taps.nonzero().flatten().tolist()
            taps, start = taps[used[0] : used[-1] + 1], (width - 1) * up - used[0]
            if up == 1:
                taps, start = taps.flip(0), start - len(taps) + 1
            best = _Filter(taps, start, up, down, count), low, high
    return best
