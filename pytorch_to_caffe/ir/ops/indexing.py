"""Op types that pick elements by index."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from ..bounds import Bounds
from ..op import AlongAxis, Fields, PerSample, Unweighted
from ..shapes import Shape, resized
from ..weight import Weight


class Gather(AlongAxis, Unweighted):
    """Picks the slices at fixed indices along one axis."""

    is_continuous = True
    indices: Tensor

    def infer(self, x: Shape) -> Shape:
        return resized(x, self.axis, len(self.indices))

    def run(self, x: Tensor) -> Tensor:
        return x.index_select(self.axis, self.indices)

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x


class Lookup(Unweighted):
    """``table[ids]``, where both are inputs. No id is negative."""

    def infer(self, table: Shape, ids: Shape) -> Shape:
        return (*ids, *table[1:])

    def run(self, table: Tensor, ids: Tensor) -> Tensor:
        return table[ids.long()]

    def bounds(self, table: Bounds, ids: Bounds, **_: Any) -> Bounds:
        return table


class BatchReindex(Lookup):
    """Caffe's layer for a ``Lookup`` whose ids have one axis."""

    layer = "BatchReindex"


class Embed(PerSample, Unweighted):
    """``table[ids]``, for a constant matrix."""

    layer = "Embed"
    table: Weight

    def infer(self, ids: Shape) -> Shape:
        return (*ids, self.table.shape[1])

    def run(self, ids: Tensor) -> Tensor:
        return self.table.tensor[ids.long()]

    def fields(self, ids: Shape) -> Fields:
        rows, columns = self.table.shape
        return {"embed_param": {"input_dim": rows, "num_output": columns, "bias_term": False}}

    def may_give_infinity(self, given_infinity: bool) -> bool:
        return not self.table.is_finite

    def bounds(self, ids: Bounds, **_: Any) -> Bounds:
        return Bounds.of(self.table.tensor)
