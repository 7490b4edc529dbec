"""The sizes in which the DPUCZDX8G is built."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

LEAKY_SLOPE = 26 / 256
MAX_KERNEL, MAX_POOL_KERNEL, MAX_STRIDE = 16, 8, 8
BANK_DEPTH = 2048


class Architecture(NamedTuple):
    channel_parallel: int

    @property
    def max_channels(self) -> int:
        return 256 * self.channel_parallel

    def fits_weight_bank(self, kernel: Sequence[int], channels: int) -> bool:
        return math.prod(kernel) * math.ceil(channels / self.channel_parallel) <= BANK_DEPTH


_CHANNEL_PARALLEL = {512: 8, 800: 10, 1024: 8, 1152: 12, 1600: 10, 2304: 12, 3136: 14, 4096: 16}
ARCHITECTURES = {f"B{size}": Architecture(count) for size, count in _CHANNEL_PARALLEL.items()}
