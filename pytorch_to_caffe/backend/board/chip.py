"""What the board's program needs to know of a target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Runner(NamedTuple):
    """The code that calls a chip's runtime. It defines the ``board_runner`` ``board_NAME``."""

    name: str
    """What ``make`` is told to build."""
    source: Path
    """C, or C++ if it ends in ``.cpp``."""
    libraries: str
    about: Sequence[str]
    """Lines of Markdown on how to build it."""
    flags: str = ""


class PcNets(NamedTuple):
    """The nets as ``make pc`` runs them."""

    source: str
    weights: bytes
    arithmetic: str
    """Ends the sentence "It runs the nets ..."."""


@dataclass(frozen=True)
class Chip:
    holds_int8: bool = False
    """A net's inputs and outputs are int8 in NHWC, on the Plan's grids. Otherwise floats."""
    pixel_layout: str | None = None
    """If the chip normalises an image itself, the order in which it takes the bytes."""
