"""The sizes past which Caffe fails, or a lowering is not worth its memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .errors import Unsupported

MAX_AXES = 32
MAX_BLOB_ELEMENTS = 2**31 - 1
MAX_EXACT_INTEGER = 2**24  # float32 holds every whole number up to here
MAX_HELPER_ELEMENTS = 2**27  # 512 MiB for one table or blob that PyTorch itself does not need
MAX_UNROLLED_STEPS = 20_000  # each takes up to 25 layers

SHRINK = "export with smaller inputs, or end the export before it with stop_at=[...]"


def check_blob(shape: Sequence[int]) -> None:
    if len(shape) > MAX_AXES:
        raise Unsupported(
            f"a blob would have {len(shape)} axes, and Caffe allows {MAX_AXES}",
            "merge some axes with reshape",
        )
    if (count := math.prod(shape)) > MAX_BLOB_ELEMENTS:
        raise Unsupported(
            f"a blob would hold {count:,} elements, and Caffe allows {MAX_BLOB_ELEMENTS:,}", SHRINK
        )


def check_integer(largest: float) -> None:
    if largest > MAX_EXACT_INTEGER:
        raise Unsupported(
            f"it needs whole numbers up to {int(largest):,}, and Caffe's float32 is exact only to "
            f"{MAX_EXACT_INTEGER:,} (2^24)",
            SHRINK,
        )


def check_helper(*sizes: int) -> None:
    """Call before building a table or blob of these sizes."""
    if (count := math.prod(sizes)) > MAX_HELPER_ELEMENTS:
        raise Unsupported(
            f"Caffe would need a helper of {count:,} elements ({count / 2**28:.1f} GiB) for it, "
            f"and the limit is {MAX_HELPER_ELEMENTS:,}",
            SHRINK,
        )
