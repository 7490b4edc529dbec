"""The constants of the host's share. Large ones go into one file, which both languages read."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_IN_SOURCE = 32
_BYTES = (np.int8, np.uint8)


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    array: NDArray[Any]
    """Little-endian float32, int32 for indices, or bytes for a table."""
    offset: int | None
    """Its first byte in the file. None if it is small enough to stand in the source."""

    @property
    def is_float(self) -> bool:
        return self.array.dtype.kind == "f"

    @property
    def c_type(self) -> str:
        return "float" if self.is_float else f"{self.array.dtype.name}_t"


class Constants:
    """Holds each distinct array once."""

    def __init__(self) -> None:
        self._found: dict[Hashable, Constant] = {}
        self.file_size = 0

    def add(self, name: str, values: NDArray[Any]) -> Constant:
        """Add an array. One of bytes must fill whole words, so that the next stays aligned."""
        wide = "<f4" if values.dtype.kind == "f" else "<i4"
        array = np.asarray(values, values.dtype if values.dtype in _BYTES else wide, order="C")
        key = array.shape, array.dtype, hashlib.sha256(array.data).digest()
        if key not in self._found:
            in_file = array.size > _MOST_IN_SOURCE
            self._found[key] = Constant(name, array, self.file_size if in_file else None)
            self.file_size += array.nbytes * in_file
        return self._found[key]

    @property
    def in_source(self) -> list[Constant]:
        return [constant for constant in self._found.values() if constant.offset is None]

    @property
    def in_file(self) -> list[Constant]:
        return [constant for constant in self._found.values() if constant.offset is not None]

    def file(self) -> bytes:
        return b"".join(constant.array.data for constant in self.in_file)
