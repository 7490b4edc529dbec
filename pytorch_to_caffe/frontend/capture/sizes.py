"""Shows a watcher each length that the model's own code reads, and lets it give another int."""

from __future__ import annotations

import builtins
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from .scope import is_users
from .wrappers import Patch, Raw, patched

Watcher = Callable[[Any, int], int]
"""Takes an object, and its length or a multiple of that. Gives an equal number."""

_watchers: dict[int, Watcher] = {}  # by thread


@contextmanager
def watching_sizes(watcher: Watcher) -> Iterator[None]:
    """Patch ``len``, and the ways to read axis 0 of a tensor. That is slow, so few passes do."""
    thread = threading.get_ident()
    patches: list[Patch] = [
        (builtins, "len", _count),
        (Tensor, "shape", _shape),
        (Tensor, "size", _size),
        *((Tensor, name, _count) for name in ("numel", "nelement")),
    ]
    try:
        _watchers[thread] = watcher
        with patched(patches):
            yield
    finally:
        _watchers.pop(thread, None)


def _count(raw: Raw, owner: Any, /) -> int:
    return _watched(owner, raw(owner), depth=3)


def _shape(raw: Any, tensor: Tensor, /) -> Any:
    return _watched(tensor, raw.__get__(tensor), depth=4)


def _size(raw: Raw, tensor: Tensor, /, dim: int | None = None) -> Any:
    if dim is None:
        return _watched(tensor, raw(tensor), depth=3)
    size = raw(tensor, dim)
    return _watched(tensor, size, depth=3) if dim in (0, -tensor.ndim) else size


def _watched(owner: Any, sizes: Any, depth: int) -> Any:
    """Pass a number, or the first of a shape, to the watcher. ``depth`` leads to the reader."""
    thread = threading.get_ident()
    watcher = _watchers.pop(thread, None)  # or it would also hear of the lengths that it reads
    if watcher is None:
        return sizes
    try:
        if sizes == () or not is_users(sys._getframe(depth)):
            return sizes
        if isinstance(sizes, int):
            return watcher(owner, sizes)
        return torch.Size([watcher(owner, sizes[0]), *sizes[1:]])
    finally:
        _watchers[thread] = watcher
