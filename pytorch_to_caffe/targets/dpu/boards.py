"""The DPU in the stock image of each board, by the release of Vitis AI."""

from __future__ import annotations

from typing import NamedTuple

from ...diagnostics import ExportError
from .architecture import Architecture, find_architecture


class Image(NamedTuple):
    fingerprint: int
    mhz: int | None
    """The DPU's clock, if it is known."""


def _images(fingerprints: dict[str, int], mhz: int | None) -> dict[str, Image]:
    return {release: Image(fingerprint, mhz) for release, fingerprint in fingerprints.items()}


_B4096 = {
    "1.4": 0x1000020F6014407,
    "2.0": 0x1000020F6014407,
    "2.5": 0x101000016010407,
    "3.0": 0x101000056010407,
    "3.5": 0x101000056010407,  # that release has no image of its own for these boards
}
_B4096_FROM_1_3 = {"1.3": _B4096["1.4"], **_B4096}

BOARDS = {
    "kv260": _images(_B4096, 300),
    "zcu102": _images(_B4096_FROM_1_3, 281),
    "zcu104": _images(_B4096_FROM_1_3, 300),
    "ultra96": {
        **_images(dict.fromkeys(("1.3", "1.4", "2.0"), 0x1000020F6014405), 200),  # Avnet's
        "2.5": Image(0x101000016010404, None),  # the overlay of DPU-PYNQ
    },
}


def stock_build(board: str, release: str | None) -> tuple[Architecture, int | None]:
    """Give a board's DPU and its clock.

    A wrong fingerprint aborts the runtime, so it is never guessed. Without a release, the build
    has only the limits of the board's oldest image.
    """
    if board not in BOARDS:
        raise ExportError(
            f"Unknown board {board!r}. Choose one of: {', '.join(BOARDS)}. For another, give "
            "its arch.json as arch."
        )
    images = BOARDS[board]
    if release is not None and release not in images:
        raise ExportError(
            f"The board {board} has no stock image of Vitis AI {release}. Set vitis_ai to the "
            f"release of its image, which is one of: {', '.join(images)}. On the board, "
            "`xdputil query` tells."
        )
    fingerprint, mhz = images[release or min(images)]
    return find_architecture(hex(fingerprint))._replace(is_exact=release is not None), mhz
