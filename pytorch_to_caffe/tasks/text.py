"""A line of text for each sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from . import kernels
from .task import Array, BuiltInTask, LastStep, Output, Size


@dataclass(frozen=True)
class Text(BuiltInTask):
    """An output holds class scores for each position, as CTC trains them. Equal strings agree."""

    blank: int = 0
    """The class that stands for no character. -1 is the last."""
    alphabet: str = ""
    """A character for each class. That of the blank may be left out."""
    output: int | None = None
    axis: int | None = None

    measure, accuracy = "Equal strings", "Right strings"

    def __post_init__(self) -> None:
        self._require_integers("output", least=0)
        self._require_integers("blank", "axis")
        self._require("alphabet", isinstance(self.alphabet, str), "one string of all characters")

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        need = "one output of class scores for each position in a line"
        number = self._choose(outputs, "output", lambda output: len(output.axes) == 2, need)
        shape, alphabet, axis = outputs[number].values.shape, self.alphabet, self.axis
        fitting = [n for n in outputs[number].axes if shape[n] - len(alphabet) in (0, 1)]
        if axis is None and len(fitting) == 1:
            axis = fitting[0]
        axis = self._class_axis(outputs, number, axis)
        classes = shape[axis]
        self._require("blank", -classes <= self.blank < classes, f"one of the {classes} classes")
        need = f"a character for each of the {classes} classes, with or without the blank"
        self._require("alphabet", not alphabet or axis in fitting, need)
        blank = self.blank % classes
        if len(alphabet) == classes - 1:
            alphabet = f"{alphabet[:blank]}-{alphabet[blank:]}"
        return replace(self, blank=blank, alphabet=alphabet, output=number, axis=axis)

    def last_step(self) -> LastStep:
        settings = {"axis": self.axis, "blank": self.blank, "alphabet": self.alphabet}
        return LastStep(kernels.greedy_text, [self.output or 0], settings)

    def _ready(self, outputs: Sequence[ArrayLike]) -> tuple[Self, list[Array]]:
        """Resolve it in any case, since a blank may count from the end."""
        arrays = [np.asarray(x, np.float32) for x in outputs]
        return self.resolved(list(map(Output, arrays))), arrays

    def is_right(self, result: str, label: int | str) -> bool | None:
        return result == str(label) if self.alphabet else None
