"""The layers that OpenCV has for ONNX, which its Caffe importer also builds."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...ir import Shape, ops
from ...ir.op import AlongAxis, Fields, Unweighted
from ...ir.shapes import resized


class Const(ops.Constant):
    layer = "Const"

    def fields(self) -> Fields:
        return {}


class NaryEltwise(ops.Broadcasting):
    layer = "NaryEltwise"
    operation: str
    """sum, mul, greater or where."""

    @property
    def magnifies_rounding(self) -> bool:
        return self.operation == "greater"  # the condition of a where is exactly 0 or 1

    def run(self, *inputs: Tensor) -> Tensor:
        if self.operation == "where":
            return ops.Select().run(*inputs)
        functions: dict[str, Any] = {"sum": torch.add, "mul": torch.mul, "greater": torch.gt}
        return functions[self.operation](*inputs).float()

    def fields(self, *shapes: Shape) -> Fields:
        return {"nary_eltwise_param": {"operation": self.operation}}


class GatherRows(ops.Lookup):
    layer = "Gather"

    def fields(self, table: Shape, ids: Shape) -> Fields:
        return {"gather_param": {"axis": 0}}


class LastLargest(AlongAxis, Unweighted):
    """Gives the position of the largest element. Among equals the last one counts."""

    layer = "Arg"

    def infer(self, x: Shape) -> Shape:
        return resized(x, self.axis, 1)

    def run(self, x: Tensor) -> Tensor:
        return ops.TopK(self.axis, 1, values=False).run(x)

    def fields(self, x: Shape) -> Fields:
        return {
            "arg_param": {"op": "max", "axis": self.axis, "keepdims": 1, "select_last_index": 1}
        }


class MVN(Unweighted):
    """Centres each plane. With an ``eps``, which goes inside the root, it also scales it."""

    layer = "MVN"
    eps: float | None = None

    def infer(self, x: Shape) -> Shape:
        return x

    def keeps_samples_apart(self, x: Shape) -> bool:
        return True

    def run(self, x: Tensor) -> Tensor:
        variance, mean = torch.var_mean(x, (2, 3), correction=0, keepdim=True)
        return x - mean if self.eps is None else (x - mean) / (variance + self.eps).sqrt()

    def fields(self, x: Shape) -> Fields:
        return {
            "mvn_param": {"normalize_variance": False} if self.eps is None else {"eps": self.eps}
        }


class Resize(ops.Resize):
    """Resizes a feature map in the mode "nearest" or "linear"."""

    layer = "Resize"

    def fields(self, x: Shape) -> Fields:
        height, width = self.size
        mode = "nearest" if self.mode == "nearest" else "opencv_linear"
        return {"resize_param": {"interpolation": mode, "height": height, "width": width}}
