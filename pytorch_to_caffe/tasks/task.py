"""What every task must say."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from ..diagnostics import ExportError, Message, Setting

Array = NDArray[Any]
Size = tuple[int, int]


class Count(NamedTuple):
    """How much of one sample agrees. With arrays, each class has a share, and their mean counts."""

    hits: float | Array
    total: float | Array = 1
    details: Mapping[str, int] = MappingProxyType({})
    """Further numbers to add up over the samples, such as the lost boxes."""


class Output(NamedTuple):
    """One output of the float model, for one sample. Its batch axis has size 1."""

    values: Array
    class_axis: int | None = None
    """The axis that holds the last layer's channels, if that is known."""

    @property
    def axes(self) -> list[int]:
        """The axes that are longer than 1."""
        return [axis for axis, size in enumerate(self.values.shape) if size > 1]

    @property
    def holds_labels(self) -> bool:
        """Whether the model has already chosen a class for each position."""
        x = self.values
        is_whole = bool(np.all((x >= 0) & (x == np.round(x))))
        return is_whole and (self.class_axis is None or x.shape[self.class_axis] == 1 == x.max())

    def sums_to_one(self, axis: int) -> bool:
        return bool(self.values.min() >= 0) and np.allclose(self.values.sum(axis), 1, atol=1e-2)


class Task(ABC):
    """Says what the outputs mean. A subclass needs only ``results``.

    Every method takes the outputs of one sample, in the model's order and with the model's axes.
    """

    measure: ClassVar[str] = "Equal results"
    """The name of the share that ``agreement`` gives."""
    accuracy: ClassVar[str] = "Right results"
    """The name of the share that ``is_right`` gives."""

    @abstractmethod
    def results(self, outputs: Sequence[ArrayLike]) -> Any:
        """Turn the outputs into what the application wants."""

    def agreement(self, got: Any, wanted: Any) -> float:
        """Tell how well a result in INT8 agrees with the one in float, from 0 to 1."""
        return np.array_equal(got, wanted)

    def counts(self, got: Sequence[Array], wanted: Sequence[Array]) -> dict[str, Count]:
        """Compare the outputs in INT8 with those in float. The first count decides the verdict."""
        return {self.measure: Count(float(self.agreement(self.results(got), self.results(wanted))))}

    def is_right(self, result: Any, label: int | str) -> bool | None:
        """Tell whether a result is the label's. None if the task has no use for such a label."""
        return None

    def resolved(self, outputs: Sequence[Output], size: Size = (1, 1)) -> Self:
        """Fill in each setting that is None, or raise ``ExportError`` if the outputs do not suit.

        ``size`` is the height and the width of the model's input.
        """
        return self

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def _ready(self, outputs: Sequence[ArrayLike]) -> tuple[Self, list[Array]]:
        """Give the task with all of its settings, and the outputs as arrays."""
        arrays = [np.asarray(x, np.float32) for x in outputs]
        is_open = None in vars(self).values()
        return self.resolved(list(map(Output, arrays))) if is_open else self, arrays

    def _choose(
        self, outputs: Sequence[Output], setting: str, suits: Callable[[Output], bool], need: str
    ) -> int:
        """Find the one output that suits, or check the one that a setting names."""
        given = getattr(self, setting)
        found = [n for n, output in enumerate(outputs) if given in (None, n) and suits(output)]
        if len(found) > 1:
            raise self._misfit(outputs, need, f"Say which, such as with {setting}={found[0]}")
        if not found:
            raise self._misfit(outputs, need if given is None else f"{need} as output {given}")
        return found[0]

    def _class_axis(self, outputs: Sequence[Output], number: int, axis: int | None) -> int:
        """Check the axis that a setting names, or else take that of the last layer's channels."""
        output = outputs[number]
        axis = output.class_axis if axis is None else axis
        if axis is not None and axis < 0:
            axis += output.values.ndim
        if axis is None or axis not in output.axes:
            choices = " or ".join(f"axis={axis}" for axis in output.axes)
            raise self._misfit(outputs, "to know the axis of the classes", f"Give {choices}")
        return axis

    def _misfit(self, outputs: Sequence[Output], need: str, way_out: str = "") -> ExportError:
        shapes = ", ".join("x".join(map(str, x.values.shape)) or "a number" for x in outputs)
        found = f"The task {self.name} needs {need}. For one sample, the model gives {shapes}. "
        other = Message("Choose another ", Setting("task"), ", or change what the model returns")
        return ExportError(Message(found, way_out or other, "."))

    def _require(self, setting: str, holds: bool, need: str) -> None:
        if not holds:
            value = getattr(self, setting)
            raise ExportError(f"The {setting} of the task {self.name} is {value!r}. Give {need}.")

    def _require_integers(self, *settings: str, least: float = -np.inf) -> None:
        need = "an integer" if least == -np.inf else f"an integer from {least} up"
        for setting in settings:
            if (value := getattr(self, setting)) is not None:
                self._require(setting, isinstance(value, Integral) and least <= int(value), need)

    def _require_shares(self, *settings: str) -> None:
        for setting in settings:
            value = getattr(self, setting)
            holds = isinstance(value, Real) and 0 <= float(value) <= 1
            self._require(setting, holds, "a number from 0 to 1")


def is_vector(output: Output) -> bool:
    return len(output.axes) == 1


class LastStep(NamedTuple):
    """The call that turns outputs into results, in the product and in ``host.py``."""

    kernel: Callable[..., Any]
    """A function of ``kernels``."""
    outputs: Sequence[int]
    """The numbers of the outputs that it takes first."""
    settings: Mapping[str, Any]


class BuiltInTask(Task):
    """A task whose last step the host's code has too."""

    @abstractmethod
    def last_step(self) -> LastStep:
        """Give the call, for a task with none of its settings left open."""

    def results(self, outputs: Sequence[ArrayLike]) -> Any:
        task, arrays = self._ready(outputs)
        kernel, numbers, settings = task.last_step()
        return kernel(*(arrays[number] for number in numbers), **settings)
