"""Each kind of op, applied to views. It becomes the same op on the axis where its data lies."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...convert import primitives as p
from ...convert.builder import apply, builder, weight_of
from ...convert.primitives.indexing import positions
from ...convert.value import Value, as_value
from ...diagnostics.limits import check_helper
from ...ir import Op, Shape, ops
from ...ir.op import Elementwise
from ...ir.shapes import common_shape, resized
from ..lacks import ACROSS_BATCH, Lacking, lack_of
from .kinds import Dense
from .views import BATCH, CHANNELS, HEIGHT, WIDTH, Digit, Digits, View, in_memory_order

Operand = View | Tensor
_POINTWISE = (1, 1), (1, 1), (0, 0)  # kernel, stride and padding


def on_views(op: Op, *operands: Operand) -> View | list[View]:
    """Build the nodes for an op. Raises ``Lacking`` if it has no form on maps."""
    if isinstance(op, (ops.Broadcasting, ops.Eltwise)):
        return _broadcast(op, operands)
    views = [x for x in operands if isinstance(x, View)]
    if isinstance(op, ops.Concat) and len(views) == len(operands):
        return _concat(views, op.axis)
    if len(operands) != 1 or not views:
        raise Lacking(lack_of(ops.Constant if isinstance(op, ops.Concat) else type(op)))
    (x,) = views
    match op:
        case ops.Dropout():
            return x
        case ops.Reshape() | ops.Flatten():
            return replace(x, origin=builder().origin).reshaped(op.infer(x.shape))
        case ops.Transpose():
            return View(x.map, tuple(x.axes[axis] for axis in op.order), builder().origin)
        case ops.Scale() | ops.Bias() | ops.BatchNorm() | ops.PReLU():
            return _with_constants(op, x)
        case Elementwise():
            return replace(x, map=apply(op, x.map))
        case ops.Softmax() | ops.LogSoftmax():
            x, digit = _alone(x, op.axis)
            return replace(x, map=apply(replace(op, axis=digit.axis), x.map))
        case ops.Slice() | ops.Narrow() | ops.Gather():
            return _select(op, x)
        case ops.Tile():
            return _tile(x, op.axis, op.count)
        case ops.Pad() | ops.ZeroPad() | ops.Crop():
            return _pad(x, op.margins, op.value if isinstance(op, ops.Pad) else 0.0)
        case ops.Reduce():
            return _reduce(op, x)
        case ops.MatMulOnAxis():
            x, digit = x.with_one_digit(op.axis)
            return x.after(_times(x, digit, op.matrix.tensor), op.axis, digit)
        case ops.InnerProduct():
            return _fully_connected(op, x)
        case ops.Sliding() if len(op.kernel) > 2:
            raise Lacking("a convolution over three axes")
        case ops.Sliding() | ops.Pool() | ops.Pooling() | ops.Resize() | ops.Im2col():
            return _spatial(op, x)
        case ops.DepthToSpace() | ops.LRN():
            return _spatial(op, x)
    raise Lacking(lack_of(type(op)))


def _alone(x: View, axis: int) -> tuple[View, Digit]:
    """Give an axis of the tensor an axis of the map to itself."""
    x, digit = x.with_one_digit(axis)
    if x.fills(axis, digit.axis):
        return x, digit
    return x.moved({digit.axis: axis}), digit._replace(step=1)


def _spatial(op: Op, x: View) -> View:
    """Apply an op that needs channels, height and width. It turns with a map that is turned."""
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
    """Use a convolution whose kernel covers the axes of the map on which the inputs lie."""
    x = x.reshaped((*x.shape[: op.axis], op.weight.shape[1]))
    places = {CHANNELS, *(digit.axis for digit in x.axes[-1])}
    if BATCH in places or {d for place in places for d in x.on(place)} != set(x.axes[-1]):
        x, places = x.moved({CHANNELS: op.axis}), {CHANNELS}
    digits = x.axes[-1]
    columns = op.weight.tensor.reshape(-1, *(digit.size for digit in digits))
    columns = columns.permute(0, *(1 + digits.index(d) for d in in_memory_order(digits)))
    kernel = [x.map.shape[place] if place in places else 1 for place in (CHANNELS, HEIGHT, WIDTH)]
    kind = Dense if tuple(kernel) == x.map.shape[1:] else ops.Convolution
    result = apply(kind(weight_of(columns.reshape(-1, *kernel)), op.bias), x.map)
    outputs = (Digit(op.num_output, CHANNELS, 1),) * (op.num_output > 1)
    return View(result, (*x.axes[:-1], outputs), x.origin)


def _with_constants(op: ops.Scale | ops.Bias | ops.BatchNorm | ops.PReLU, x: View) -> View:
    """Apply an op that has one constant per position on some axes, which must be the channels."""
    axis, span = getattr(op, "axis", 1), op.weights[0].shape
    if span:
        if any(d.axis != CHANNELS for digits in x.axes[axis:][: len(span)] for d in digits):
            if len(span) > 1:
                raise Lacking("a constant that varies along more than the channels")
            x = x.moved({CHANNELS: axis})
        if len(span) > 1 or not x.fills(axis, CHANNELS):
            shape = (*[1] * axis, *span, *[1] * (len(x.axes) - axis - len(span)))
            op = op.map_weights(
                lambda w: weight_of(_arranged(w.tensor.reshape(shape), x, {CHANNELS}).flatten())
            )
        op = replace(op, axis=1) if isinstance(op, (ops.Scale, ops.Bias)) else op
    return replace(x, map=apply(op, x.map))


def _arranged(constant: Tensor, x: View, places: set[int]) -> Tensor:
    """Lay a constant out as ``x`` is, whole along these axes of the map and 1 along the others."""
    digits = x.digits
    whole = constant.expand(x.shape).reshape([digit.size for digit in digits])
    part = whole[tuple(slice(None if digit.axis in places else 1) for digit in digits)]
    part = part.permute([digits.index(digit) for digit in in_memory_order(digits)])
    return part.reshape([size if n in places else 1 for n, size in enumerate(x.map.shape)])


def _broadcast(op: Op, operands: Sequence[Operand]) -> View:
    """Lay all operands out as the largest is. An axis of a map repeats whole, or not at all."""
    shape = common_shape(*(tuple(x.shape) for x in operands))
    ranked = [
        replace(x, axes=((),) * (len(shape) - len(x.axes)) + x.axes) if isinstance(x, View) else x
        for x in operands
    ]
    largest = lead = max((x for x in ranked if isinstance(x, View)), key=lambda x: x.map.size)
    for axis, size in enumerate(shape):
        lead = _tile(lead, axis, size // lead.shape[axis])
    values = [lead.map if x is largest else _beside(x, lead) for x in ranked]
    return replace(lead, map=apply(op, *values))


def _beside(x: Operand, lead: View) -> Value:
    if isinstance(x, Tensor):
        if as_value(x).number is not None:
            return as_value(x.reshape(-1)[0] if x.numel() == 1 else x[(0,) * x.ndim])
        sizes = (1,) * (len(lead.axes) - x.ndim) + tuple(x.shape)
        return as_value(_arranged(x, lead, _places(lead, sizes)))
    if x.map.shape[0] != lead.map.shape[0]:
        raise Lacking(ACROSS_BATCH)
    while missing := [
        (axis, digit.axis)
        for axis, digits in enumerate(lead.axes)
        for digit in digits
        if not x.axes[axis] and digit.axis in _places(lead, x.shape)
    ]:
        axis, place = missing[0]
        x = _tile(x, axis, lead.shape[axis], place)
    return x.like(lead.axes).map


def _places(x: View, sizes: Shape) -> set[int]:
    """Find the axes of the map along which a tensor of these sizes varies."""
    return {d.axis for digits, size in zip(x.axes, sizes, strict=True) if size > 1 for d in digits}


def _concat(parts: Sequence[View], axis: int) -> View:
    longest = max(parts, key=lambda part: part.shape[axis])
    lead, digit = longest.with_one_digit(axis)
    if not _is_outermost(lead, digit):
        lead, digit = _alone(lead, axis)

    def template(part: View) -> tuple[Digits, ...]:
        own = digit._replace(size=part.shape[axis])
        return (*lead.axes[:axis], (own,), *lead.axes[axis + 1 :])

    maps = [lead.map if part is longest else part.like(template(part)).map for part in parts]
    joined = lead.after(apply(ops.Concat(digit.axis), *maps), axis, digit)
    return replace(joined, origin=None if joined.is_its_map else lead.origin or builder().origin)


def _is_outermost(x: View, digit: Digit) -> bool:
    return digit.size * digit.step == x.map.shape[digit.axis]


def _picked(x: View, digit: Digit, picks: Tensor) -> Value:
    places = positions((x.map.shape[digit.axis],)).reshape(-1, digit.size, digit.step)
    return p.gather(x.map, digit.axis, places[:, picks].flatten().tolist())


def _times(x: View, digit: Digit, matrix: Tensor) -> Value:
    """Apply a matrix along one digit."""
    length = x.map.shape[digit.axis]
    if length > digit.size:
        check_helper(length, length // digit.size, len(matrix))
        outer, inner = torch.eye(length // digit.size // digit.step), torch.eye(digit.step)
        matrix = outer.kron(matrix.float().contiguous()).kron(inner)
    return p.along(x.map, digit.axis, matrix)


def _select(op: ops.Slice | ops.Narrow | ops.Gather, x: View) -> list[View]:
    x, digit = x.with_one_digit(op.axis)
    if _is_outermost(x, digit) and isinstance(op, ops.Slice):
        parts = p.split(x.map, digit.axis, [size * digit.step for size in op.sizes])
    elif _is_outermost(x, digit) and isinstance(op, ops.Narrow):
        parts = [p.narrow(x.map, digit.axis, op.start * digit.step, op.length * digit.step)]
    else:
        indices = op.outputs(positions(resized((1,) * len(x.axes), op.axis, digit.size)))
        parts = [_picked(x, digit, picks.flatten()) for picks in indices]
    return [x.after(part, op.axis, digit) for part in parts]


def _tile(x: View, axis: int, count: int, spare: int | None = None) -> View:
    if count == 1:
        return x
    x, digit = x.with_one_digit(axis, spare)
    if _is_outermost(x, digit):
        return x.after(p.tile(x.map, digit.axis, count), axis, digit)
    return x.after(_picked(x, digit, torch.arange(digit.size).repeat(count)), axis, digit)


def _pad(x: View, margins: ops.Margins, value: float) -> View:
    padded = {axis: m for axis, m in enumerate(margins, len(x.axes) - len(margins)) if any(m)}
    for axes in [list(padded)] if x.is_its_map and x.shape == x.map.shape else zip(padded):
        amounts, digits = [(0, 0)] * 4, {}
        for axis in axes:
            x, digits[axis] = _alone(x, axis)
            amounts[digits[axis].axis] = padded[axis]
        result = apply(ops.Pad(tuple(amounts), value), x.map)
        axes_after = list(x.axes)
        for axis, (_, place, _) in digits.items():
            axes_after[axis] = (Digit(result.shape[place], place, 1),) * (result.shape[place] > 1)
        x = View(result, tuple(axes_after), x.origin)
    return x


def _reduce(op: ops.Reduce, x: View) -> View:
    """Reduce whole axes of the map at once, and then any digit that shares its axis."""
    shape = op.infer(x.shape)
    reduced = set(itertools.chain(*x.axes[op.axis : op.last + 1]))
    if any(digit.axis == BATCH for digit in reduced):
        raise Lacking(ACROSS_BATCH)
    whole = [n for n in (CHANNELS, HEIGHT, WIDTH) if x.on(n) and reduced.issuperset(x.on(n))]
    held = x.map
    for run in filter(None, ([n for n in whole if n > CHANNELS], whole[: CHANNELS in whole])):
        held = apply(replace(op, axis=run[0], last=run[-1]), held)
    shared = [digit for digit in x.digits if digit in reduced and digit.axis not in whole]
    kept = [tuple(d for d in digits if d not in reduced) for digits in x.axes]
    x = View(held, (*kept, *zip(shared)), x.origin)
    for axis in range(len(shape), len(x.axes)):
        (digit,) = x.axes[axis]
        if op.method == "MAX":
            members = (_picked(x, digit, pick) for pick in torch.arange(digit.size)[:, None])
            held = functools.reduce(p.maximum, members)
        else:
            share = 1 / digit.size if op.method == "MEAN" else 1.0
            held = _times(x, digit, torch.full((1, digit.size), share))
        x = x.after(held, axis, digit)
    return replace(x, axes=x.axes[: len(shape)])
