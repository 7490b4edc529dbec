"""The sizes past which Caffe fails, or a lowering is not worth its memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .blocker import Code
from .errors import Unsupported
from .remedies import StopAt

MAX_AXES = 32
MAX_BLOB_ELEMENTS = 2**31 - 1
MAX_EXACT_INTEGER = 2**24  # float32 holds every integer up to here
MAX_INTEGER_INPUT = 16_000_000  # which leaves room to add an offset
MAX_HELPER_ELEMENTS = 2**27  # 512 MiB for one table or blob that PyTorch itself does not need
MAX_UNROLLED_STEPS = 20_000  # each takes up to 25 layers

_SHRINK = ("export with smaller inputs", StopAt())


def check_blob(shape: Sequence[int]) -> None:
    if len(shape) > MAX_AXES:
        raise Unsupported(
            f"a blob would have {len(shape)} axes, and Caffe allows {MAX_AXES}",
            "merge some axes with reshape",
            Code.TOO_LARGE,
        )
    if (count := math.prod(shape)) > MAX_BLOB_ELEMENTS:
        raise Unsupported(
            f"a blob would hold {count:,} elements, and Caffe allows {MAX_BLOB_ELEMENTS:,}",
            _SHRINK,
            Code.TOO_LARGE,
        )


def check_integer(largest: float) -> None:
    if largest > MAX_EXACT_INTEGER:
        raise Unsupported(
            f"it needs integers up to {int(largest):,}, and Caffe's float32 is exact only to "
            f"{MAX_EXACT_INTEGER:,} (2^24)",
            _SHRINK,
            Code.TOO_LARGE,
        )


def check_helper(*sizes: int) -> None:
    """Call before building a table or blob of these sizes."""
    if (count := math.prod(sizes)) > MAX_HELPER_ELEMENTS:
        raise Unsupported(
            f"Caffe would need a helper of {count:,} elements ({count / 2**28:.1f} GiB) for it, "
            f"and the limit is {MAX_HELPER_ELEMENTS:,}",
            _SHRINK,
            Code.TOO_LARGE,
        )
