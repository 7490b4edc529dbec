"""The layers beyond Caffe 1.0 that the targets write, and those that Caffe added later."""

from __future__ import annotations

import math
from enum import Enum

import torch
import torch.nn.functional as F
from torch import Tensor

from .layer import ANY, Layer, Shapes
from .norms import MVN

ResizeType = Enum("ResizeType", "BILINEAR NEAREST", start=0)
Interpolation = Enum("Interpolation", "nearest opencv_linear", start=0)
InterpMode = Enum("InterpMode", {"LINEAR": 1, "NEAREST": 3})
NaryOp = Enum("NaryOp", "sum mul greater where", start=0)

ONLY_IN_OPENCV = ("Const", "NaryEltwise", "Gather", "Arg", "MatMul", "Gelu", "Round", "Floor")


class Clip(Layer):
    min: float
    max: float

    def forward(self, x: Tensor) -> Tensor:
        return x.clamp(self.min, self.max)


class ReLU6(Layer):
    only = {"negative_slope": 0.0}

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Swish(Layer):
    beta: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x) if self.beta == 1 else x * (x * self.beta).sigmoid()


class HardSigmoid(Layer):
    alpha: float = 0.2
    beta: float = 0.5

    def forward(self, x: Tensor) -> Tensor:
        is_pytorchs = math.isclose(self.alpha, 1 / 6, rel_tol=1e-6) and self.beta == 0.5
        return F.hardsigmoid(x) if is_pytorchs else (x * self.alpha + self.beta).clamp(0, 1)


class HardSwish(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Mish(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Permute(Layer):
    order: tuple[int, ...] = ()

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(*self.order, *(axis for axis in range(x.ndim) if axis not in self.order))


class Upsample(Layer):
    """Darknet's layer. SegNet's has the same name, and a second bottom."""

    scale: float

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, scale_factor=self.scale)


class Interp(Layer):
    """DeepLab's layer. Forks do not agree on what its ``zoom_factor`` gives."""

    only = {"pad_beg": 0, "pad_end": 0}
    height: int
    width: int

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, (self.height, self.width), mode="bilinear", align_corners=True)


class Resize(Layer):
    height: int
    width: int
    interpolation: Interpolation | None = None  # OpenCV's
    interp_mode: InterpMode | None = None  # Rockchip's

    def forward(self, x: Tensor) -> Tensor:
        nearest = (
            Interpolation.nearest is self.interpolation or InterpMode.NEAREST is self.interp_mode
        )
        return F.interpolate(
            x, (self.height, self.width), mode="nearest" if nearest else "bilinear"
        )


# ---- Xilinx


class DeephiResize(Layer):
    resize_type: ResizeType = ResizeType.NEAREST
    scale_h: float = 1.0
    scale_w: float = 1.0

    def forward(self, x: Tensor) -> Tensor:
        size = int(x.shape[2] * self.scale_h), int(x.shape[3] * self.scale_w)
        return F.interpolate(x, size, mode=self.resize_type.name.lower())


class GSTiling(Layer):
    stride: int
    reverse: bool = False

    def forward(self, x: Tensor) -> Tensor:
        if self.reverse:
            return F.pixel_shuffle(F.channel_shuffle(x, self.stride**2), self.stride)
        return F.channel_shuffle(F.pixel_unshuffle(x, self.stride), x.shape[1])


# ---- OpenCV


class _OpenCvMVN(MVN):
    block = "mvn_param"

    def deviation(self, variance: Tensor) -> Tensor:
        return (variance + self.eps).sqrt()


class Const(Layer):
    def weight_shapes(self, rank: int) -> Shapes:
        return {"weight": (ANY,) * rank}

    def forward(self) -> Tensor:
        return self.weight


class NaryEltwise(Layer):
    operation: NaryOp

    def forward(self, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        if self.operation is NaryOp.where and c is not None:
            return torch.where(a != 0, b, c)
        if c is not None:
            raise ValueError("it cannot take 3 bottoms")
        function = {"sum": torch.add, "mul": torch.mul, "greater": torch.gt}[self.operation.name]
        return function(a, b).to(a.dtype)  # type: ignore[operator]


class Gather(Layer):
    only = {"axis": 0}

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        return x[ids.long()]


class Arg(Layer):
    only = {"op": "max", "keepdims": 1}
    axis: int = 0
    select_last_index: bool = False

    def forward(self, x: Tensor) -> Tensor:
        if not self.select_last_index:
            return x.argmax(self.axis, True).to(x.dtype)
        return (x.shape[self.axis] - 1 - x.flip(self.axis).argmax(self.axis, True)).to(x.dtype)


class MatMul(Layer):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b


class Gelu(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x)


class Round(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.round()


class Floor(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.floor()
