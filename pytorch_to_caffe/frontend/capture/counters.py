"""Finds what counts a model's calls, and moves it ahead to see what a much later call would do."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ...torch_private import has_storage, plain_tensors
from .snapshot import Snapshot

Counts = dict[tuple[int, Any], float]

_MANY_CALLS = 2_520_000  # past any warm-up, and a multiple of every usual period
_MANY_ITEMS = 64
_LONGEST_LIST = 100_000
_MAX_MARKS = 8


def counts(snapshot: Snapshot, is_activation: Callable[[Tensor], bool]) -> Counts:
    """Measure all that could count: numbers, small tensors, and the lengths of lists."""
    found: Counts = {}
    with plain_tensors():
        for place, value in snapshot.items():
            cls = type(value)
            if cls in (list, deque):
                found[place] = len(value)
            elif cls in (int, float):
                found[place] = value
            elif cls is not bool and issubclass(cls, Real):
                found[place] = float(value)
            elif issubclass(cls, Tensor) and _is_count(value) and not is_activation(value):
                found[place] = value.sum().item()
    return found


class Counters:
    """What went up or down between two counts of a model's ``snapshot``."""

    def __init__(self, snapshot: Snapshot, earlier: Counts, now: Counts) -> None:
        steps = {place: count - earlier.get(place, count) for place, count in now.items()}
        values = {place: value for place, value in snapshot.items() if abs(steps.get(place, 0)) > 0}
        self.tensors = [value for value in values.values() if isinstance(value, Tensor)]
        self._others = {p: (v, steps[p]) for p, v in values.items() if not isinstance(v, Tensor)}
        self._snapshot = snapshot
        self._marks: set[int] = set()
        self._watched = _watched_int(self._marks)

    def skips(self) -> Iterator[None]:
        """Move the numbers and lists, and yield after each move, so that the model can run.

        The first move goes far ahead. The others go to each number that a count was compared with.
        """
        if not self._others:
            return
        self._snapshot.put({p: self._far_ahead(*moving) for p, moving in self._others.items()})
        yield
        for mark in sorted(self._marks)[:_MAX_MARKS]:
            self._snapshot.put({p: _before(mark, *moving) for p, moving in self._others.items()})
            yield

    def watch_length(self, owner: Any, length: int) -> int:
        is_counting = any(owner is value for value, _ in self._others.values())
        return self._watched(length) if is_counting else length

    def _far_ahead(self, value: Any, step: float) -> Any:
        if isinstance(value, (list, deque)):
            value.extend(list(value)[-int(step) :] * _MANY_ITEMS if step > 0 else [])
            return value
        far = _MANY_CALLS - 1 if step > 0 else 1 - _MANY_CALLS
        return self._watched(far) if type(value) is int else value * 0 + far


def _before(mark: int, value: Any, step: float) -> Any:
    """Set a number, or the length of a list, to one step before the mark."""
    count = mark - int(step)
    if not isinstance(value, (list, deque)):
        return count if type(value) is int else value
    if 0 < count <= _LONGEST_LIST:
        items = list(islice(cycle(value), count))
        value.clear()
        value.extend(items)
    return value


def _is_count(tensor: Tensor) -> bool:
    counting = tensor.dtype in (torch.int32, torch.int64, torch.float32, torch.float64)
    return counting and has_storage(tensor) and not tensor.is_meta and tensor.numel() <= _MANY_ITEMS


def _watched_int(marks: set[int]) -> type[int]:
    """Make a subclass of int that adds to ``marks`` each integer that it is compared with."""

    def comparing(name: str) -> Callable[[int, Any], Any]:
        def compare(count: int, other: Any) -> Any:
            if type(other) is int:
                marks.add(other)
            return getattr(int, name)(count, other)

        return compare

    def stepping(name: str) -> Callable[[int, Any], Any]:
        def step(count: int, other: Any) -> Any:
            result = getattr(int, name)(count, other)
            return type(count)(result) if type(result) is int else result

        return step

    methods = {f"__{n}__": comparing(f"__{n}__") for n in ("eq", "ne", "lt", "le", "gt", "ge")}
    methods |= {name: stepping(name) for name in ("__add__", "__sub__", "__mod__")}
    return type("Count", (int,), {**methods, "__hash__": int.__hash__})
