"""One class for each sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from typing_extensions import Self

from . import kernels
from .task import BuiltInTask, LastStep, Output, Size, is_vector


@dataclass(frozen=True)
class Classify(BuiltInTask):
    """An output holds a score for each class. Two results agree if their top class is the same."""

    top: int = 5
    output: int | None = None

    measure, accuracy = "Top-1 agreement", "Top-1 accuracy"

    def __post_init__(self) -> None:
        self._require_integers("top", least=1)
        self._require_integers("output", least=0)

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        number = self._choose(outputs, "output", is_vector, "one vector of class scores")
        return replace(self, output=number, top=min(self.top, outputs[number].values.size))

    def last_step(self) -> LastStep:
        return LastStep(kernels.top_classes, [self.output or 0], {"top": int(self.top)})

    def agreement(self, got: Any, wanted: Any) -> float:
        return got[0]["class"] == wanted[0]["class"]

    def is_right(self, result: Any, label: int | str) -> bool | None:
        return result[0]["class"] == int(label) if str(label).isdecimal() else None
