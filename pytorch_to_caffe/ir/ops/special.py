"""Constants, and the op types whose insides are not known."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from ..bounds import Bounds
from ..op import Fields, Unweighted
from ..shapes import Shape
from ..weight import Weight


class Constant(Unweighted):
    """A constant that another node takes as an input."""

    layer, naming_rank = "Parameter", 1
    value: Weight

    def infer(self) -> Shape:
        return self.value.shape

    def run(self) -> Tensor:
        return self.value.tensor

    def fields(self) -> Fields:
        return {"parameter_param": {"shape": {"dim": self.value.shape}}}

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return not self.value.is_finite

    def bounds(self, **_: Any) -> Bounds:
        return Bounds.of(self.value.tensor)


class Opaque(Unweighted):
    """An op type with known output shapes, and no more. It cannot be run, and no pass edits it."""

    shapes: tuple[Shape, ...]

    @property
    def is_editable(self) -> bool:
        return False

    def infer(self, *inputs: Shape) -> list[Shape]:
        return list(self.shapes)

    def run(self, *inputs: Tensor) -> list[Tensor]:
        raise NotImplementedError(f"What {self} computes is not known, so it cannot be run.")


class Refused(Opaque):
    """Stands in for a call that has a blocker, so that the rest of the graph is still checked."""


class Custom(Opaque):
    """A layer of the user's own Caffe. Whatever its type is called, it is only this op type."""

    layer_type: str
    param_field: str
    """The name of its parameter block."""
    params: Mapping[str, Any]
    blobs: tuple[Weight, ...] = ()

    @property
    def type(self) -> str:
        return self.layer_type

    @property
    def weights(self) -> tuple[Weight, ...]:
        return self.blobs

    def map_weights(self, function: Callable[[Weight], Weight]) -> Custom:
        return replace(self, blobs=tuple(map(function, self.blobs)))

    def fields(self, *shapes: Shape) -> Fields:
        return {self.param_field: self.params} if self.params else {}
