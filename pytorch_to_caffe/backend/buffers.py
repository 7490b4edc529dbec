"""How a chip holds a blob in its own memory. The host's code converts by this description."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Layout(Enum):
    CHANNELS_LAST = "A map is in the order NHWC."
    PADDED_ROWS = "A row holds `width` numbers, and the next row starts `stride` bytes later."


@dataclass(frozen=True)
class BufferFormat:
    """Integers that each stand for ``number * 2**-position``."""

    name: str
    """The functions are ``read_NAME`` and ``write_NAME``."""
    description: str
    dtype: str
    """A NumPy name, such as ``int8``."""
    layout: Layout
    position: int | None = None
    """None if the vendor's tool chooses it for each blob, so that the caller must give it."""
