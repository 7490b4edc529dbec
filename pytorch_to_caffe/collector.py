"""Keeps Python's garbage collector out of an export."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """An export makes many objects and no cycles, and each full collection walks all of PyTorch."""
    if not gc.isenabled():  # whoever paused it, the user or another thread, also resumes it
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
