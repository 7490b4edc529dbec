"""How long the DPU takes for a layer: its cycles or its bytes, whichever take longer.

The constants were fitted on the times that Xilinx published for its model zoo.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...estimate import Speed
from ...ir import Node, Op, Shape, ops
from .architecture import ISA0, Architecture

USUAL_MHZ = 300
_CONVOLUTION_STALLS, _OTHER_STALLS = 1.05, 1.26
_BYTES_PER_CYCLE = 1.52  # for each parallel channel


class _Map(NamedTuple):
    """A blob's shape as the DPU sees it."""

    batch: int
    channels: int
    height: int
    width: int

    @classmethod
    def of(cls, shape: Shape) -> _Map:
        batch, channels, height, *rest = (*shape, 1, 1, 1)
        return cls(batch, channels, height, math.prod(rest))

    def tiles(self, channels: int, rows: float) -> int:
        """Count the steps of an engine that writes this many channels and rows at once."""
        across = math.ceil(self.channels / channels) * math.ceil(self.height / rows)
        return self.batch * across * self.width


def _dense(kernel: Shape, inputs: int, result: _Map, build: Architecture) -> float:
    """A few input channels are packed with the kernel's width."""
    parallel, (*rest, width) = build.channel_parallel, kernel
    row = math.ceil(width * inputs / parallel)
    row = row if inputs < parallel else width * math.ceil(inputs / parallel)
    tiles = result.tiles(parallel, build.pixel_parallel)
    return _CONVOLUTION_STALLS * math.prod(rest) * row * tiles


def _windows(kernel: Shape, result: _Map, build: Architecture) -> float:
    tiles = result.tiles(build.channel_parallel, build.pixel_parallel / 2)
    return _OTHER_STALLS * math.prod(kernel) * tiles


def _convolution(op: ops.Sliding, x: Shape, result: _Map, build: Architecture) -> float:
    kernel, inputs = op.kernel, x[1] // op.window.groups
    if isinstance(op, ops.Deconvolution):  # each result sees only a part of the kernel
        kernel = tuple(math.ceil(k / s) for k, s in zip(kernel, op.window.stride, strict=True))
    if inputs == 1 < op.window.groups:
        return _windows(kernel, result, build)
    return _dense(kernel, inputs, result, build)


def _inner_product(op: ops.InnerProduct, x: Shape, result: _Map, build: Architecture) -> float:
    _, inputs, *kernel = _Map.of((1, *x[op.axis :]))
    rows = _Map(math.prod(x[: op.axis]), op.num_output, 1, 1)
    return _dense(tuple(kernel), inputs, rows, build)


def _pool(op: ops.Pooling, x: Shape, result: _Map, build: Architecture) -> float:
    return _windows(op.kernel, result, build)


def _of_two(op: Op, x: Shape, result: _Map, build: Architecture) -> float:
    """The older DPU takes one row at a time."""
    rows = 1 if build.isa is ISA0 else build.pixel_parallel / 2
    return _OTHER_STALLS * 2 * result.tiles(build.channel_parallel, rows)


def _of_one(op: Op, x: Shape, result: _Map, build: Architecture) -> float:
    return _windows((1, 1), result, build)


CYCLES: dict[type, Callable[[Any, Shape, _Map, Architecture], float]] = {
    ops.Sliding: _convolution,
    ops.InnerProduct: _inner_product,
    **dict.fromkeys([ops.Pool, ops.Pooling], _pool),
    **dict.fromkeys([ops.Eltwise, ops.Broadcasting, ops.ScaleBy, ops.BiasBy], _of_two),
    Op: _of_one,  # a Scale, a hard sigmoid or a resize: like a depthwise 1x1 layer
}
"""By op type, which stands for its subclasses too."""


@dataclass(frozen=True)
class DpuSpeed(Speed):
    build: Architecture
    mhz: float | None

    @property
    def basis(self) -> str:  # type: ignore[override]
        size = 2 * self.build.channel_parallel**2 * self.build.pixel_parallel
        clock = f"{self.mhz:g} MHz" if self.mhz else f"an assumed {USUAL_MHZ} MHz"
        error = "typically 4%" if size == 4096 else "typically 4% for a B4096, more for other sizes"
        return (
            f"An estimate for one core of a B{size} at {clock}. Against Xilinx's published times "
            f"its error is {error}, and up to half for thin, fast nets. The host's time is a guess "
            "for a Cortex-A53."
        )

    def computing_ms(self, node: Node) -> float:
        cycles = next(CYCLES[kind] for kind in type(node.op).__mro__ if kind in CYCLES)
        result = _Map.of(node.outputs[0].shape)
        return self._ms(cycles(node.op, node.inputs[0].shape, result, self.build))

    def moving_ms(self, size: int) -> float:
        return self._ms(size / (_BYTES_PER_CYCLE * self.build.channel_parallel))

    def _ms(self, cycles: float) -> float:
        return cycles / (1000 * (self.mhz or USUAL_MHZ))
