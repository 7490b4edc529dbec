"""Remembers what a model's objects hold, to notice changes and to undo them."""

from __future__ import annotations

import operator
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...torch_private import has_storage, plain_tensors
from .reachable import ATOMS, Names, Reachable

Contents = dict[Any, Any]
Place = tuple[int, Any]  # a holder's id, and a key in it

_MISSING = object()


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

    def items(self) -> Iterator[tuple[Place, Any]]:
        """Yield each value that was held, with its place."""
        for holder, contents in self._held:
            identity = _identity(holder)
            yield from (((identity, key), value) for key, value in contents.items())

    def put(self, values: Mapping[Place, Any]) -> None:
        """Change the model's objects, so that these places hold these values."""
        owners = {owner for owner, _ in values}
        for holder, contents in self._held:
            if (identity := _identity(holder)) in owners:
                new = {key: values[identity, key] for key in contents if (identity, key) in values}
                _write(holder, _read(holder) | new)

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


def _identity(holder: Any) -> int:
    return id(holder.owner if type(holder) is Names else holder)


def _same(old: Any, new: Any) -> bool:
    cls = type(old)
    return old is new or (cls is type(new) and (cls in ATOMS or cls is torch.Size) and old == new)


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
