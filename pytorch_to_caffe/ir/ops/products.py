"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor

from ..bounds import Bounds
from ..op import AlongAxis, Fields, Finite, Op
from ..shapes import Shape, common_shape, require, resized
from ..weight import Weight
from .convolution import Weighted


class InnerProduct(Weighted):
    """``x @ weight.T + bias``, over all axes from ``axis`` on."""

    layer, naming_rank, can_share_weights = "InnerProduct", 4, True
    axis: int = 1

    def infer(self, x: Shape) -> Shape:
        require(math.prod(x[self.axis :]) == self.weight.shape[1], x, self.weight.shape)
        return (*x[: self.axis], self.num_output)

    def run(self, x: Tensor) -> Tensor:
        product = x.flatten(self.axis) @ self.weight.tensor.T
        return product if self.bias is None else product + self.bias.tensor

    def macs(self, x: Shape) -> int:
        return math.prod(x) * self.num_output

    def keeps_samples_apart(self, x: Shape) -> bool:
        return self.axis != 0

    def fields(self, x: Shape) -> Fields:
        outputs = {"num_output": self.num_output, "bias_term": self.bias is not None}
        return {"inner_product_param": outputs | {"axis": self.axis}}

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.weighted(self.weight, self.bias)


class MatMulOnAxis(AlongAxis, Finite):
    """Applies a constant matrix of shape (outputs, inputs) along one axis."""

    is_continuous = True
    matrix: Weight

    def infer(self, x: Shape) -> Shape:
        require(x[self.axis] == self.matrix.shape[1], x, self.matrix.shape)
        return resized(x, self.axis, self.matrix.shape[0])

    def run(self, x: Tensor) -> Tensor:
        return (x.movedim(self.axis, -1) @ self.matrix.tensor.T).movedim(-1, self.axis)

    def macs(self, x: Shape) -> int:
        return math.prod(x) * self.matrix.shape[0]

    def bounds(self, x: Bounds, **_: Any) -> Bounds:
        return x.weighted(self.matrix)


class MatMul(Op):
    """``torch.matmul`` of inputs with at least two axes. As a layer, both have three."""

    is_continuous = True
    layer = "MatMul"

    def infer(self, a: Shape, b: Shape) -> Shape:
        require(a[-1] == b[-2], a, b)
        return (*common_shape(a[:-2], b[:-2]), a[-2], b[-1])

    def run(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def macs(self, a: Shape, b: Shape) -> int:
        return math.prod(self.infer(a, b)) * a[-1]

    def keeps_samples_apart(self, a: Shape, b: Shape) -> bool:
        return len(a) == len(b) > 2 and a[0] == b[0]

    def bounds(self, a: Bounds, b: Bounds, *, shapes: list[Shape]) -> Bounds:
        return a.times(b).scaled(shapes[0][-1])
