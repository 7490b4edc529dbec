"""Matrix products, of activations too."""

from __future__ import annotations

from .. import ops
from ..builder import apply
from ..value import Value
from .layout import move_axis, reshape
from .weighted import along, linear


def matmul(a: Value, b: Value) -> Value:
    """Compute ``torch.matmul``."""
    if a.is_constant and b.is_constant:
        return apply(ops.MatMul(), a, b)
    if b.ndim == 1:
        return reshape(matmul(a, reshape(b, (-1, 1))), a.shape[:-1])
    if b.is_constant and b.ndim == 2:
        return linear(a, b.tensor.T)
    if a.ndim == 1:
        return reshape(matmul(reshape(a, (1, -1)), b), (*b.shape[:-2], b.shape[-1]))
    if a.is_constant and a.ndim == 2:
        return along(b, b.ndim - 2, a.tensor)
    return apply(ops.MatMul(), a, b)


def linear_of(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """Compute ``F.linear``, whose weight and bias may depend on the input."""
    plain_bias = bias is None or (bias.is_constant and bias.shape == weight.shape[:1])
    if weight.is_constant and weight.ndim == 2 and plain_bias:
        return linear(x, weight.tensor, None if bias is None else bias.tensor)
    product = matmul(x, move_axis(weight, 0, -1))
    return product if bias is None else product + bias
