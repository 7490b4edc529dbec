"""Progress of long work. Nothing is shown unless the caller asks for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

# Takes the items, a label and their count, and yields the items. ``tqdm.tqdm`` is one.
Tracker = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """The same items, for a loop whose progress is worth showing. Such loops may nest."""
    if (tracker := _tracker.get()) is None:
        return items
    return tracker(items, label, len(items) if isinstance(items, Sized) else total)


@contextmanager
def show_progress(tracker: Tracker) -> Iterator[None]:
    """Within this block, each long loop runs over ``tracker(items, label, total)``."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
