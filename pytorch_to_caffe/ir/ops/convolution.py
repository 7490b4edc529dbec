"""Convolutions, and the windows that they slide."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor

from ..bounds import ZERO, Bounds
from ..op import Fields, Finite, PerSample, Unweighted
from ..shapes import Shape, convolved, deconvolved, on_each_axis, require, resized
from ..weight import Weight, optional_tensor


class Window(NamedTuple):
    """How a kernel moves over its input. Each shape has one number per axis."""

    stride: Shape = (1, 1)
    pad: Shape = (0, 0)
    dilation: Shape = (1, 1)
    groups: int = 1

    def __str__(self) -> str:
        unusual = [(k, v) for k, v in self._asdict().items() if v != self._field_defaults[k]]
        return f"({', '.join(f'{name}={value}' for name, value in unusual)})"

    def undilated(self) -> Window:
        return self._replace(dilation=(1,) * len(self.dilation))

    def unpadded(self) -> Window:
        return self._replace(pad=(0,) * len(self.pad))

    def fields(self, kernel: Shape) -> Fields:
        """Write the window as a ConvolutionParameter does, without the usual defaults."""
        return {
            **window_field("kernel_size", kernel),
            **window_field("stride", self.stride),
            **(window_field("pad", self.pad) if any(self.pad) else {}),
            **(window_field("dilation", self.dilation) if max(self.dilation) > 1 else {}),
            **({"group": self.groups} if self.groups > 1 else {}),
        }


def window_field(name: str, sizes: Shape, repeated: bool = True) -> Fields:
    """Write a 2-D size as one value or a named pair, because several readers misread two values."""
    if len(sizes) != 2:
        return {name: sizes}
    if sizes[0] == sizes[1]:
        return {name: sizes[:1] if repeated else sizes[0]}
    stem = name.removesuffix("_size")
    return {name: sizes} if name == "dilation" else {f"{stem}_h": sizes[0], f"{stem}_w": sizes[1]}


class Weighted(Finite):
    """An op type that multiplies by a constant weight, and may add a bias per output channel."""

    is_continuous = True
    owns_output = True
    weight: Weight
    bias: Weight | None

    @property
    def num_output(self) -> int:
        return self.weight.shape[0]


class Sliding(PerSample, Weighted):
    """A convolution of either direction, over two or three axes, with PyTorch's weight layout."""

    window: Window = Window()

    @property
    def kernel(self) -> Shape:
        return self.weight.shape[2:]

    def fields(self, x: Shape) -> Fields:
        outputs = {"num_output": self.num_output, "bias_term": self.bias is not None}
        return {"convolution_param": outputs | self.window.fields(self.kernel)}

    def _run(self, function: Callable[..., Tensor], x: Tensor) -> Tensor:
        stride, pad, dilation, groups = self.window
        weights = self.weight.tensor, optional_tensor(self.bias)
        return function(x, *weights, stride, pad, dilation=dilation, groups=groups)


class Convolution(Sliding):
    layer, naming_rank, can_share_weights = "Convolution", 3, True

    def infer(self, x: Shape) -> Shape:
        sizes = on_each_axis(convolved, x[2:], self.kernel, *self.window[:3])
        require(x[1] == self.weight.shape[1] * self.window.groups, x, self.weight.shape)
        return (x[0], self.num_output, *sizes)

    def run(self, x: Tensor) -> Tensor:
        if self.weight.size == x.shape[1] and self.window == Window(groups=x.shape[1]):
            # One factor per channel. PyTorch's convolution takes many times longer for this.
            scaled = x * self.weight.tensor[:, 0]
            return scaled.add_(self.bias.tensor[:, None, None]) if self.bias else scaled
        return self._run(F.conv2d if x.ndim == 4 else F.conv3d, x)

    def macs(self, x: Shape) -> int:
        return x[0] * math.prod(self.infer(x)[2:]) * self.weight.size

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        seen = x.including(ZERO) if any(self.window.pad) else x
        return seen.weighted(self.weight, self.bias)


class Deconvolution(Sliding):
    layer, naming_rank = "Deconvolution", 5

    @property
    def num_output(self) -> int:
        return self.weight.shape[1] * self.window.groups

    def infer(self, x: Shape) -> Shape:
        sizes = on_each_axis(deconvolved, x[2:], self.kernel, *self.window[:3])
        require(x[1] == self.weight.shape[0], x, self.weight.shape)
        return (x[0], self.num_output, *sizes)

    def run(self, x: Tensor) -> Tensor:
        return self._run(F.conv_transpose2d if x.ndim == 4 else F.conv_transpose3d, x)

    def macs(self, x: Shape) -> int:
        return x[0] * math.prod(x[2:]) * self.weight.size

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        by_group = self.weight.tensor.unflatten(0, (self.window.groups, -1))
        rows = Weight(by_group.transpose(1, 2).flatten(0, 1))
        return x.including(ZERO).weighted(rows, self.bias)  # an output meets only some weights


class DynamicConvolution(Finite):
    """A grouped 1x1 convolution whose kernel is its second input. See ``emit.layers``."""

    is_continuous = True
    layer, naming_rank = "Convolution", 3
    groups: int

    @property
    def is_editable(self) -> bool:
        return False

    def infer(self, x: Shape, kernel: Shape) -> Shape:
        require(kernel[1:] == (x[1] // self.groups, 1, 1), x, kernel)
        return resized(x, 1, kernel[0])

    def run(self, x: Tensor, kernel: Tensor) -> Tensor:
        return F.conv2d(x, kernel, groups=self.groups)

    def macs(self, x: Shape, kernel: Shape) -> int:
        return math.prod(self.infer(x, kernel)) * kernel[1]

    def fields(self, x: Shape, kernel: Shape) -> Fields:
        block = {"num_output": kernel[0], "bias_term": False, "kernel_size": [1]}
        return {"convolution_param": block | ({"group": self.groups} if self.groups > 1 else {})}

    def bounds(self, x: Bounds, kernel: Bounds, *, shapes: list[Shape]) -> Bounds:
        return x.times(kernel).scaled(shapes[1][1])


class Im2col(PerSample, Unweighted):
    """Gives the elements of each window as channels, in ``F.unfold``'s order."""

    is_continuous = True
    layer, naming_rank = "Im2col", 1
    kernel: Shape
    window: Window = Window()

    def infer(self, x: Shape) -> Shape:
        sizes = on_each_axis(convolved, x[2:], self.kernel, *self.window[:3])
        return (x[0], x[1] * math.prod(self.kernel), *sizes)

    def run(self, x: Tensor) -> Tensor:
        stride, pad, dilation, _ = self.window
        columns = F.unfold(x, self.kernel, dilation, pad, stride)
        return columns.reshape(self.infer(tuple(x.shape)))

    def fields(self, x: Shape) -> Fields:
        block = self.window.fields(self.kernel)
        if self.kernel == self.window.stride == (1, 1) and any(self.window.pad):
            del block["stride"]  # it only pads
        return {"convolution_param": block}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.including(ZERO) if any(self.window.pad) else x
