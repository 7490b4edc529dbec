"""Picking and placing elements.

Any operator that only moves data can be run by PyTorch on positions instead of values. ``take``
and ``put`` find the structure in the resulting table, and use the cheapest nodes that fit it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...diagnostics.limits import check_helper, check_integer
from .. import ops
from ..builder import apply
from ..value import Value, as_value
from ..weight import as_array
from .layout import cat, expand, permute, reshape, split

FEW_PIECES = 32


def positions(shape: Sequence[int]) -> Tensor:
    """Give each element's flat position, in this shape."""
    check_helper(*shape)
    return torch.arange(math.prod(shape)).reshape(tuple(shape))


def gather(x: Value, axis: int, indices: Sequence[int]) -> Value:
    """Pick the slices at these fixed indices along one axis."""
    picks = torch.from_numpy(np.fromiter(indices, np.int64))
    if x.data is not None:
        return as_value(x.data.index_select(axis, picks))
    if len(picks) == x.shape[axis] and torch.equal(picks, torch.arange(len(picks))):
        return x
    return apply(ops.Gather(axis, picks), x).typed(x.dtype)


def runs_of(indices: Sequence[int], starts: Sequence[int]) -> list[tuple[int, int]]:
    """Find the ranges of consecutive indices, also broken at each of ``starts``."""
    runs: list[tuple[int, int]] = []
    for index in indices:
        if runs and runs[-1][1] == index and index not in starts:
            runs[-1] = (runs[-1][0], index + 1)
        else:
            runs.append((index, index + 1))
    return runs


def join_runs(sources: Sequence[Value], axis: int, runs: Sequence[tuple[int, int]]) -> Value:
    """Lay ranges of the sources end to end, with one Slice per source and one Concat."""
    pieces: dict[int, Value] = {}
    start = 0
    for source in sources:
        end = start + source.shape[axis]
        cuts = sorted({start, end, *(cut for run in runs for cut in run if start < cut < end)})
        parts = split(source, axis, [b - a for a, b in itertools.pairwise(cuts)])
        pieces.update(zip(cuts, parts, strict=False))
        start = end
    return cat([pieces[cut] for run in runs for cut in pieces if run[0] <= cut < run[1]], axis)


def take(x: Value, index: Tensor) -> Value:
    """Compute ``x.flatten()[index]`` for a fixed index, by one ``gather`` per independent axis."""
    if x.data is not None:
        return as_value(x.data.reshape(-1)[index])
    check_helper(index.numel())
    if index.numel() == x.size and torch.equal(index.reshape(-1), torch.arange(x.size)):
        return reshape(x, index.shape)
    coordinates = [index // math.prod(x.shape[a + 1 :]) % size for a, size in enumerate(x.shape)]
    groups = _independent_groups(coordinates)
    sizes = [math.prod(x.shape[axis] for axis in sources) for sources, _ in groups]
    y = reshape(permute(x, [axis for sources, _ in groups for axis in sources]), sizes)
    order: list[int] = []
    for place, (sources, targets) in enumerate(groups):
        flat = torch.zeros_like(index)
        for axis in sources:
            flat = flat * x.shape[axis] + coordinates[axis]
        targets.sort(key=lambda axis: -abs(int(flat.diff(dim=axis).reshape(-1)[0])))
        others = [axis for axis in range(index.ndim) if axis not in targets]
        y = gather(
            y, place, flat.permute(others + targets)[(0,) * len(others)].reshape(-1).tolist()
        )
        order += targets
    y = permute(reshape(y, [index.shape[axis] for axis in order]), np.argsort(order).tolist())
    return expand(
        reshape(y, [n if a in order else 1 for a, n in enumerate(index.shape)]), index.shape
    )


def _independent_groups(coordinates: Sequence[Tensor]) -> list[tuple[list[int], list[int]]]:
    """Group the source axes, each group with the result axes that its coordinates vary along."""
    groups: list[tuple[list[int], list[int]]] = []
    for axis, coordinate in enumerate(coordinates):
        sources = [axis]
        targets = {a for a in range(coordinate.ndim) if coordinate.diff(dim=a).any()}
        for group in [group for group in groups if targets.intersection(group[1])]:
            groups.remove(group)
            sources, targets = sorted(sources + group[0]), targets.union(group[1])
        groups.append((sources, sorted(targets)))
    return sorted(groups)


def put(x: Value, index: Tensor, values: Value) -> Value:
    """Write ``values`` into a copy of ``x`` at fixed flat positions. The last for a place stays."""
    values = expand(values, index.shape)
    check_helper(x.size)
    source = np.full(x.size, -1)
    source[as_array(index.reshape(-1))] = np.arange(index.numel())
    source = source.reshape(x.shape)
    picks = [np.unique(coordinates) for coordinates in np.nonzero(np.atleast_1d(source) >= 0)]
    block = source[np.ix_(*picks)] if x.ndim else source
    if (block >= 0).all():  # what is written is a box, perhaps with gaps
        partial = [(a, picks[a].tolist()) for a, size in enumerate(x.shape) if len(picks[a]) < size]
        return _insert(x, take(values, torch.from_numpy(block)), partial)
    flat = source.reshape(-1)
    order = np.where(flat >= 0, x.size + flat, np.arange(x.size)).tolist()
    return reshape(_gather_from([reshape(x, (-1,)), reshape(values, (-1,))], 0, order), x.shape)


def _insert(base: Value, block: Value, places: Sequence[tuple[int, list[int]]]) -> Value:
    if not places:
        return block
    (axis, indices), count = places[0], base.shape[places[0][0]]
    if places[1:]:
        block = _insert(gather(base, axis, indices), block, places[1:])
    order = np.arange(count)
    order[indices] = count + np.arange(len(indices))
    return _gather_from([base, block], axis, order.tolist())


def _gather_from(sources: Sequence[Value], axis: int, indices: Sequence[int]) -> Value:
    runs = runs_of(indices, list(itertools.accumulate(source.shape[axis] for source in sources)))
    if len(runs) <= 4 * FEW_PIECES:
        return join_runs(sources, axis, runs)
    return gather(cat(sources, axis), axis, indices)


def lookup(table: Value, ids: Value) -> Value:
    """Compute ``table[ids]``, where the ids may depend on the input. They must not be negative."""
    check_integer(table.shape[0])
    return apply(ops.Lookup(), table, ids)
