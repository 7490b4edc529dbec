"""A direction for each sample, as face recognition and retrieval use it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

from . import kernels
from .task import Array, BuiltInTask, LastStep, Output, Size, is_vector


@dataclass(frozen=True)
class Embed(BuiltInTask):
    """An output is a vector whose length does not matter. Two results agree by their cosine."""

    output: int | None = None

    measure = "Cosine"

    def __post_init__(self) -> None:
        self._require_integers("output", least=0)

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        return replace(self, output=self._choose(outputs, "output", is_vector, "one vector"))

    def last_step(self) -> LastStep:
        return LastStep(kernels.unit_vector, [self.output or 0], {})

    def agreement(self, got: Array, wanted: Array) -> float:
        return 1 if np.array_equal(got, wanted) else np.clip(np.nan_to_num(got @ wanted), 0, 1)
