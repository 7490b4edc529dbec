"""Matrix products, of activations too."""

from __future__ import annotations

import math

import torch

from ...diagnostics.limits import check_helper
from ...ir.shapes import common_shape
from ..builder import builder, has_layer, layer, primitive
from ..value import Value
from .layout import expand, move_axis, reshape
from .reductions import total
from .weighted import along, convolve, linear

_SMALL_PRODUCT = 2**15  # multiplications; up to here the plain form is as quick


@primitive(torch.matmul)
def matmul(a: Value, b: Value) -> Value:
    """``torch.matmul``"""
    if b.ndim == 1:
        return reshape(matmul(a, reshape(b, (-1, 1))), a.shape[:-1])
    if b.is_constant and b.ndim == 2:
        return linear(a, b.tensor.T)
    if a.ndim == 1:
        return reshape(matmul(reshape(a, (1, -1)), b), (*b.shape[:-2], b.shape[-1]))
    if a.is_constant and a.ndim == 2:
        return along(b, b.ndim - 2, a.tensor)
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    if b.ndim == 2:  # all of a's rows meet the same matrix
        product = batched_product(reshape(a, (1, -1, depth)), reshape(b, (1, depth, columns)))
    else:
        a, b = (reshape(expand(x, batch + x.shape[-2:]), (-1, *x.shape[-2:])) for x in (a, b))
        product = batched_product(a, b)
    return reshape(product, (*batch, rows, columns))


@primitive()
def batched_product(a: Value, b: Value) -> Value:
    """(G, M, K) by (G, K, N)."""
    (groups, rows, depth), columns = a.shape, b.shape[2]
    shape = (groups, rows, columns)
    if a.is_constant:
        kernel = a.tensor.reshape(groups * rows, depth, 1, 1)
        return reshape(convolve(reshape(b, (1, -1, 1, columns)), kernel, groups=groups), shape)
    if b.is_constant:
        return move_axis(batched_product(move_axis(b, 1, 2), move_axis(a, 1, 2)), 1, 2)
    if math.prod(shape) * depth > _SMALL_PRODUCT and has_layer("Parameter"):
        return reshape(_convolve_with_activation(a, b), shape)
    check_helper(*shape, depth)
    terms = reshape(a, (groups, rows, depth, 1)) * reshape(b, (groups, 1, depth, columns))
    return reshape(total(terms, [2]), shape)


def _convolve_with_activation(a: Value, b: Value) -> Value:
    """A grouped 1x1 Convolution, whose weights each pass overwrites with ``a``.

    A Parameter layer's top is its weights, so an in-place Eltwise on that top writes them, and
    the Convolution shares them by name.
    """
    (groups, rows, depth), columns = a.shape, b.shape[2]
    kernel, image = reshape(a, (groups * rows, depth, 1, 1)), reshape(b, (1, -1, 1, columns))
    layers = builder().layers
    weights = layer("Parameter", shape=kernel.shape, verbatim=True)
    owner = layers[-1]
    owner.lends = True
    written = layer("Eltwise", weights, kernel, operation="SUM", coeff=[0.0, 1.0], verbatim=True)
    layers[-1].in_place = True
    builder().add("Silence", [written], [], {}, verbatim=True)
    product = layer(
        "Convolution",
        image,
        shape=(1, groups * rows, 1, columns),
        verbatim=True,
        num_output=groups * rows,
        bias_term=False,
        kernel_size=(1, 1),
        group=groups,
    )
    layers[-1].lender = owner
    return product
