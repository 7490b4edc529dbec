"""Layers that only move data, or hold it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from caffe_proto import Block

from ...ir import Shape
from .layer import Layer, Shapes


class Reshape(Layer):
    shape: Shape = ()
    axis: int = 0
    num_axes: int = -1

    def forward(self, x: Tensor) -> Tensor:
        start = self.axis % (x.ndim + 1)
        end = x.ndim if self.num_axes == -1 else start + self.num_axes
        sizes = [size or x.shape[axis] for axis, size in enumerate(self.shape, start)]
        return x.reshape((*x.shape[:start], *sizes, *x.shape[end:]))


class Flatten(Layer):
    axis: int = 1
    end_axis: int = -1

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.axis, self.end_axis)


class Concat(Layer):
    axis: int = 1
    concat_dim: int | None = None

    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.axis if self.concat_dim is None else self.concat_dim)


class Slice(Layer):
    axis: int = 1
    slice_dim: int | None = None
    slice_point: tuple[int, ...] = ()

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        axis = self.axis if self.slice_dim is None else self.slice_dim
        edges = itertools.pairwise([0, *self.slice_point, x.shape[axis]])
        equal = [x.shape[axis] // self.tops] * self.tops
        return x.split([end - start for start, end in edges] if self.slice_point else equal, axis)


class Crop(Layer):
    axis: int = 2
    offset: tuple[int, ...] = (0,)

    def forward(self, x: Tensor, reference: Tensor) -> Tensor:
        axes = range(x.ndim)[self.axis :]
        offsets = self.offset * len(axes) if len(self.offset) == 1 else self.offset
        for axis, offset in zip(axes, offsets, strict=True):
            x = x.narrow(axis, offset, reference.shape[axis])
        return x


class Tile(Layer):
    tiles: int
    axis: int = 1

    def forward(self, x: Tensor) -> Tensor:
        return x.repeat([self.tiles if n == self.axis % x.ndim else 1 for n in range(x.ndim)])


class BatchReindex(Layer):
    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        return x[ids.long()]


class Filter(Layer):
    def forward(self, *bottoms: Tensor) -> list[Tensor]:
        return [x[bottoms[-1].flatten() != 0] for x in bottoms[:-1]]


class Split(Layer):
    def forward(self, x: Tensor) -> list[Tensor]:
        return [x] * self.tops


class Parameter(Layer):
    shape: Shape = ()

    def weight_shapes(self, rank: int) -> Shapes:
        return {"weight": self.shape}

    def forward(self) -> Tensor:
        return self.weight


class _Filled(Layer):
    """A constant blob with one value everywhere."""

    block, learns = "filled", False
    shape: Shape = ()
    value: float = 0.0

    def __init__(self, settings: Block, bottoms: int, tops: int) -> None:
        super().__init__(settings, bottoms, tops)
        self.register_buffer("weight", torch.tensor(self.value), persistent=False)

    def forward(self) -> Tensor:
        return self.weight.expand(self.shape)
