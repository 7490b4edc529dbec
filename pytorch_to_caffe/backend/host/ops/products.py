"""Matrix products, convolutions and recurrent layers."""

from __future__ import annotations

import math

from ....ir import Shape, Weight, ops
from ....ir.shapes import split_sizes
from ..writer import Setting, Sizes, T, Writer
from .elementwise import aligned
from .table import writes


def _biased(w: Writer[T], x: T, bias: Weight | None, axis: int) -> T:
    return x if bias is None else w.formula("{} + {}", x, aligned(w, "bias", bias.tensor, axis, x))


def _linear(w: Writer[T], x: T, weight: Weight, bias: Weight | None) -> T:
    """Compute ``x @ weight.T + bias``, as one matrix with a row for each vector in ``x``."""
    rows = w.reshape(x, (math.prod(x.shape) // weight.shape[1], weight.shape[1]))
    return _biased(w, w.matmul(rows, w.constant("weight", weight.tensor.T)), bias, 1)


@writes(ops.MatMul)
def matmul(w: Writer[T], op: ops.MatMul, a: T, b: T) -> T:
    return w.matmul(a, b)


@writes(ops.InnerProduct)
def inner_product(w: Writer[T], op: ops.InnerProduct, x: T) -> T:
    return w.reshape(_linear(w, x, op.weight, op.bias), op.infer(x.shape))


@writes(ops.MatMulOnAxis)
def matmul_on_axis(w: Writer[T], op: ops.MatMulOnAxis, x: T) -> T:
    sizes = split_sizes(x.shape, op.axis)
    if sizes[2] == 1:
        return w.reshape(_linear(w, x, op.matrix, None), op.infer(x.shape))
    product = w.matmul(w.constant("matrix", op.matrix.tensor), w.reshape(x, sizes))
    return w.reshape(product, op.infer(x.shape))


@writes(ops.Convolution, ops.Deconvolution)
def convolution(w: Writer[T], op: ops.Sliding, x: T) -> T:
    (shape,), (stride, pad, dilation, groups) = op.output_shapes(x.shape), op.window
    forward = isinstance(op, ops.Convolution)
    if forward and max(*op.kernel, *stride) == 1 and not any(pad):
        matrices = w.constant("weight", op.weight.tensor.reshape(groups, -1, op.weight.shape[1]))
        columns = w.reshape(x, (shape[0], groups, op.weight.shape[1], math.prod(shape[2:])))
        return _biased(w, w.reshape(w.matmul(matrices, columns), shape), op.bias, 1)

    def in_3d(sizes: Shape, default: int = 1) -> Shape:
        return (default,) * (3 - len(sizes)) + sizes

    def volume(sizes: Shape) -> Shape:
        return sizes[:2] + in_3d(sizes[2:])

    weight = w.constant("weight", op.weight.tensor.reshape(volume(op.weight.shape)))
    window = in_3d(stride), in_3d(pad, 0), in_3d(dilation), groups
    sizes = Sizes([volume(x.shape), in_3d(op.kernel)])
    arguments = w.reshape(x, volume(x.shape)), weight, volume(shape), *window, sizes
    result = w.call("convolve" if forward else "deconvolve", volume(shape), *arguments)
    return _biased(w, w.reshape(result, shape), op.bias, 1)


@writes(ops.Recurrent)
def recurrent(w: Writer[T], op: ops.Recurrent, x: T, *states: T) -> list[T]:
    """Compute the input's share of the gates at once, and leave the steps to a kernel."""
    (steps, batch, _), (gates, size) = x.shape, op.hidden_weight.shape
    from_input = w.reshape(_linear(w, x, op.input_weight, op.input_bias), (steps, batch, gates))
    settings: list[T | Setting] = [
        _transposed(w, "hidden_weight", op.hidden_weight),
        _transposed(w, "hidden_bias", op.hidden_bias),
    ]
    kernel, sizes = op.cell.partition("_")[0], [steps, batch, size]
    if kernel == "lstm":
        settings.append(_transposed(w, "projection", op.projection))
        sizes.append(gates // 4)
    elif kernel == "rnn":
        settings.append(int(op.cell == "rnn_relu"))
    # The kernel also gives the last step's gates, which is the memory that C works in.
    shapes = [*op.infer(x.shape, *(state.shape for state in states)), (batch, gates)]
    arguments = from_input, *states, *settings, int(op.backward), Sizes(sizes)
    return w.calls(kernel, shapes, *arguments)[:-1]


def _transposed(w: Writer[T], role: str, weight: Weight | None) -> T | None:
    return None if weight is None else w.constant(role, weight.tensor.t())
