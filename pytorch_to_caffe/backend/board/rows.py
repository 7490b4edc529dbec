"""Rewrites the end of a graph so that it computes one row of an output, such as one box.

It follows each wanted element back through the graph. The result is a small graph that is the same
for all rows, and that reads other elements of its leaves for each.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from ...ir import Blob, Graph, Node, Op, Weight, ops
from ...ir.op import Elementwise
from ...ir.plan import Transfer
from ...ir.shapes import split_sizes

_MOVES = (
    *(Transfer, ops.Reshape, ops.Flatten, ops.Dropout, ops.Transpose),
    *(ops.Narrow, ops.Slice, ops.Gather, ops.Tile),
)


class Leaf(NamedTuple):
    """An input of a row's graph."""

    blob: Blob | None
    """The blob of the whole graph that it is read from. None for a constant."""
    rows: Tensor
    """For each row: the flat indices into that blob, or the constant's values."""


class Uneven(Exception):
    """The rows are not all computed alike."""

    def __init__(self, starts: list[int]) -> None:
        self.starts = starts
        """The rows that differ from the one before."""


class RowGraph:
    """Computes the elements ``places[row]`` of a blob. Its blobs have the shape (1, count)."""

    def __init__(self, whole: Graph, blob: Blob, places: Tensor, stops: Collection[Blob]) -> None:
        """The blobs in ``stops`` become leaves, as do those that cannot be followed further."""
        self.graph, self.leaves = Graph([]), list[Leaf]()
        self._writers = {b: node for b, node in whole.writers().items() if b not in stops}
        self._known: dict[tuple[Blob, bytes], Blob] = {}
        self.graph.outputs = [self._row(blob, places)]

    def _row(self, blob: Blob, places: Tensor) -> Blob:
        key = blob, hashlib.sha256(places.contiguous().numpy().data).digest()
        if key not in self._known:
            node = self._writers.get(blob)
            found = node and self._computed(node, blob, places)
            self._known[key] = found or self._leaf(Leaf(blob, places))
        return self._known[key]

    def _computed(self, node: Node, blob: Blob, places: Tensor) -> Blob | None:
        def operand(x: Blob) -> Blob:
            return self._row(x, _numbered(x).expand(blob.shape).flatten()[places])

        def constant(weight: Weight, axis: int) -> Blob:
            aligned = weight.tensor[(..., *[None] * (len(blob.shape) - axis - weight.ndim))]
            return self._constant(aligned.expand(blob.shape).flatten()[places])

        match op := node.op:
            case ops.Constant():
                return self._constant(op.value.tensor.flatten()[places])
            case _ if isinstance(op, _MOVES):
                moved = op.outputs(_numbered(node.inputs[0]))[node.outputs.index(blob)]
                return self._row(node.inputs[0], moved.flatten()[places])
            case ops.Concat():
                return self._joined(node, places)
            case ops.Scale():
                x = self._add(
                    node, ops.Multiply(), operand(node.inputs[0]), constant(op.scale, op.axis)
                )
                return self._add(node, ops.Add(), x, constant(op.shift, op.axis)) if op.shift else x
            case ops.Bias():
                return self._add(
                    node, ops.Add(), operand(node.inputs[0]), constant(op.shift, op.axis)
                )
            case Elementwise() | ops.Broadcasting() | ops.Eltwise() if not op.weights:
                return self._add(node, op, *map(operand, node.inputs))
        line = _along_line(op)
        return self._from_lines(node, *line, places) if line else None

    def _joined(self, node: Node, places: Tensor) -> Blob:
        parts = [torch.full(x.shape, n) for n, x in enumerate(node.inputs)]
        sources = node.op.outputs(*parts)[0].flatten()[places]
        _require_even(sources)
        inner = node.op.outputs(*map(_numbered, node.inputs))[0].flatten()[places]
        used = sources[0].unique().tolist()
        rows = [self._row(node.inputs[n], inner[:, sources[0] == n]) for n in used]
        if len(rows) == 1:
            return rows[0]
        order = sources[0].argsort(stable=True).argsort()
        return self._picked(node, self._add(node, ops.Concat(1), *rows), order)

    def _from_lines(self, node: Node, axis: int, op: Op, places: Tensor) -> Blob | None:
        """Compute whole lines along an axis, and pick from them."""
        (x,), (_, size, inner) = node.inputs, split_sizes(node.output.shape, axis)
        lines, along = places // (size * inner) * inner + places % inner, places // inner % size
        distinct, which = lines[0].unique(return_inverse=True)
        firsts = torch.stack([(which == n).nonzero()[0, 0] for n in range(len(distinct))])
        if not (lines[:, firsts][:, which].equal(lines) and (along == along[:1]).all()):
            return None
        starts = lines[:, firsts] // inner * x.shape[axis] * inner + lines[:, firsts] % inner
        read = self._row(x, (starts[..., None] + torch.arange(x.shape[axis]) * inner).flatten(1))
        result = self._add(
            node, op, self._add(node, ops.Reshape((len(firsts), x.shape[axis])), read)
        )
        flat = self._add(node, ops.Reshape((1, math.prod(result.shape))), result)
        return self._picked(node, flat, which * size + along[0])

    def _picked(self, node: Node, x: Blob, order: Tensor) -> Blob:
        is_all = order.tolist() == list(range(x.shape[1]))
        return x if is_all else self._add(node, ops.Gather(1, order), x)

    def _constant(self, rows: Tensor) -> Blob:
        if (rows == rows[:1]).all():
            return self.graph.add(ops.Constant(Weight(rows[:1].clone())))
        return self._leaf(Leaf(None, rows))

    def _leaf(self, leaf: Leaf) -> Blob:
        self.leaves.append(leaf)
        self.graph.inputs.append(Blob((1, leaf.rows.shape[1])))
        return self.graph.inputs[-1]

    def _add(self, node: Node, op: Op, *inputs: Blob) -> Blob:
        return self.graph.add(op, *inputs, origin=node.origin)


def _numbered(blob: Blob) -> Tensor:
    return torch.arange(math.prod(blob.shape)).reshape(blob.shape)


def _require_even(rows: Tensor) -> None:
    if starts := ((rows[1:] != rows[:-1]).any(1).nonzero()[:, 0] + 1).tolist():
        raise Uneven(starts)


def _along_line(op: Op) -> tuple[int, Op] | None:
    """If an op works on each line along one axis, give that axis and the op for lines as rows."""
    match op:
        case ops.Softmax() | ops.LogSoftmax():
            return op.axis, type(op)(1)
        case ops.Reduce() if op.axis == op.last:
            return op.axis, ops.Reduce(1, 1, op.method)
        case ops.MatMulOnAxis():
            return op.axis, ops.InnerProduct(op.matrix, None)
        case ops.Convolution(window=(stride, pad, _, 1)) if (
            max(*op.kernel, *stride) == 1 > max(pad)
        ):
            return 1, ops.InnerProduct(Weight(op.weight.tensor.flatten(1)), op.bias)
    return None
