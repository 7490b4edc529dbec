"""How a chip holds a blob in its own memory. The host's code converts by this description."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Layout(Enum):
    CHANNELS_LAST = "A map is in the order NHWC."
    PADDED_ROWS = "A row holds `width` numbers, and the next row starts `stride` bytes later."
    PADDED_CHANNELS_LAST = "A map is NHWC. Rows start `stride` pixels apart; 0 means the width."


class GivenStep(Enum):
    """A step that the vendor's tool chooses for each blob, so that the caller must give it."""

    POSITION = "position"
    SCALE = "scale and zero point"


@dataclass(frozen=True)
class BufferFormat:
    """Numbers that stand for ``number * 2**-position``, or ``(number - zero_point) * scale``."""

    name: str
    """The functions are ``read_NAME`` and ``write_NAME``."""
    description: str
    dtype: str
    """A NumPy name, such as ``int8``. Only integers are rounded."""
    layout: Layout
    position: int | GivenStep = GivenStep.POSITION
    rounds_half_up: bool = False
    """Otherwise a half is rounded away from zero."""
