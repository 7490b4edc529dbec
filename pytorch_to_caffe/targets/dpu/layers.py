"""The layers that Xilinx's Caffe adds."""

from __future__ import annotations

from torch import Tensor

from ...ir import Shape, ops
from ...ir.op import Fields


class DeephiResize(ops.Resize):
    """Enlarges a feature map by integer factors, in the mode "nearest" or "linear"."""

    layer = "DeephiResize"

    def factors(self, x: Shape) -> tuple[float, ...]:
        return tuple(after / before for after, before in zip(self.size, x[2:], strict=True))

    def fields(self, x: Shape) -> Fields:
        height, width = self.factors(x)
        mode = "NEAREST" if self.mode == "nearest" else "BILINEAR"
        return {"deephi_resize_param": {"resize_type": mode, "scale_h": height, "scale_w": width}}


class GSTiling(ops.DepthToSpace):
    """Moves channels into space. Unlike in PyTorch, the channel counts fastest, not the cell."""

    layer, naming_rank = "GSTiling", 2

    def run(self, x: Tensor) -> Tensor:
        return super().run(x.unflatten(1, (self.factor**2, -1)).transpose(1, 2).flatten(1, 2))

    def fields(self, x: Shape) -> Fields:
        return {"gs_tiling_param": {"stride": self.factor, "reverse": True}}
