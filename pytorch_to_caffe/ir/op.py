"""What every op type must say about itself."""

from __future__ import annotations

import dataclasses
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from torch import Tensor
from typing_extensions import dataclass_transform  # a dependency of PyTorch

from caffe_proto import Array

from .bounds import Bounds
from .shapes import Shape
from .weight import Weight

Fields = dict[str, Any]
O = TypeVar("O", bound="Op")  # noqa: E741


@dataclass_transform(frozen_default=True, eq_default=False)
class _Dataclass:
    """Makes every subclass a frozen dataclass that compares by identity."""

    def __init_subclass__(cls) -> None:
        if inspect.get_annotations(cls):
            dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)


class Op(_Dataclass, ABC):
    """One op type. The annotated fields of a subclass are its settings.

    The methods take one shape or tensor per input. An op type must define the abstract ones. The
    traits have the defaults that are always safe.
    """

    layer: ClassVar[str | None] = None
    """The Caffe layer type that it is written as. None if a lowering rule must replace it."""
    naming_rank: ClassVar[int] = 2
    """Of the layers that one call made, the one with the highest rank gets the call's name."""
    can_run_in_place: ClassVar[bool] = False
    owns_output: ClassVar[bool] = False
    """Its output never shares memory with another blob, so the next layer may overwrite it."""
    is_continuous: ClassVar[bool] = False
    """A small change of a value in an input gives a small change in the output, everywhere."""
    can_share_weights: ClassVar[bool] = False
    broadcasts: ClassVar[bool] = False
    """Its inputs broadcast as in NumPy."""

    @abstractmethod
    def infer(self, *shapes: Any, **_: Any) -> Shape | list[Shape]:
        """Compute the output's shape, or a list for several. Raises ``ValueError`` on a misfit."""

    @abstractmethod
    def run(self, *inputs: Any, **_: Any) -> Tensor | list[Tensor]:
        """Compute the outputs. Every tensor is float32, booleans and integers too."""

    @abstractmethod
    def macs(self, *shapes: Any, **_: Any) -> int:
        """Count the multiply-accumulates. Work element by element counts as none."""

    def keeps_samples_apart(self, *shapes: Any, **_: Any) -> bool:
        """Tell whether each position on axis 0 is computed on its own."""
        return False

    def bounds(self, *inputs: Any, **_: Any) -> Bounds | list[Bounds]:
        """Give a range that holds every output, or one for each, from the inputs' ranges.

        The keyword ``shapes`` lists the inputs' shapes.
        """
        return Bounds()

    def fields(self, *shapes: Any, **_: Any) -> Fields:
        """Give the layer's parameter blocks, such as ``{"softmax_param": {"axis": 1}}``."""
        return {}

    def stored_weights(self) -> list[Array]:
        """Give the layer's blobs in the caffemodel."""
        return [weight.array for weight in self.weights]

    def may_give_infinity(self, given_infinity: bool) -> bool:
        """Tell whether an output may hold an infinity that the model made on purpose."""
        return given_infinity

    @property
    def type(self) -> str:
        """The layer type, or the name of the op type if it is no layer."""
        return self.layer or self.__class__.__name__

    @property
    def is_editable(self) -> bool:
        """False if no pass may merge or remove it, because even its rounding matters."""
        return True

    @property
    def magnifies_rounding(self) -> bool:
        """True if a rounding error in an input can change the output by far more."""
        return not self.is_continuous

    @property
    def weights(self) -> tuple[Weight, ...]:
        """The fields that hold a weight, in order."""
        return tuple(value for value in vars(self).values() if isinstance(value, Weight))

    def map_weights(self: O, function: Callable[[Weight], Weight]) -> O:
        """Make a copy that holds ``function(weight)`` in place of each weight."""
        changes = {k: function(v) for k, v in vars(self).items() if isinstance(v, Weight)}
        return dataclasses.replace(self, **changes) if changes else self

    def output_shapes(self, *shapes: Shape) -> list[Shape]:
        inferred = self.infer(*shapes)
        return inferred if isinstance(inferred, list) else [inferred]

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        computed = self.run(*inputs)
        return computed if isinstance(computed, list) else [computed]

    def __repr__(self) -> str:
        settings = [
            f"{field.name}={_short(value)}"
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) is not field.default and value is not None
        ]
        return self.__class__.__name__ + (f"[{', '.join(settings)}]" if settings else "")


def _short(value: object) -> str:
    if isinstance(value, Tensor):
        return f"<{value.numel()} numbers>"
    return f"{value:g}" if isinstance(value, float) else str(value)


class Unweighted(Op):
    """An op type whose cost has no multiply-accumulates."""

    def macs(self, *shapes: Any, **_: Any) -> int:
        return 0


class PerSample(Op):
    """An op type that computes each position on axis 0 on its own."""

    def keeps_samples_apart(self, *shapes: Any, **_: Any) -> bool:
        return True


class Finite(Op):
    """An op type that passes on no infinity which the model made on purpose."""

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return False


class Elementwise(PerSample, Unweighted):
    """An op type with one input, each of whose elements gives one element of the output."""

    def infer(self, x: Shape) -> Shape:
        return x


class AlongAxis(Op):
    """An op type that works along one axis, which is never negative."""

    axis: int

    def keeps_samples_apart(self, *shapes: Any, **_: Any) -> bool:
        return self.axis != 0
