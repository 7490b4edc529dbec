"""One tiny net for each layer type and each form.

Each starts with a convolution, as a real net does. Its answer changes clearly if the layer is
skipped or misread, so a layer that only moves data is followed by one that mixes it. That holds
for each field and each weight, by far more than INT8 rounds. So no field has its default value.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ...ir import Blob, Graph, Op, Weight, ops
from ...targets.fork_layers import CEIL_MODE, Interp, Upsample

SHAPE = (1, 4, 6, 10)
RANK_5 = "rank_5"


class Probe:
    """A graph with seeded weights, and shorthand to build it."""

    def __init__(self, build: Callable[[Probe], Blob]) -> None:
        self._random = torch.Generator().manual_seed(0)
        self.input = self._normal(*SHAPE)
        self.graph = Graph([Blob(SHAPE)])
        self.graph.outputs = [build(self)]

    def __call__(self, op: Op, *inputs: Blob) -> Blob:
        """Add a node. By default it reads a fresh map."""
        return self.graph.add(op, *inputs or [self.map()])

    def weight(self, *shape: int) -> Weight:
        return Weight(self._normal(*shape))

    def kernel(self, *shape: int) -> Weight:
        """Make weights that keep the size of the values, so that a bias stands out."""
        return Weight(self._normal(*shape) / math.sqrt(math.prod(shape[1:])))

    def bias(self, count: int) -> Weight:
        return Weight(torch.linspace(-6.0, 5.0, count))

    def constant(self, value: Weight) -> Blob:
        return self.graph.add(ops.Constant(value))

    def map(self, channels: int = 4, level: float = 0.0, gain: float = 1.0) -> Blob:
        """Convolve the input, to values around ``level``."""
        weight, bias = self._normal(channels, 4, 1, 1) * gain, torch.full([channels], level + 0.25)
        return self(ops.Convolution(Weight(weight), Weight(bias)), self.graph.inputs[0])

    def positive(self) -> Blob:
        return self.map(level=3.0, gain=0.2)

    def mixed(self, x: Blob) -> Blob:
        return self(ops.Convolution(self.weight(3, x.shape[1], 1, 1), self.weight(3)), x)

    def sliding(self, op_type: Any, kernel: Any = (3, 3), bias: bool = True, **window: Any) -> Blob:
        weight = self.kernel(4, 4 // window.get("groups", 1), *kernel)
        return self(op_type(weight, self.bias(4) if bias else None, ops.Window(**window)))

    def product(self, axis: int = 1, bias: bool = True) -> Blob:
        weight = self.kernel(5, math.prod(SHAPE[axis:]))
        return self(ops.InnerProduct(weight, self.bias(5) if bias else None, axis))

    def pooled(
        self, method: str, kernel: Any, stride: Any, pad: Any, op_type: Any = ops.Pooling
    ) -> Blob:
        """Pool negative values, so that a border of zeros shows in either method."""
        sizes = (
            size if isinstance(size, tuple) else (size, size) for size in (kernel, stride, pad)
        )
        return self(op_type(method, *sizes), self.map(level=-3.0, gain=0.5))

    def reshaped(self, *shape: int) -> Blob:
        return self(ops.Reshape(shape, any_batch=shape[0] == 1))

    def parts(self, op: Op, x: Blob | None = None) -> list[Blob]:
        self(op, x or self.map())
        return self.graph.nodes[-1].outputs

    def parts_mixed(self, axis: int, x: Blob | None = None) -> Blob:
        """Cut an axis into three parts of two sizes, and join them in another order."""
        x = x or self.map()
        first, second, third = self.parts(ops.Slice(axis, (1, x.shape[axis] - 2, 1)), x)
        return self(ops.Concat(axis), third, second, first)

    def per_channel(self) -> Blob:
        """Make one value for each sample and channel."""
        return self(ops.InnerProduct(self.kernel(4, math.prod(SHAPE[1:])), self.bias(4)))

    def plane(self) -> Blob:
        """Make one value for each row and column."""
        return self(ops.Reshape(SHAPE[2:]), self.map(1))

    def indices(self) -> Blob:
        """Make integers: 0 or 1."""
        return self(ops.Threshold(0.0), self.per_channel())

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random)


def _volume(op_type: Any) -> Callable[[Probe], Blob]:
    window = ops.Window((1, 2, 1), (1, 0, 1), (1, 1, 1))
    return lambda n: n(
        op_type(n.kernel(2, 2, 2, 3, 3), n.bias(2), window), n.reshaped(1, 2, 2, 6, 10)
    )


def _twice(op: Op) -> Callable[[Probe], Blob]:
    return lambda n: n(op, *[n.map()] * 2)


def _of_maps(op: Op, count: int = 2) -> Callable[[Probe], Blob]:
    return lambda n: n(op, *(n.map() for _ in range(count)))


def _written_kernel(n: Probe) -> Blob:
    return n(ops.DynamicConvolution(2), n.map(), n(ops.Reshape((2, 2, 1, 1)), n.per_channel()))


def _lstm(top: int) -> Callable[[Probe], Blob]:
    def build(n: Probe) -> Blob:
        steps = n(ops.Reshape((2, 2, 60)), n.map())
        goes_on = n.constant(Weight(torch.ones(2, 2)))
        states = [n.constant(Weight(n.bias(4).tensor.reshape(1, 2, 2) / 3)) for _ in range(2)]
        n(
            ops.LSTM(n.kernel(8, 60), n.weight(8), n.weight(8, 2)),
            steps,
            goes_on,
            *states,
        )
        return n.graph.nodes[-1].outputs[top]

    return build


def _batch_norm(n: Probe) -> Blob:
    return n(ops.BatchNorm(n.bias(4), Weight(torch.tensor([0.1, 0.3, 2.0, 9.0])), 0.2))


def _sliding(op_type: Any) -> dict[str, Callable[[Probe], Blob]]:
    usual = {"stride": (2, 2), "pad": (1, 1)}
    return {
        op_type.layer: lambda n: n.sliding(op_type, **usual),
        f"{op_type.layer}.no_bias": lambda n: n.sliding(op_type, bias=False, **usual),
        f"{op_type.layer}.depthwise": lambda n: n.sliding(op_type, groups=4, **usual),
        f"{op_type.layer}.groups": lambda n: n.sliding(op_type, groups=2, **usual),
        f"{op_type.layer}.dilation": lambda n: n.sliding(op_type, dilation=(2, 2), pad=(2, 2)),
        f"{op_type.layer}.unequal_dilation": lambda n: n.sliding(op_type, dilation=(1, 2)),
        f"{op_type.layer}.unequal_sides": lambda n: n.sliding(
            op_type, (2, 3), stride=(2, 3), pad=(1, 2)
        ),
        f"{op_type.layer}.3d": _volume(op_type),
    }


def _alone(op: Op, gain: float = 1.0) -> Callable[[Probe], Blob]:
    return lambda n: n(op, n.map(gain=gain))


PROBES: dict[str, Callable[[Probe], Blob]] = {
    **_sliding(ops.Convolution),
    "Convolution.written_kernel": _written_kernel,
    **_sliding(ops.Deconvolution),
    "InnerProduct": lambda n: n.product(),
    "InnerProduct.no_bias": lambda n: n.product(bias=False),
    "InnerProduct.other_axis": lambda n: n.product(axis=3),
    "Pooling": lambda n: n.pooled("MAX", 2, 2, 0),
    "Pooling/average": lambda n: n.pooled("AVE", 2, 2, 0),
    "Pooling.unequal_sides": lambda n: n.pooled("MAX", (2, 4), (2, 3), (1, 0)),
    "Pooling.global": lambda n: n.pooled("AVE", SHAPE[2:], 1, 0),
    "Pooling.global/maximum": lambda n: n.pooled("MAX", SHAPE[2:], 1, 0),
    "Pooling.max_overhang": lambda n: n.pooled("MAX", 3, 2, 0),
    "Pooling.average_overhang": lambda n: n.pooled("AVE", 3, 2, 0),
    "Pooling.max_padding": lambda n: n.pooled("MAX", 3, 1, 1),
    "Pooling.average_padding": lambda n: n.pooled("AVE", 3, 1, 1),
    "Pooling.dropped_window": lambda n: n.pooled("MAX", 2, 4, 1),
    "Pooling.padded_whole_map": lambda n: n.pooled("MAX", SHAPE[2:], 1, 1),
    "Pooling.padded_whole_map/average": lambda n: n.pooled("AVE", SHAPE[2:], 1, 1),
    "Pooling.indices": lambda n: n.parts(ops.PoolingWithIndices("MAX", (2, 2), (2, 2), (0, 0)))[1],
    CEIL_MODE: lambda n: n.pooled("MAX", 3, 2, 0, ops.FloorPooling),
    f"{CEIL_MODE}/average": lambda n: n.pooled("AVE", 3, 2, 0, ops.FloorPooling),
    "BatchNorm": _batch_norm,
    "BatchNorm.batch_statistics": lambda n: n(
        ops.BatchStatisticsNorm(4, 4.0), n.reshaped(1, 4, 60)
    ),
    "LRN": _alone(ops.LRN(3, 0.2, 1.5)),
    "Scale": lambda n: n(ops.Scale(1, n.weight(4), n.bias(4)), n(ops.ReLU())),
    "Scale.no_bias": lambda n: n(ops.Scale(1, n.weight(4)), n(ops.ReLU())),
    "Scale.other_axis": lambda n: n(
        ops.Scale(2, n.weight(6, 10), n.weight(6, 10)), n.map(gain=0.3)
    ),
    "Scale.gate": lambda n: n(ops.ScaleBy(0), n.map(), n.per_channel()),
    "Scale.two_bottoms": lambda n: n(
        ops.ScaleBy(0), n.map(), n(ops.Reshape((1, 4, 6)), n.pooled("MAX", (1, 10), 1, 0))
    ),
    "Scale.two_bottoms/other_axis": lambda n: n(ops.ScaleBy(2), n.map(), n.plane()),
    "Bias": lambda n: n(ops.Bias(1, n.weight(4)), n(ops.ReLU(), n.map(gain=0.3))),
    "Bias.other_axis": lambda n: n(ops.Bias(2, n.weight(6, 10)), n.map(gain=0.3)),
    "Bias.two_bottoms": lambda n: n(ops.BiasBy(0), n.map(), n.per_channel()),
    "Bias.two_bottoms/other_axis": lambda n: n(ops.BiasBy(2), n.map(), n.plane()),
    "Eltwise": _of_maps(ops.EltwiseSum()),
    "Eltwise.subtraction": _of_maps(ops.EltwiseSum((1, -1))),
    "Eltwise.coefficients": _of_maps(ops.EltwiseSum((0.5, -2.0))),
    "Eltwise.many_bottoms": _of_maps(ops.EltwiseSum(), 3),
    "Eltwise.product": _of_maps(ops.EltwiseProduct()),
    "Eltwise.maximum": _of_maps(ops.EltwiseMax()),
    "Eltwise.same_bottom": _twice(ops.EltwiseSum()),
    "Power": lambda n: n(ops.Affine(-2.0, 5.0), n(ops.ReLU())),
    "Power.exponent": lambda n: n(ops.Power(-0.5), n.positive()),
    "Exp": _alone(ops.Exp(), 0.3),
    "Log": lambda n: n(ops.Log(), n.positive()),
    "AbsVal": _alone(ops.Abs()),
    "Threshold": _alone(ops.Threshold(0.7)),
    "ReLU": _alone(ops.ReLU()),
    "ReLU.slope": _alone(ops.LeakyReLU(0.6)),
    "ReLU6": _alone(ops.ReLU6(), 3.0),
    "PReLU": lambda n: n(ops.PReLU(Weight(torch.tensor([0.5, -0.4, 0.1, 0.8])))),
    "PReLU.shared_slope": lambda n: n(ops.PReLU(Weight(torch.tensor(0.6)))),
    "ELU": _alone(ops.ELU(4.0)),
    "Sigmoid": _alone(ops.Sigmoid()),
    "TanH": _alone(ops.TanH()),
    "BNLL": _alone(ops.Softplus(), 0.5),
    "Swish": _alone(ops.Swish(), 0.3),
    "Mish": _alone(ops.Mish(), 0.3),
    "HardSwish": _alone(ops.HardSwish(), 0.5),
    "Dropout": _alone(ops.Dropout(0.5)),
    "Softmax": _alone(ops.Softmax(1)),
    "Softmax.other_axis": lambda n: n(ops.Softmax(2), n(ops.Softmax(3), n.map(gain=3.0))),
    "Reduction": lambda n: n(ops.Reduction(2, "MEAN"), n.map(level=-1.0)),
    "Reduction/sum": lambda n: n(ops.Reduction(1, "SUM"), n.map(level=-1.0)),
    "ArgMax": _alone(ops.TopK(1, 2, False)),
    "ArgMax/values": _alone(ops.TopK(3, 3, True)),
    "Concat": lambda n: n.mixed(n(ops.Concat(1), n.map(), n.map(3))),
    "Concat.other_axis": lambda n: n(ops.Concat(2), *(_of_maps(ops.Concat(3))(n) for _ in "ab")),
    "Concat.batch": lambda n: n.mixed(_of_maps(ops.Concat(0))(n)),
    "Concat.same_bottom": _twice(ops.Concat(1)),
    "Slice": lambda n: n.parts_mixed(1, n.map(6)),
    "Slice.other_axis": lambda n: n.parts_mixed(2, n.parts_mixed(3)),
    "Slice.batch": lambda n: n.parts_mixed(0, n.reshaped(6, 4, 1, 10)),
    "Silence": lambda n: n.mixed(n.parts(ops.Slice(1, (1, 3)))[1]),
    "Flatten": lambda n: n(ops.InnerProduct(n.weight(5, 240), n.weight(5)), n(ops.Flatten())),
    "Reshape": lambda n: n.mixed(n.reshaped(1, 8, 10, 3)),
    "Reshape.other_rank": lambda n: n(ops.Softmax(1), n.reshaped(1, 8, 30)),
    "Reshape.batch": lambda n: n.mixed(n(ops.Reshape((4, 2, 3, 10), any_batch=True))),
    RANK_5: lambda n: n.mixed(n(ops.Reshape(SHAPE), n.parts_mixed(3, n.reshaped(1, 2, 2, 6, 10)))),
    "Permute": lambda n: n.mixed(n(ops.Transpose((0, 2, 3, 1)))),
    "Permute.other_order": lambda n: n.mixed(n(ops.Transpose((3, 2, 1, 0)))),
    "Tile": lambda n: n(ops.Tile(2, 3), n(ops.Tile(1, 2))),
    "Im2col": _alone(ops.Im2col((2, 3), ops.Window((2, 3), (1, 2)))),
    "Im2col/square": _alone(ops.Im2col((2, 2), ops.Window((2, 2), (1, 1), (2, 2)))),
    "Upsample": _alone(Upsample("nearest", (18, 30))),
    "Interp": _alone(Interp.to((13, 14))),
    "Parameter": lambda n: n(ops.EltwiseSum(), n.map(), n.constant(n.weight(*SHAPE))),
    "Embed": lambda n: n(ops.Embed(n.weight(2, 5)), n.indices()),
    "BatchReindex": lambda n: n(
        ops.BatchReindex(), n.reshaped(2, 120), n(ops.Reshape((4,)), n.indices())
    ),
    "LSTM": _lstm(0),
    "LSTM/hidden": _lstm(1),
    "LSTM/cell": _lstm(2),
}
"""By the layer type or the form that each tries. A further mode of it follows a slash."""
