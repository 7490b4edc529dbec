"""Applies each op type to views. It becomes the same op on the axis where its data lies."""

from __future__ import annotations

from dataclasses import replace

from ...ir import Op, ops
from ...ir.builder import apply, builder, weight_of
from ...ir.op import Elementwise
from ..lacks import ACROSS_BATCH, Lacking, lack_of
from .op_types import Dense
from .view_arithmetic import broadcast, with_constants
from .view_axes import alone, as_part, concat, pad, reduce, select, tile, times
from .views import BATCH, CHANNELS, HEIGHT, WIDTH, Digit, Operand, View, in_memory_order, one_digit

_SPATIAL = (ops.Sliding, ops.Pool, ops.Pooling, ops.Resize, ops.Im2col, ops.DepthToSpace, ops.LRN)
_POINTWISE = (1, 1), (1, 1), (0, 0)  # kernel, stride and padding


def on_views(op: Op, *operands: Operand) -> View | list[View]:
    """Build the nodes for an op. Raises ``Lacking`` if it has no form on feature maps."""
    if isinstance(op, (ops.Broadcasting, ops.Eltwise)):
        return broadcast(op, operands)
    views = [x for x in operands if isinstance(x, View)]
    if isinstance(op, ops.Concat) and views:
        return concat([as_part(x, views[0], op.axis) for x in operands], op.axis)
    if len(operands) != 1 or not views:
        raise Lacking(lack_of(type(op)))
    (x,) = views
    match op:
        case ops.Dropout():
            return x
        case ops.Reshape() | ops.Flatten():
            return replace(x, origin=builder().origin).reshaped(op.infer(x.shape))
        case ops.Transpose():
            return View(x.map, tuple(x.axes[axis] for axis in op.order), builder().origin)
        case ops.Scale() | ops.Bias() | ops.BatchNorm() | ops.PReLU():
            return with_constants(op, x)
        case Elementwise():
            return replace(x, map=apply(op, x.map))
        case ops.Softmax() | ops.LogSoftmax():
            x, digit = alone(x, op.axis)
            return replace(x, map=apply(replace(op, axis=digit.axis), x.map))
        case ops.Slice() | ops.Narrow() | ops.Gather():
            return select(op, x)
        case ops.Tile():
            return tile(x, op.axis, op.count)
        case ops.Pad() | ops.ZeroPad() | ops.Crop():
            return pad(x, op.margins, op.value if isinstance(op, ops.Pad) else 0.0)
        case ops.Reduce():
            return reduce(op, x)
        case ops.MatMulOnAxis():
            x, digit = x.with_one_digit(op.axis)
            return x.after(times(x, digit, op.matrix.tensor), op.axis, digit)
        case ops.InnerProduct():
            return _fully_connected(op, x)
        case ops.Sliding() if len(op.kernel) > 2:
            raise Lacking("a convolution over three axes")
        case _ if isinstance(op, _SPATIAL):
            return _spatial(op, x)
    raise Lacking(lack_of(type(op)))


def _spatial(op: Op, x: View) -> View:
    """Apply an op that needs channels, height and width. It turns if the feature map is turned."""
    if isinstance(op, ops.Convolution) and (op.kernel, *op.window[:2]) == _POINTWISE:
        x = x.moved({CHANNELS: 1})
        return x.after(apply(op, x.map), 1, Digit(x.shape[1], CHANNELS, 1))
    places = {digit.axis for digit in x.axes[2]}, {digit.axis for digit in x.axes[3]}
    is_turned = HEIGHT not in places[0] and WIDTH not in places[1]
    is_turned &= WIDTH in places[0] or HEIGHT in places[1]
    turned = _turned(op) if is_turned else None
    order = (0, 1, 3, 2) if turned else (0, 1, 2, 3)
    x = x.moved({place: order[place] for place in (CHANNELS, HEIGHT, WIDTH)})
    if not x.fills(0, BATCH):
        raise Lacking(ACROSS_BATCH)
    result = apply(turned or op, x.map)
    axes = View.of(result, result.shape).axes
    return View(result, tuple(axes[place] for place in order), x.origin if turned else None)


def _turned(op: Op) -> Op | None:
    """Make the op that does the same with height and width swapped."""
    match op:
        case ops.Sliding(window=(stride, pad, dilation, groups)):
            window = ops.Window(stride[::-1], pad[::-1], dilation[::-1], groups)
            return replace(op, weight=weight_of(op.weight.tensor.mT), window=window)
        case ops.Pool():
            return ops.Pool(op.method, *(n[::-1] for n in (op.kernel, op.stride, op.pad, op.size)))
        case ops.Resize():
            return replace(op, size=op.size[::-1], scales=op.scales[::-1])
    return None


def _fully_connected(op: ops.InnerProduct, x: View) -> View:
    """Use a convolution whose kernel covers the axes of the feature map on which the inputs lie."""
    x = x.reshaped((*x.shape[: op.axis], op.weight.shape[1]))
    places = {CHANNELS, *(digit.axis for digit in x.axes[-1])}
    if BATCH in places or {d for place in places for d in x.on(place)} != set(x.axes[-1]):
        x, places = x.moved({CHANNELS: op.axis}), {CHANNELS}
    digits = x.axes[-1]
    columns = op.weight.tensor.reshape(-1, *(digit.size for digit in digits))
    columns = columns.permute(0, *(1 + digits.index(d) for d in in_memory_order(digits)))
    kernel = [x.map.shape[place] if place in places else 1 for place in (CHANNELS, HEIGHT, WIDTH)]
    op_type = Dense if tuple(kernel) == x.map.shape[1:] else ops.Convolution
    result = apply(op_type(weight_of(columns.reshape(-1, *kernel)), op.bias), x.map)
    return View(result, (*x.axes[:-1], one_digit(op.num_output, CHANNELS)), x.origin)
