"""Products with constant weights."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor

from ...ir.shapes import Shape, convolved, deconvolved, on_each_axis
from ..builder import layer, primitive
from ..value import Value
from .layout import around, reshape, resized


class Window(NamedTuple):
    stride: Shape = (1, 1)
    pad: Shape = (0, 0)
    dilation: Shape = (1, 1)
    groups: int = 1

    def undilated(self) -> Window:
        return self._replace(dilation=(1,) * len(self.dilation))


@primitive(lambda x, weight, bias=None: x @ weight.float().T + (0 if bias is None else bias))
def linear(x: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
    """``x @ weight.T + bias``"""
    outputs = weight.shape[0]
    return layer(
        "InnerProduct",
        x,
        shape=(*x.shape[:-1], outputs),
        weights=[weight, bias],
        num_output=outputs,
        bias_term=bias is not None,
        axis=x.ndim - 1,
    )


@primitive()
def along(x: Value, axis: int, matrix: Tensor) -> Value:
    """Apply a matrix of shape (outputs, inputs) along one axis."""
    outer, count, inner = around(x, axis)
    kernel = matrix[:, :, None, None]
    if x.ndim == 4 and axis == 1:
        return convolve(x, kernel)
    if inner == 1:
        result = linear(reshape(x, x.shape[: axis + 1]), matrix)
    else:
        result = convolve(reshape(x, (outer, count, 1, inner)), kernel)
    return reshape(result, resized(x.shape, axis, len(matrix)))


def convolve(
    x: Value, weight: Tensor, bias: Tensor | None = None, *window: Any, **named: Any
) -> Value:
    """Over two or three axes, with PyTorch's weight layout. The rest are ``Window``'s fields."""
    return convolution(x, weight, bias, Window(*window, **named))


def deconvolve(
    x: Value, weight: Tensor, bias: Tensor | None = None, *window: Any, **named: Any
) -> Value:
    """A transposed ``convolve``."""
    return deconvolution(x, weight, bias, Window(*window, **named))


@primitive()
def convolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value:
    sizes = on_each_axis(convolved, x.shape[2:], weight.shape[2:], *window[:3])
    shape = (x.shape[0], weight.shape[0], *sizes)
    return _window_layer("Convolution", x, shape, weight, bias, window)


@primitive()
def deconvolution(x: Value, weight: Tensor, bias: Tensor | None, window: Window) -> Value:
    sizes = on_each_axis(deconvolved, x.shape[2:], weight.shape[2:], *window[:3])
    shape = (x.shape[0], weight.shape[1] * window.groups, *sizes)
    return _window_layer("Deconvolution", x, shape, weight, bias, window)


def undilated_deconvolution(
    x: Value, weight: Tensor, bias: Tensor | None, window: Window
) -> Value | None:
    """A spelling for targets whose Deconvolution cannot be trusted with a dilation."""
    if max(window.dilation) == 1:
        return None
    return deconvolution(x, undilated(weight, window.dilation), bias, window.undilated())


def undilated(weight: Tensor, dilation: Shape) -> Tensor:
    """The same kernel with its gaps written out as zeros."""
    sizes = [d * (k - 1) + 1 for k, d in zip(weight.shape[2:], dilation, strict=True)]
    dense = weight.new_zeros(*weight.shape[:2], *sizes)
    dense[tuple(slice(None, None, step) for step in (1, 1, *dilation))] = weight
    return dense


def _window_layer(
    type: str, x: Value, shape: Shape, weight: Tensor, bias: Tensor | None, window: Window
) -> Value:
    kernel = tuple(weight.shape[2:])
    # Where the kernel is 1 any dilation will do, and only equal ones are portable.
    used = {d for k, d in zip(kernel, window.dilation, strict=True) if k > 1} or {1}
    return layer(
        type,
        x,
        shape=shape,
        weights=[weight, bias],
        num_output=shape[1],
        bias_term=bias is not None,
        kernel_size=kernel,
        stride=tuple(window.stride),
        pad=tuple(window.pad),
        dilation=tuple(used) * len(kernel) if len(used) == 1 else tuple(window.dilation),
        group=window.groups,
    )
