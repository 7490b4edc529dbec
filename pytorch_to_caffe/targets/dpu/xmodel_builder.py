"""Collects the ops of one ``.xmodel``, and gives each a name of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from caffe_proto import Array

from ...ir import Blob, Grid, Grids, Shape
from .int8_steps import position_of
from .xir import XirOp


def held_shape(shape: Shape) -> Shape:
    """Give a blob's shape inside the file: a feature map as NHWC, and a vector as one pixel.

    The compiler takes one sample. The board's runtime chooses its own batch.
    """
    match shape:
        case (_, channels):
            return 1, 1, 1, channels
        case (_, channels, height, width):
            return 1, height, width, channels
    return 1, *shape[1:]


class Builder:
    """New ops are named after ``layer``, and none takes one of the ``reserved`` names."""

    def __init__(self, grids: Grids, reserved: Iterable[str]) -> None:
        self.grids = grids
        self.ops: list[XirOp] = []
        self.tensors: dict[Blob, XirOp] = {}
        """The op whose result stands for each blob."""
        self.layer = ""
        self._taken = set(reserved)

    def add(
        self,
        type: str,
        shape: Shape,
        inputs: Sequence[XirOp] = (),
        attributes: Mapping[str, object] | None = None,
        *,
        name: str = "",
        **args: Sequence[XirOp],
    ) -> XirOp:
        given = {arg: sources for arg, sources in {"input": inputs, **args}.items() if sources}
        name = name or self.unused(f"{self.layer}/{type}")
        self.ops.append(XirOp(name, type, shape, given, attributes or {}))
        return self.ops[-1]

    def fix(self, x: XirOp, grid: Grid | None, name: str = "") -> XirOp:
        """Round to a grid."""
        number = {"fix_point": position_of(grid), "bit_width": 8, "if_signed": True}
        return self.add("fix", x.shape, [x], number | {"round_mode": "DPU_ROUND"}, name=name)

    def source(self, type: str, shape: Shape, **attributes: object) -> XirOp:
        return self.add(type, shape, (), {"shape": shape, "data_type": "FLOAT32", **attributes})

    def const(self, values: Array) -> XirOp:
        return self.source("const", values.shape, data=values)

    def times(self, x: XirOp, factor: float) -> XirOp:
        """State the factor by which the chip's own division is off."""
        return self.add("mul", x.shape, [x, self.const(np.array([factor]))])

    def reshape(self, x: XirOp, shape: Shape) -> XirOp:
        return self.add("reshape", shape, [x], {"shape": shape})

    def unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
