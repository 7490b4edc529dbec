"""Guards against what Python may do between any two lines: collect garbage, or raise Ctrl-C."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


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


def finish(clean_up: Callable[..., None], *args: Any) -> None:
    """Run a clean-up to its end, even past a Ctrl-C. It must be harmless to start it again."""
    try:
        clean_up(*args)
    except KeyboardInterrupt:
        clean_up(*args)
        raise
