"""Finds what counts a model's calls, and moves it ahead to see what a much later call would do."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ...torch_private import has_storage, plain_tensors
from .snapshot import Snapshot

Counts = dict[tuple[int, Any], float]

_MANY_CALLS = 2_520_000  # past any warm-up, and a multiple of every usual period
_MANY_ITEMS = 64
_MAX_MARKS = 8


def counts(snapshot: Snapshot, is_activation: Callable[[Tensor], bool]) -> Counts:
    """Measure all that could count: numbers, tensors of one element, and the lengths of lists."""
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
            elif issubclass(cls, Tensor) and _is_number(value) and not is_activation(value):
                found[place] = value.item()
    return found


def skips(snapshot: Snapshot, earlier: Counts, now: Counts) -> Iterator[None]:
    """Move what is counting, and yield after each move, so that the model can run from there.

    The first move goes far ahead. The others go to each number that a count was compared with.
    """
    steps = {place: count - earlier.get(place, count) for place, count in now.items()}
    steps = {place: step for place, step in steps.items() if abs(step) > 0}
    if not steps:
        return
    marks: set[int] = set()
    watched = _watched_int(marks)
    values = {place: value for place, value in snapshot.items() if place in steps}
    snapshot.put({p: _far_ahead(values[p], step, watched) for p, step in steps.items()})
    yield
    whole = {place: int(step) for place, step in steps.items() if type(values[place]) is int}
    for mark in sorted(marks)[:_MAX_MARKS]:
        snapshot.put({place: mark - step for place, step in whole.items()})
        yield


def _is_number(tensor: Tensor) -> bool:
    counting = tensor.dtype in (torch.int32, torch.int64, torch.float32, torch.float64)
    return counting and has_storage(tensor) and not tensor.is_meta and tensor.numel() == 1


def _far_ahead(value: Any, step: float, watched: type[int]) -> Any:
    if isinstance(value, (list, deque)):
        value.extend(list(value)[-int(step) :] * _MANY_ITEMS if step > 0 else [])
        return value
    far = _MANY_CALLS - 1 if step > 0 else 1 - _MANY_CALLS
    if isinstance(value, Tensor):
        return torch.full_like(value, far)
    return watched(far) if type(value) is int else value * 0 + far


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
    methods |= {name: stepping(name) for name in ("__add__", "__sub__")}
    return type("Count", (int,), {**methods, "__hash__": int.__hash__})
