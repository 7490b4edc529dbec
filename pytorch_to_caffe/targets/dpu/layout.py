"""Follows the layout in which the compiler holds each blob.

It turns every feature map into NHWC, and adds no transposes. A Permute brings a blob back into
Caffe's own order. From there on, layers that work on feature maps would misread it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from enum import Enum, auto

from ...ir import Blob, Graph, Node, Shape, ops
from ...ir.builder import apply
from ...ir.value import Value
from ...passes.legalize import Legalizer, keep, rewrite
from ...passes.legalize.legalizer import Replacement
from ..chips.op_types import Rearrange
from ..chips.shuffles import by_convolutions
from ..lacks import Lack
from .layers import DeephiResize, GSTiling

_ON_MAPS = (
    *(ops.Weighted, ops.Pooling, ops.Scale, ops.BatchNorm, ops.EltwiseSum),
    *(DeephiResize, GSTiling, ops.EltwiseProduct, ops.ScaleBy, ops.HardSigmoid),
)
_IN_ANY_LAYOUT = (ops.Concat, ops.Softmax, ops.ReLU, ops.LeakyReLU, ops.ReLU6)


class Layout(Enum):
    NHWC = auto()
    PERMUTED = auto()
    """In Caffe's order, but the compiler still numbers the axes as before the Permute."""
    PLAIN = auto()
    UNKNOWN = auto()
    """After a node that is refused, or the user's own."""


class _Stuck(Rearrange):
    """A move that must give a feature map, and is too large for convolutions. It is refused."""


def layouts(graph: Graph) -> dict[Blob, Layout]:
    found = dict.fromkeys(graph.inputs, Layout.NHWC)
    for node in graph.nodes:
        op, given = node.op, {found[blob] for blob in node.inputs}
        if isinstance(op, _ON_MAPS):
            layout = Layout.NHWC
        elif isinstance(op, ops.Transpose):
            layout = Layout.PERMUTED
        elif type(op) is Rearrange:
            layout = Layout.PLAIN
        elif isinstance(op, (ops.Reshape, ops.Flatten)):
            layout = Layout.UNKNOWN if Layout.UNKNOWN in given else Layout.PLAIN
        elif isinstance(op, _IN_ANY_LAYOUT):
            layout = Layout.PLAIN if Layout.PLAIN in given else min(given, key=list(Layout).index)
        else:
            layout = Layout.UNKNOWN
        found.update(dict.fromkeys(node.outputs, layout))
    return found


def needed_as_feature_maps(graph: Graph) -> set[Blob]:
    """Find the blobs that reach a layer which works on feature maps."""
    needed: set[Blob] = set()
    for node in reversed(graph.nodes):
        moves = isinstance(node.op, (Rearrange, ops.Reshape, *_IN_ANY_LAYOUT))
        passes_on = moves and node.output in needed
        if passes_on or isinstance(node.op, _ON_MAPS):
            needed.update(node.inputs)
    return needed


def keep_feature_maps(graph: Graph) -> None:
    """Move data by convolutions wherever a feature map is needed, or a Permute needs many axes."""
    needed = needed_as_feature_maps(graph)
    across = (n for n in graph.nodes if isinstance(n.op, ops.Softmax) and n.op.axis > 1)
    rewrite(graph, (node for node in across if node.output in needed), _softmax_on_channels)
    needed, layout = needed_as_feature_maps(graph), layouts(graph)
    moves: dict[Node, Replacement] = {}
    for node in graph.nodes:
        if isinstance(op := node.op, Rearrange):
            if node.output in needed:
                moves[node] = functools.partial(_convolved, _Stuck)
            elif layout[node.inputs[0]] is Layout.NHWC and len(op.order) > 4:
                moves[node] = functools.partial(_convolved, Rearrange)
    Legalizer(graph).replace(moves)


def _convolved(otherwise: type[Rearrange], op: Rearrange, x: Value) -> Value:
    moved = by_convolutions(op, x)
    return keep(otherwise(op.sizes, op.order, op.shape), x) if moved is None else moved


def _swapped(x: Value, a: int, b: int) -> Value:
    order = [{a: b, b: a}.get(axis, axis) for axis in (1, 2, 3)]
    shape = tuple(x.shape[axis] for axis in order)
    return apply(Rearrange.of(x.shape[1:], tuple(axis - 1 for axis in order), shape), x)


def _softmax_on_channels(op: ops.Softmax, x: Value) -> Value:
    return _swapped(apply(ops.Softmax(1), _swapped(x, 1, op.axis)), 1, op.axis)


def leave_feature_maps(graph: Graph) -> None:
    """Write the moves that are left, all near the outputs, as Permute and Reshape."""
    layout = layouts(graph)
    turned = [
        node
        for node in graph.nodes
        if isinstance(op := node.op, ops.Softmax) and not _on_last_axis(op, node, layout)
    ]
    rewrite(graph, turned, _softmax_on_last_axis)
    layout, readers = layouts(graph), graph.readers()

    def plain(node: Node) -> Replacement:
        maps = [layout[blob] is not Layout.PLAIN for blob in node.inputs]

        def lower(op: Rearrange | ops.Concat, *inputs: Value) -> Value:
            if isinstance(op, Rearrange):
                return _permuted(op, inputs[0], maps[0], bool(readers[node.output]))
            parts = (
                _permuted(Rearrange.of(x.shape[1:], (0, 1, 2), x.shape[1:]), x) if is_map else x
                for x, is_map in zip(inputs, maps, strict=True)
            )
            return keep(op, *parts)

        return lower

    moving = (Rearrange, ops.Concat)
    leaving = (n for n in graph.nodes if type(n.op) in moving and layout[n.output] is Layout.PLAIN)
    Legalizer(graph).replace({node: plain(node) for node in leaving})


def _on_last_axis(op: ops.Softmax, node: Node, layout: dict[Blob, Layout]) -> bool:
    """Tell whether a Softmax is along the last axis, which the compiler takes in any case."""
    last = 1 if layout[node.inputs[0]] is Layout.NHWC else len(node.output.shape) - 1
    return op.axis == last or layout[node.inputs[0]] is Layout.UNKNOWN


def _softmax_on_last_axis(op: ops.Softmax, x: Value) -> Value:
    outer, count = math.prod(x.shape[1 : op.axis]), x.shape[op.axis]
    inner = math.prod(x.shape[op.axis + 1 :])
    rows = apply(Rearrange.of((outer, count, inner), (0, 2, 1), (outer, inner, count)), x)
    back = Rearrange.of((outer, inner, count), (0, 2, 1), x.shape[1:])
    return apply(back, apply(ops.Softmax(3), rows))


def _permuted(op: Rearrange, x: Value, is_map: bool = True, is_read: bool = True) -> Value:
    """Write a move as a Permute, and a Reshape that renumbers the axes.

    A feature map needs the Permute even if its order stays.
    """

    def reshaped(y: Value, shape: Shape) -> Value:
        return keep(ops.Reshape((x.shape[0], *shape)), y)

    if op.keeps_order and (not is_map or (len(op.shape) == 1 and _is_one_order(x.shape))):
        return reshaped(x, op.shape)
    if order := _whole_axes(op, x.shape):
        x = keep(ops.Transpose(order), x)
    else:
        ones = (1,) * (3 - len(op.sizes))
        x = reshaped(keep(ops.Transpose((0, 1, 2, 3)), x) if is_map else x, (*op.sizes, *ones))
        moved = (*op.order, *range(len(op.order), 3))
        x = keep(ops.Transpose((0, *(axis + 1 for axis in moved))), x)
    return reshaped(x, op.shape) if is_read or x.shape[1:] != op.shape else x


def _is_one_order(x: Shape) -> bool:
    """Tell whether NCHW and NHWC are the same for a feature map."""
    return x[1] == 1 or math.prod(x[2:]) == 1


def _whole_axes(op: Rearrange, x: Shape) -> Shape | None:
    """Find the Permute of the input's own axes that does a move, if there is one."""
    orders = [
        order
        for order in itertools.permutations(range(len(x) - 1))
        if (same := Rearrange.of(x[1:], order, op.shape)).sizes == op.sizes
        and same.order == op.order
    ]
    best = max(orders, key=lambda o: tuple(x[axis + 1] for axis in o) == op.shape, default=None)
    return None if best is None else (0, *(axis + 1 for axis in best))


def layout_problems(graph: Graph) -> Iterator[tuple[Node, str]]:
    """Find the nodes that the compiler would misread."""
    layout = layouts(graph)
    for node in graph.nodes:
        op, given = node.op, {layout[blob] for blob in node.inputs} - {Layout.UNKNOWN}
        if isinstance(op, ops.ScaleBy):  # its factors are a vector
            wrong = layout[node.inputs[0]] not in (Layout.NHWC, Layout.UNKNOWN)
        elif isinstance(op, _ON_MAPS):
            wrong = bool(given - {Layout.NHWC})
        elif isinstance(op, ops.Concat):
            wrong = len(given) > 1 or Layout.PERMUTED in given
        elif isinstance(op, ops.Softmax):
            wrong = not _on_last_axis(op, node, layout)
        elif isinstance(op, ops.Reshape | ops.Flatten):
            harmless = isinstance(op, ops.Flatten) and _is_one_order(node.inputs[0].shape)
            wrong = Layout.NHWC in given and not harmless
        else:
            wrong = isinstance(op, ops.Transpose) and Layout.PERMUTED in given
        if wrong:
            yield node, Lack("a tensor in another layout than NHWC")
