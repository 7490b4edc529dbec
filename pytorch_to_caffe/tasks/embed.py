"""A direction for each sample, as face recognition and retrieval use it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .task import Array, Output, Size, Task, is_vector


@dataclass(frozen=True)
class Embed(Task):
    """An output is a vector whose length does not matter. Two results agree by their cosine."""

    output: int | None = None

    measure = "Cosine"

    def __post_init__(self) -> None:
        self._require_integers("output", least=0)

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        return replace(self, output=self._choose(outputs, "output", is_vector, "one vector"))

    def results(self, outputs: Sequence[ArrayLike]) -> Array:
        """Give the vector at length 1. One of zeros stays as it is."""
        task, arrays = self._ready(outputs)
        vector = arrays[task.output or 0].ravel().astype(np.float64)
        return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)

    def agreement(self, got: Array, wanted: Array) -> float:
        return 1 if np.array_equal(got, wanted) else np.clip(np.nan_to_num(got @ wanted), 0, 1)
