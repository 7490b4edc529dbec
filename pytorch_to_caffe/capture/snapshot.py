"""Remembers what a model's objects hold, to notice changes and to undo them."""

from __future__ import annotations

import operator
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .reachable import ATOMS, Names, Reachable
from .torch_private import has_storage, plain_tensors

Contents = dict[Any, Any]
Counts = dict[tuple[int, Any], float]

_MISSING = object()
_MANY_CALLS = 2_520_000  # past any warm-up, and a multiple of every usual period
_MANY_ITEMS = 64


class Snapshot:
    """A shallow copy of every container and object that can be reached from ``roots``."""

    def __init__(self, roots: Iterable[Any], through_code: bool = False) -> None:
        self.found = Reachable(roots, through_code)
        self._held = [(holder, _read(holder)) for holder in self.found.holders]
        with plain_tensors():
            self.tensors = [(t, t.data) for t in self.found.tensors if has_storage(t)]
            """Each tensor with its memory, which ``tensor.data = ...`` replaces."""

    def changes(self) -> Iterator[tuple[Any, Any]]:
        """Yield ``(old, new)`` for each value that has been replaced, added or removed."""
        for holder, old in self._changed_holders():
            new = _read(holder)
            pairs = ((old.get(key, _MISSING), new.get(key, _MISSING)) for key in {*old, *new})
            yield from (pair for pair in pairs if not _same(*pair))
        yield from self._moved_tensors()

    def restore(self) -> None:
        """Put everything back, except the values inside tensors."""
        for holder, old in self._changed_holders():
            _write(holder, old)
        with plain_tensors():
            for tensor, data in self._moved_tensors():
                tensor.data = data

    @property
    def size(self) -> int:
        return sum(len(contents) for _, contents in self._held)

    def counts(self, is_activation: Callable[[Tensor], bool]) -> Counts:
        """Measure all that could count calls: numbers, one-element tensors and lists' lengths."""
        found: Counts = {}
        for holder, contents in self._held:
            for key, value in contents.items():
                kind = type(value)
                if kind in (list, deque):
                    found[_identity(holder), key] = len(value)
                elif (kind is not bool and issubclass(kind, Real)) or (
                    issubclass(kind, Tensor) and _is_number(value) and not is_activation(value)
                ):
                    found[_identity(holder), key] = value.item() if hasattr(kind, "item") else value
        return found

    def skip_ahead(self, earlier: Counts, now: Counts) -> bool:
        """Move whatever counts calls to where many more calls would take it. Say if any does."""
        steps = {place: n - earlier.get(place, n) for place, n in now.items()}
        steps = {place: step for place, step in steps.items() if abs(step) > 0}
        for holder, contents in self._held:
            moving = [key for key in contents if (_identity(holder), key) in steps]
            ahead = {key: _ahead(contents[key], steps[_identity(holder), key]) for key in moving}
            if any(ahead[key] is not contents[key] for key in moving):
                _write(holder, _read(holder) | ahead)
        return bool(steps)

    def _changed_holders(self) -> list[tuple[Any, Contents]]:
        changed = [(holder, old) for holder, old in self._held if _has_changed(holder, old)]
        return changed + [(holder, {}) for holder in filter(None, self.found.empty)]

    def _moved_tensors(self) -> list[tuple[Tensor, Tensor]]:
        with plain_tensors():
            return [(t, data) for t, data in self.tensors if not _same_memory(t, data)]


def _same_memory(first: Tensor, second: Tensor) -> bool:
    if first.is_quantized or first.is_meta:  # neither can be asked
        return first.untyped_storage() is second.untyped_storage()
    return first.dtype == second.dtype and first.device == second.device and first.is_set_to(second)


def _is_number(tensor: Tensor) -> bool:
    counts = tensor.dtype in (torch.int32, torch.int64, torch.float32, torch.float64)
    return counts and has_storage(tensor) and not tensor.is_meta and tensor.numel() == 1


def _identity(holder: Any) -> int:
    return id(holder.owner if type(holder) is Names else holder)


def _ahead(value: Any, step: float) -> Any:
    if isinstance(value, (list, deque)):
        value.extend(list(value)[-int(step) :] * _MANY_ITEMS if step > 0 else [])
        return value
    far = _MANY_CALLS - 1 if step > 0 else 1 - _MANY_CALLS
    return torch.full_like(value, far) if isinstance(value, Tensor) else value * 0 + far


def _same(old: Any, new: Any) -> bool:
    kind = type(old)
    return old is new or (
        kind is type(new) and (kind in ATOMS or kind is torch.Size) and old == new
    )


def _has_changed(holder: Any, old: Contents) -> bool:
    new = holder if type(holder) is dict else _read(holder)
    if len(old) != len(new):
        return True
    if all(map(operator.is_, old.values(), new.values())) and old.keys() == new.keys():
        return False
    return not all(_same(value, new.get(key, _MISSING)) for key, value in old.items())


def _read(holder: Any) -> Contents:
    """Copy what a holder holds, without running code of the user's."""
    if type(holder) is dict:
        return holder.copy()
    if isinstance(holder, dict):
        return dict(_dict_type(holder).items(holder))
    if isinstance(holder, Names):
        owner = vars(holder.owner) if isinstance(holder.owner, type) else holder.owner
        if isinstance(owner, (dict, types.MappingProxyType)):
            named = ((name, value) for name, value in list(owner.items()) if name in holder.names)
            # An import during the pass is no state, and must not be undone.
            return {name: v for name, v in named if not issubclass(type(v), types.ModuleType)}
        found = {}
        for name in holder.names:
            with suppress(AttributeError, ValueError):  # an empty slot or cell
                found[name] = getattr(owner, name)
        return found
    if isinstance(holder, np.ndarray):
        return {"bytes": holder.tobytes()}
    return dict.fromkeys(holder) if isinstance(holder, set) else dict(enumerate(holder))


def _write(holder: Any, contents: Contents) -> None:
    if isinstance(holder, np.ndarray):
        holder[...] = np.frombuffer(contents["bytes"], holder.dtype).reshape(holder.shape)
    elif isinstance(holder, set):
        holder.clear()
        holder.update(contents)
    elif isinstance(holder, (list, deque)):
        holder.clear()
        holder.extend(contents.values())
    else:
        owner, now = holder.owner if isinstance(holder, Names) else holder, _read(holder)
        put, remove = setattr, delattr
        if isinstance(owner, dict):
            put, remove = _dict_type(owner).__setitem__, _dict_type(owner).__delitem__
        for key in now.keys() - contents.keys():
            remove(owner, key)
        for key, value in contents.items():
            if now.get(key, _MISSING) is not value:
                put(owner, key, value)


def _dict_type(holder: dict[Any, Any]) -> Any:
    return OrderedDict if isinstance(holder, OrderedDict) else dict
