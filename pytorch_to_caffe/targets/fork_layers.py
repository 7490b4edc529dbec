"""Layers that several forks share."""

from __future__ import annotations

from ..ir import Shape, ops
from ..ir.op import Fields


class Interp(ops.Resize):
    """DeepLab's bilinear resizing, with aligned corners."""

    layer = "Interp"

    @classmethod
    def to(cls, size: Shape) -> Interp:
        return cls("linear", size, align_corners=True)

    @staticmethod
    def computes(op: ops.Resize, x: Shape) -> bool:
        is_map = (len(x), len(op.size)) == (4, 2)
        return is_map and op.mode == "linear" and op.align_corners and min(op.size) > 1

    def fields(self, x: Shape) -> Fields:
        return {"interp_param": {"height": self.size[0], "width": self.size[1]}}
