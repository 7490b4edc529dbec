"""One view of every layer that multiplies by weights: a matrix for each group of channels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ir import Node, Op, Shape, Weight, ops


@dataclass(frozen=True)
class Linear:
    """A Convolution, a Deconvolution, an InnerProduct, or a Scale per channel."""

    op: ops.Weighted | ops.Scale
    input_shape: Shape

    @classmethod
    def of(cls, node: Node) -> Linear | None:
        match op := node.op:
            case ops.Sliding() if len(op.kernel) == 2:
                return cls(op, node.inputs[0].shape)
            case ops.InnerProduct(axis=1) | ops.Scale(is_per_channel=True):
                return cls(op, node.inputs[0].shape)
        return None

    @classmethod
    def fitted(cls, node: Node) -> Linear | None:
        """The same, but only for a layer whose weights tuning may change."""
        layer = cls.of(node)
        return layer if layer and node.op.is_editable and layer.picks is None else None

    @property
    def groups(self) -> int:
        if isinstance(self.op, ops.Scale):
            return self.input_shape[1]
        return self.op.window.groups if isinstance(self.op, ops.Sliding) else 1

    @property
    def matrix(self) -> Tensor:
        """The weights as (groups, outputs, columns). A channel's columns are next to each other."""
        if isinstance(self.op, ops.Scale):
            return self.op.scale.tensor.reshape(-1, 1, 1)
        weight = self.op.weight.tensor.unflatten(0, (self.groups, -1))
        if isinstance(self.op, ops.Deconvolution):
            weight = weight.transpose(1, 2).flip(3, 4)
        return weight.flatten(2)

    @property
    def by_channel(self) -> Tensor:
        """The weights as (groups, outputs, input channels, taps)."""
        return self.matrix.unflatten(2, (self.input_shape[1] // self.groups, -1))

    @property
    def bias(self) -> Tensor | None:
        bias = self.op.shift if isinstance(self.op, ops.Scale) else self.op.bias
        return None if bias is None else bias.tensor

    @property
    def picks(self) -> Tensor | None:
        """The input channel of each output, if the layer only copies values, as a helper does."""
        if self.bias is not None or not isinstance(self.op, ops.Sliding):
            return None
        weights = self.by_channel
        groups, _, channels, _ = weights.shape
        used = weights.amax(3)
        if not ((used.sum(2) == 1).all() and ((weights == 0) | (weights == 1)).all()):
            return None
        return (used.argmax(2) + channels * torch.arange(groups)[:, None]).flatten()

    def with_values(self, matrix: Tensor, bias: Tensor | None) -> Op:
        """Make the same layer with other weights, in either of the two layouts above."""
        op, shift = self.op, None if bias is None else Weight(bias.flatten())
        if isinstance(op, ops.Scale):
            return replace(op, scale=Weight(matrix.flatten()), shift=shift)
        if isinstance(op, ops.Deconvolution):
            matrix = matrix.reshape(*matrix.shape[:2], -1, *op.kernel).flip(3, 4).transpose(1, 2)
        return replace(op, weight=Weight(matrix.reshape(op.weight.shape).contiguous()), bias=shift)

    def with_added_bias(self, amounts: Tensor) -> Op:
        bias = Weight(amounts.flatten() + (0 if self.bias is None else self.bias))
        if isinstance(self.op, ops.Scale):
            return replace(self.op, shift=bias)
        return replace(self.op, bias=bias)

    def rescaled(self, inputs: Tensor, outputs: Tensor) -> Op:
        """Make the layer that takes and gives each channel multiplied by these factors."""
        rows, columns = outputs.reshape(self.groups, -1, 1), inputs.reshape(self.groups, 1, -1)
        weights = self.by_channel * (rows / columns)[..., None]
        return self.with_values(weights, None if self.bias is None else self.bias * outputs)

    def columns_at(self, x: Tensor, places: Tensor) -> Tensor:
        """Gather what the matrix multiplies for some output places, as (all columns, places)."""
        op = self.op
        if isinstance(op, ops.InnerProduct):
            return x.flatten(1)[places].T
        if not isinstance(op, ops.Sliding):
            return channels_at(x, places)
        stride, pad, dilation, _ = op.window
        spans = [d * (k - 1) + 1 for d, k in zip(dilation, op.kernel, strict=True)]
        if isinstance(op, ops.Deconvolution):  # it is a convolution of a map with gaps
            sizes = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], stride, strict=True)]
            spread = x.new_zeros(*x.shape[:2], *sizes)
            spread[:, :, :: stride[0], :: stride[1]] = x
            x, stride = spread, (1, 1)
            pad = tuple(span - 1 - margin for span, margin in zip(spans, pad, strict=True))
        if any(pad):
            x = F.pad(x, [pad[1], pad[1], pad[0], pad[0]])
        # Each element's own index, seen through the same windows.
        indices = torch.arange(places_in(x.shape)).reshape(len(x), *x.shape[2:])
        windows = indices.unfold(1, spans[0], stride[0]).unfold(2, spans[1], stride[1])
        _, height, width, *_ = windows.shape
        picked = windows[places // (height * width), places // width % height, places % width]
        taps = picked[:, :: dilation[0], :: dilation[1]].flatten(1).T
        return channels_at(x, taps.flatten()).reshape(-1, len(places))


def places_in(shape: Shape | torch.Size) -> int:
    """Count the places of a blob, each of which holds one value per channel."""
    return math.prod(shape) // shape[1]


def channels_at(x: Tensor, places: Tensor) -> Tensor:
    """Gather the values at some places, as (channels, places)."""
    return planes(x).index_select(1, places)


def planes(x: Tensor) -> Tensor:
    """Arrange a blob as (channels, places)."""
    return x.detach().transpose(0, 1).reshape(x.shape[1], -1)


def by_channel(x: Tensor) -> Tensor:
    """Arrange a blob as (samples, channels, places)."""
    return x.reshape(*x.shape[:2], -1) if x.ndim > 1 else x.reshape(1, 1, -1)
