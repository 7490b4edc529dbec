"""A time that is only known to lie in a range."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..ir import Blob


@dataclass(frozen=True)
class Cost:
    """Milliseconds: the least, the likely and the most."""

    low: float
    ms: float
    high: float

    @classmethod
    def exactly(cls, ms: float) -> Cost:
        return cls(ms, ms, ms)

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.low + other.low, self.ms + other.ms, self.high + other.high)

    def __mul__(self, count: float) -> Cost:
        return Cost(self.low * count, self.ms * count, self.high * count)


FREE = Cost.exactly(0.0)


def total(costs: Iterable[Cost]) -> Cost:
    return sum(costs, FREE)


def elements(blobs: Iterable[Blob]) -> int:
    return sum(math.prod(blob.shape) for blob in blobs)
