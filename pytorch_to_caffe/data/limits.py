"""How much data is taken. Importing this does not import PyTorch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .errors import DataError

MOST_PIXELS = 2**26  # of one image: 67 million, which is twice an 8K frame
MOST_FILES = 10_000  # of calibration samples that are read from files
MOST_BYTES = 2**32  # of samples in memory
MOST_ITEMS = 2**21  # that an iterator may yield


def gathered(items: Iterable[Any]) -> list[Any]:
    """Make a list of samples or paths. A set or a glob has no order of its own, so it is sorted."""
    if isinstance(items, Sequence):
        return list(items)
    found, size = [], 0
    for item in items:
        found.append(item)
        size += _bytes(item)
        check_bytes(size)
        if len(found) > MOST_ITEMS:
            raise _too_many(f"The samples pass the limit of {MOST_ITEMS:,} items.")
    if all(isinstance(item, str | os.PathLike) for item in found):
        found.sort(key=str)
    return found


def check_files(count: int) -> None:
    if count > MOST_FILES:
        raise _too_many(f"There are {count:,} calibration files, and the limit is {MOST_FILES:,}.")


def check_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise _too_many(f"The samples pass the limit of {MOST_BYTES // 2**30} GB in memory.")


def evenly(count: int, length: int) -> list[int]:
    """Give at most this many indices, evenly spaced, since a folder is often sorted by class."""
    count = min(count, length)
    return [(2 * step + 1) * length // (2 * count) for step in range(count)]


def _too_many(cause: str) -> DataError:
    return DataError(
        f"{cause} Give fewer, such as a text file that lists some of each kind. "
        "A few hundred are enough to calibrate."
    )


def _bytes(item: Any) -> int:
    if isinstance(item, list | tuple | Mapping):
        return sum(map(_bytes, item.values() if isinstance(item, Mapping) else item))
    return getattr(item, "nbytes", 0)
