"""The constant tensors that ops hold."""

from __future__ import annotations

import functools
import math

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Array

_SMALL = 2**14


class Weight:
    """A float32 tensor that never changes. Ops that share a weight hold the same object.

    It may borrow the model's memory, until ``snapshot_weights`` copies it.
    """

    def __init__(self, values: Tensor | Array) -> None:
        self._tensor: Tensor | None = None
        self._array: Array | None = None
        if isinstance(values, Tensor):
            self._tensor = _as_float32(values)
        else:
            self._array = values.astype(np.float32, copy=False)
        self.shape, self.ndim = tuple(values.shape), values.ndim
        self.size = math.prod(self.shape)

    @property
    def tensor(self) -> Tensor:
        if self._tensor is None:
            self._tensor = torch.from_numpy(np.require(self.array, requirements="W"))
        return self._tensor

    @property
    def array(self) -> Array:
        if self._array is None:
            self._array = as_array(self.tensor)
        return self._array

    @functools.cached_property
    def is_finite(self) -> bool:
        if self.size > _SMALL:
            return is_finite(self.tensor)
        return bool(np.isfinite(self.array).all())  # NumPy starts sooner

    def scaled(self, factors: Array) -> Weight:
        """Multiply by float32 factors that broadcast to this shape."""
        return _ScaledWeight(self, factors)

    def copy_into(self, out: Array) -> None:
        out[...] = self.array

    def __repr__(self) -> str:
        return f"<{'x'.join(map(str, self.shape)) or 'scalar'}>"


class _ScaledWeight(Weight):
    """A product that is computed as it is copied, so that folding a norm takes no memory."""

    def __init__(self, base: Weight, factors: Array) -> None:
        self._base, self._factors = base, factors
        self.shape, self.ndim, self.size = base.shape, base.ndim, base.size

    @property
    def tensor(self) -> Tensor:
        return torch.from_numpy(self.array)

    @property
    def array(self) -> Array:
        return np.multiply(self._base.array, self._factors, order="C")

    def copy_into(self, out: Array) -> None:
        if isinstance(self._base, _ScaledWeight):
            self._base.copy_into(out)
            out *= self._factors
        else:
            np.multiply(self._base.array, self._factors, out=out)


def as_array(tensor: Tensor) -> Array:
    """View a tensor as a read-only array. ``Tensor.numpy`` would stop it from being resized."""
    array = np.from_dlpack(_plain(tensor))
    array.flags.writeable = False
    return array


def is_finite(tensor: Tensor) -> bool:
    return not tensor.numel() or all(map(math.isfinite, without_repeats(tensor).aminmax()))


def without_repeats(tensor: Tensor) -> Tensor:
    """Undo ``expand``: give size 1 to each axis that only repeats the same memory."""
    return tensor[tuple(slice(None if step else 1) for step in tensor.stride())]


def _plain(tensor: Tensor) -> Tensor:
    is_plain = type(tensor) is Tensor and tensor.is_cpu and not tensor.requires_grad
    return tensor if is_plain and not tensor.is_neg() else tensor.detach().cpu().resolve_neg()


def _as_float32(tensor: Tensor) -> Tensor:
    tensor = _plain(tensor)
    if tensor.dtype == torch.float32:
        return tensor
    return without_repeats(tensor).float().expand(tensor.shape)


def optional_tensor(weight: Weight | None) -> Tensor | None:
    return None if weight is None else weight.tensor
