"""One tiny net for each layer type and each form.

Each starts with a convolution, as a real net does. Its answer changes clearly if the layer is
skipped or misread, so a layer that only moves data is followed by one that mixes it.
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

    def sliding(self, kind: Any, kernel: Any = (3, 3), bias: bool = True, **window: Any) -> Blob:
        weight = self.weight(4, 4 // window.get("groups", 1), *kernel)
        return self(kind(weight, self.weight(4) if bias else None, ops.Window(**window)))

    def product(self, axis: int = 1, bias: bool = True) -> Blob:
        weight = self.weight(5, math.prod(SHAPE[axis:]))
        return self(ops.InnerProduct(weight, self.weight(5) if bias else None, axis))

    def pooled(
        self, method: str, kernel: Any, stride: int, pad: int, kind: Any = ops.Pooling
    ) -> Blob:
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        x = self.positive() if method == "AVE" else self.map()
        return self(kind(method, kernel, (stride, stride), (pad, pad)), x)

    def reshaped(self, *shape: int) -> Blob:
        return self(ops.Reshape(shape, any_batch=shape[0] == 1))

    def parts(self, op: Op, x: Blob | None = None) -> list[Blob]:
        self(op, x or self.map())
        return self.graph.nodes[-1].outputs

    def halves_added(self, axis: int, x: Blob | None = None) -> Blob:
        x = x or self.map()
        return self(ops.EltwiseSum(), *self.parts(ops.Slice(axis, (x.shape[axis] // 2,) * 2), x))

    def per_channel(self) -> Blob:
        """Make one value for each sample and channel."""
        return self(ops.InnerProduct(self.weight(4, math.prod(SHAPE[1:])), self.weight(4)))

    def indices(self) -> Blob:
        """Make integers: 0 or 1."""
        return self(ops.Threshold(0.0), self.per_channel())

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random)


def _volume(kind: Any) -> Callable[[Probe], Blob]:
    window = ops.Window((1, 1, 1), (0, 0, 0), (1, 1, 1))
    return lambda n: n(
        kind(n.weight(2, 2, 2, 3, 3), n.weight(2), window), n.reshaped(1, 2, 2, 6, 10)
    )


def _twice(op: Op) -> Callable[[Probe], Blob]:
    return lambda n: n(op, *[n.map()] * 2)


def _of_maps(op: Op, count: int = 2) -> Callable[[Probe], Blob]:
    return lambda n: n(op, *(n.map() for _ in range(count)))


def _written_kernel(n: Probe) -> Blob:
    return n(ops.DynamicConvolution(1), n.map(), n(ops.Reshape((1, 4, 1, 1)), n.per_channel()))


def _lstm(n: Probe) -> Blob:
    steps = n(ops.Reshape((24, 1, 10)), n.map(gain=0.3))
    goes_on = n.constant(Weight(torch.ones(24, 1)))
    states = [n(ops.Reshape((1, 1, 4)), n.per_channel()) for _ in range(2)]
    return n(ops.LSTM(n.weight(16, 10), n.weight(16), n.weight(16, 4)), steps, goes_on, *states)


def _batch_norm(n: Probe) -> Blob:
    return n(ops.BatchNorm(n.weight(4), Weight(torch.tensor([0.1, 0.3, 2.0, 9.0])), 0.2))


def _sliding(kind: Any) -> dict[str, Callable[[Probe], Blob]]:
    usual = {"stride": (2, 2), "pad": (1, 1)}
    return {
        kind.layer: lambda n: n.sliding(kind, **usual),
        f"{kind.layer}.no_bias": lambda n: n.sliding(kind, bias=False, **usual),
        f"{kind.layer}.depthwise": lambda n: n.sliding(kind, groups=4, **usual),
        f"{kind.layer}.groups": lambda n: n.sliding(kind, groups=2, **usual),
        f"{kind.layer}.dilation": lambda n: n.sliding(kind, dilation=(2, 2), pad=(2, 2)),
        f"{kind.layer}.unequal_dilation": lambda n: n.sliding(kind, dilation=(1, 2)),
        f"{kind.layer}.3d": _volume(kind),
    }


def _alone(op: Op, gain: float = 1.0) -> Callable[[Probe], Blob]:
    return lambda n: n(op, n.map(gain=gain))


PROBES: dict[str, Callable[[Probe], Blob]] = {
    **_sliding(ops.Convolution),
    "Convolution.unequal_sides": lambda n: n.sliding(
        ops.Convolution, (1, 3), stride=(2, 1), pad=(0, 1)
    ),
    "Convolution.written_kernel": _written_kernel,
    **_sliding(ops.Deconvolution),
    "InnerProduct": lambda n: n.product(),
    "InnerProduct.no_bias": lambda n: n.product(bias=False),
    "InnerProduct.other_axis": lambda n: n.product(axis=3),
    "Pooling": lambda n: n(ops.EltwiseSum(), n.pooled("MAX", 2, 2, 0), n.pooled("AVE", 2, 2, 0)),
    "Pooling.global": lambda n: n.pooled("AVE", SHAPE[2:], 1, 0),
    "Pooling.max_overhang": lambda n: n.pooled("MAX", 3, 2, 0),
    "Pooling.average_overhang": lambda n: n.pooled("AVE", 3, 2, 0),
    "Pooling.average_padding": lambda n: n.pooled("AVE", 3, 1, 1),
    "Pooling.dropped_window": lambda n: n.pooled("MAX", 2, 4, 1),
    "Pooling.padded_whole_map": lambda n: n.pooled("MAX", SHAPE[2:], 1, 1),
    "Pooling.indices": lambda n: n(
        ops.EltwiseSum(), *n.parts(ops.PoolingWithIndices("MAX", (2, 2), (2, 2), (0, 0)))
    ),
    CEIL_MODE: lambda n: n.pooled("MAX", 3, 2, 0, ops.FloorPooling),
    "BatchNorm": _batch_norm,
    "BatchNorm.batch_statistics": lambda n: n(
        ops.BatchStatisticsNorm(4, 1e-5), n.reshaped(1, 4, 60)
    ),
    "LRN": _alone(ops.LRN(3, 0.9, 0.75)),
    "Scale": lambda n: n(ops.Scale(1, n.weight(4), n.weight(4)), n(ops.ReLU())),
    "Scale.no_bias": lambda n: n(ops.Scale(1, n.weight(4)), n(ops.ReLU())),
    "Scale.other_axis": lambda n: n(ops.Scale(2, n.weight(6, 10), n.weight(6, 10))),
    "Scale.gate": lambda n: n(ops.ScaleBy(0), n.map(), n.per_channel()),
    "Scale.two_bottoms": lambda n: n(
        ops.ScaleBy(0), n.map(), n(ops.Reshape((1, 4, 6)), n.pooled("MAX", (1, 10), 1, 0))
    ),
    "Bias": lambda n: n(ops.Bias(1, n.weight(4)), n(ops.ReLU(), n.map(gain=0.3))),
    "Bias.other_axis": lambda n: n(ops.Bias(2, n.weight(6, 10))),
    "Bias.two_bottoms": lambda n: n(ops.BiasBy(0), n.map(gain=9.0), n.per_channel()),
    "Eltwise": _of_maps(ops.EltwiseSum()),
    "Eltwise.subtraction": _of_maps(ops.EltwiseSum((1, -1))),
    "Eltwise.coefficients": _of_maps(ops.EltwiseSum((0.5, -2.0))),
    "Eltwise.many_bottoms": _of_maps(ops.EltwiseSum(), 3),
    "Eltwise.product": _of_maps(ops.EltwiseProduct()),
    "Eltwise.maximum": _of_maps(ops.EltwiseMax()),
    "Eltwise.same_bottom": _twice(ops.EltwiseSum()),
    "Power": lambda n: n(ops.Affine(-2.0, 3.0), n(ops.ReLU())),
    "Power.exponent": lambda n: n(ops.Power(-0.5), n.positive()),
    "Exp": _alone(ops.Exp(), 0.3),
    "Log": lambda n: n(ops.Log(), n.positive()),
    "AbsVal": _alone(ops.Abs()),
    "Threshold": _alone(ops.Threshold(0.7)),
    "ReLU": _alone(ops.ReLU()),
    "ReLU.slope": _alone(ops.LeakyReLU(0.4)),
    "ReLU6": _alone(ops.ReLU6(), 3.0),
    "PReLU": lambda n: n(ops.PReLU(Weight(torch.tensor([0.5, -0.4, 0.1, 0.8])))),
    "PReLU.shared_slope": lambda n: n(ops.PReLU(Weight(torch.tensor(0.6)))),
    "ELU": _alone(ops.ELU(2.0)),
    "Sigmoid": _alone(ops.Sigmoid()),
    "TanH": _alone(ops.TanH()),
    "BNLL": _alone(ops.Softplus(), 0.5),
    "Swish": _alone(ops.Swish(), 0.3),
    "Mish": _alone(ops.Mish(), 0.3),
    "HardSwish": _alone(ops.HardSwish(), 0.5),
    "Dropout": _alone(ops.Dropout(0.5)),
    "Softmax": _alone(ops.Softmax(1)),
    "Softmax.other_axis": lambda n: n(ops.Softmax(2), n(ops.Softmax(3), n.map(gain=3.0))),
    "Reduction": _alone(ops.Reduction(2, "MEAN")),
    "ArgMax": _alone(ops.TopK(1, 2, False)),
    "Concat": lambda n: n.mixed(n(ops.Concat(1), n.map(), n.map(3))),
    "Concat.other_axis": lambda n: n(ops.Concat(2), *(_of_maps(ops.Concat(3))(n) for _ in "ab")),
    "Concat.batch": lambda n: n.mixed(_of_maps(ops.Concat(0))(n)),
    "Concat.same_bottom": _twice(ops.Concat(1)),
    "Slice": lambda n: n.halves_added(1),
    "Slice.other_axis": lambda n: n.halves_added(2, n.halves_added(3)),
    "Slice.batch": lambda n: n.halves_added(0, n.reshaped(2, 2, 6, 10)),
    "Silence": lambda n: n.mixed(n.parts(ops.Slice(1, (1, 3)))[1]),
    "Flatten": lambda n: n(ops.InnerProduct(n.weight(5, 240), n.weight(5)), n(ops.Flatten())),
    "Reshape": lambda n: n.mixed(n.reshaped(1, 8, 10, 3)),
    "Reshape.other_rank": lambda n: n(ops.Softmax(1), n.reshaped(1, 8, 30)),
    "Reshape.batch": lambda n: n.mixed(n.reshaped(4, 2, 3, 10)),
    RANK_5: lambda n: n.mixed(
        n(ops.Reshape((1, 2, 6, 10)), n.halves_added(2, n.reshaped(1, 2, 2, 6, 10)))
    ),
    "Permute": lambda n: n.mixed(n(ops.Transpose((0, 2, 3, 1)))),
    "Permute.other_order": lambda n: n.mixed(n(ops.Transpose((3, 2, 1, 0)))),
    "Tile": lambda n: n(ops.Tile(2, 3), n(ops.Tile(1, 2))),
    "Im2col": _alone(ops.Im2col((2, 3), ops.Window((2, 1), (1, 0)))),
    "Upsample": _alone(Upsample("nearest", (18, 30))),
    "Interp": _alone(Interp.to((13, 14))),
    "Parameter": lambda n: n(ops.EltwiseSum(), n.map(), n.constant(n.weight(*SHAPE))),
    "Embed": lambda n: n(ops.Embed(n.weight(2, 5)), n.indices()),
    "BatchReindex": lambda n: n(
        ops.BatchReindex(), n.reshaped(2, 120), n(ops.Reshape((4,)), n.indices())
    ),
    "LSTM": _lstm,
}
"""By the name of the layer type or the form that each tries."""
