"""Puts ``Rp`` wrappers in place of PyTorch's functions, for the length of a pass."""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ...ambient import finish

Raw = Callable[..., Any]
Replacement = Callable[..., Any]
Patch = tuple[Any, str, Replacement]

_INHERITED = object()
_lock = threading.Lock()
_installed: dict[tuple[Any, str], tuple[Any, set[object]]] = {}  # each original, and the passes


class Rp:
    """Stands in for a function or property ``raw``, and calls ``replace(raw, ...)`` instead.

    It is equal to ``raw``, and has its hash, class and attributes. Only ``is`` tells them apart.
    """

    def __init__(self, raw: Raw, replace: Replacement) -> None:
        functools.update_wrapper(self, raw)
        self.raw = raw
        self.replace = replace

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.replace(self.raw, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return types.MethodType(self, instance) if callable(self.raw) else self(instance)

    def __eq__(self, other: object) -> bool:
        return bool(self.raw == (other.raw if type(other) is Rp else other))

    def __hash__(self) -> int:
        return hash(self.raw)

    def __repr__(self) -> str:
        return repr(self.raw)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("raw"), name)

    def __copy__(self) -> Rp:
        return self

    def __deepcopy__(self, memo: object) -> Rp:
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.raw.__class__


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Wrap each ``owner.name`` in an ``Rp``. Passes on other threads share the same wrappers."""
    user = object()
    try:
        with _lock:
            for owner, name, replace in patches:
                key = owner, name
                if key not in _installed:
                    _installed[key] = vars(owner).get(name, _INHERITED), set()
                    setattr(owner, name, Rp(getattr(owner, name), replace))
                _installed[key][1].add(user)
        yield
    finally:
        finish(_release, user)


def _release(user: object) -> None:
    with _lock:
        for (owner, name), (original, users) in list(_installed.items()):
            users.discard(user)
            if not users:
                _restore(owner, name, original)
                del _installed[owner, name]


def _restore(owner: Any, name: str, original: Any) -> None:
    if original is not _INHERITED:
        setattr(owner, name, original)
    elif isinstance(vars(owner).get(name), Rp):
        delattr(owner, name)
