"""Products with constant weights."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .. import Shape, ops
from ..builder import apply, optional_weight, weight_of
from ..value import Value


def linear(x: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
    """Compute ``x @ weight.T + bias``."""
    return apply(ops.InnerProduct(weight_of(weight), optional_weight(bias), x.ndim - 1), x)


def along(x: Value, axis: int, matrix: Tensor) -> Value:
    """Apply a matrix of shape (outputs, inputs) along one axis."""
    if (x.ndim, axis) == (4, 1):
        return convolve(x, matrix[:, :, None, None])
    return apply(ops.MatMulOnAxis(axis, weight_of(matrix)), x)


def convolve(
    x: Value, weight: Tensor, bias: Tensor | None = None, *window: Any, **named: Any
) -> Value:
    """Convolve two or three axes. The other arguments are stride, pad, dilation and groups."""
    return _slide(ops.Convolution, x, weight, bias, ops.Window(*window, **named))


def deconvolve(
    x: Value, weight: Tensor, bias: Tensor | None = None, *window: Any, **named: Any
) -> Value:
    """Compute a transposed ``convolve``."""
    return _slide(ops.Deconvolution, x, weight, bias, ops.Window(*window, **named))


def _slide(
    op_type: type[ops.Sliding], x: Value, weight: Tensor, bias: Tensor | None, window: ops.Window
) -> Value:
    stride, pad, dilation, groups = window
    # Where the kernel is 1 any dilation will do, and only equal ones are portable.
    used = {d for k, d in zip(weight.shape[2:], dilation, strict=True) if k > 1} or {1}
    dilation = tuple(used) * len(dilation) if len(used) == 1 else tuple(dilation)
    window = ops.Window(tuple(stride), tuple(pad), dilation, groups)
    return apply(op_type(weight_of(weight), optional_weight(bias), window), x)


def undilated(weight: Tensor, dilation: Shape) -> Tensor:
    """Write out the gaps of a dilated kernel as zeros."""
    sizes = [d * (k - 1) + 1 for k, d in zip(weight.shape[2:], dilation, strict=True)]
    dense = weight.new_zeros(*weight.shape[:2], *sizes)
    dense[tuple(slice(None, None, step) for step in (1, 1, *dilation))] = weight
    return dense
