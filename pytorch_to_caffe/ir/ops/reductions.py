"""Sums, means and maxima."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor

from ..bounds import Bounds
from ..op import AlongAxis, Fields, Unweighted
from ..shapes import Shape, resized


class Reduce(AlongAxis, Unweighted):
    """Reduces the axes from ``axis`` to ``last``, which stay with size 1."""

    is_continuous = True
    last: int
    method: str
    """SUM, MEAN or MAX."""
    integers: bool = False
    """The input holds integers, so a sum must be exact."""

    def infer(self, x: Shape) -> Shape:
        return tuple(1 if self.axis <= axis <= self.last else size for axis, size in enumerate(x))

    def run(self, x: Tensor) -> Tensor:
        reduce: Any = {"SUM": x.sum, "MEAN": x.mean, "MAX": x.amax}[self.method]
        return reduce(list(range(self.axis, self.last + 1)), True)

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        count = math.prod(shapes[0][self.axis : self.last + 1])
        return x.scaled(count) if self.method == "SUM" else x


class Reduction(AlongAxis, Unweighted):
    """Caffe's layer, which sums or averages all axes from ``axis`` on, and removes them."""

    is_continuous = True
    layer = "Reduction"
    method: str

    def infer(self, x: Shape) -> Shape:
        return x[: self.axis]

    def run(self, x: Tensor) -> Tensor:
        rows = x.flatten(self.axis)
        return rows.mean(-1) if self.method == "MEAN" else rows.sum(-1)

    def fields(self, x: Shape) -> Fields:
        return {"reduction_param": {"operation": self.method, "axis": self.axis}}

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return x.scaled(math.prod(shapes[0][self.axis :])) if self.method == "SUM" else x


class TopK(AlongAxis, Unweighted):
    """Gives the largest elements, or their positions. Among equals the last comes first."""

    layer = "ArgMax"
    count: int
    values: bool

    @property
    def magnifies_rounding(self) -> bool:
        return False  # equal values stay equal, however they are rounded

    def infer(self, x: Shape) -> Shape:
        return resized(x, self.axis, self.count)

    def run(self, x: Tensor) -> Tensor:
        ascending = x.sort(dim=self.axis, stable=True)
        picked = ascending.values if self.values else ascending.indices.float()
        return picked.flip(self.axis).narrow(self.axis, 0, self.count)

    def fields(self, x: Shape) -> Fields:
        block = {"axis": self.axis, "top_k": self.count, "out_max_val": self.values}
        return {"argmax_param": block}

    def bounds(self, x: Bounds, *, shapes: list[Shape]) -> Bounds:
        return x if self.values else Bounds(0, shapes[0][self.axis] - 1)
