"""Rewrites matrix products as 1x1 convolutions, between transposes that the host can do.

A chip that has no Linear on tokens or on channels-last feature maps still has convolutions.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

from ...ir import Blob, Graph, Node, Op, Shape, Weight, drop_dead_nodes, ops, run_passes
from ...ir.op import Elementwise
from ..optimize.layout import merge_reshapes, merge_transposes

PRODUCTS = (ops.InnerProduct, ops.MatMulOnAxis)
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def with_convolutions(graph: Graph, products: Collection[Node]) -> Graph:
    """Copy the graph, with these products and the elementwise work after them on feature maps."""
    copy = graph.clone()
    chosen = {new for old, new in zip(graph.nodes, copy.nodes, strict=True) if old in products}
    rewriter = _Rewriter(copy)
    nodes, copy.nodes = copy.nodes, []
    for node in nodes:
        rewriter.add(node, node in chosen)
    run_passes(copy, [drop_dead_nodes, merge_reshapes, merge_transposes, drop_dead_nodes])
    return copy


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._batch = graph.inputs[0].shape[:1]
        self._maps: dict[Blob, Blob] = {}
        """For a blob, the same values as a feature map whose channels are its last axis."""
        self._results: set[Blob] = set()
        """The blobs that are computed as feature maps."""
        self._kernels: dict[Weight, Weight] = {}

    def add(self, node: Node, is_chosen: bool) -> None:
        op, origin = node.op, node.origin

        def apply(op: Op, *inputs: Blob) -> Blob:
            return self._graph.add(op, *inputs, origin=origin)

        if is_chosen and isinstance(op, ops.MatMulOnAxis):
            (x,), rank = node.inputs, len(node.output.shape)
            order = (*range(op.axis), *range(op.axis + 1, rank), op.axis)
            moved = apply(ops.Transpose(order), x)
            product = Node.of(ops.InnerProduct(op.matrix, None, rank - 1), [moved], origin)
            self.add(product, True)
            apply(ops.Transpose(tuple(map(order.index, range(rank)))), product.output)
        elif (on_maps := self._on_maps(node, is_chosen)) is not None:
            result = apply(on_maps, *(self._map_of(blob, node) for blob in node.inputs))
            self._graph.nodes[-1].absorbed = node.absorbed
            self._maps[node.output] = result
            self._results.add(node.output)
            apply(ops.Reshape(node.output.shape), apply(_transpose(_CHANNELS_LAST, result), result))
        else:
            self._graph.nodes.append(node)
            return
        self._graph.nodes[-1].outputs = node.outputs

    def _on_maps(self, node: Node, is_chosen: bool) -> Op | None:
        """Give the op that does this node's work on feature maps, if it should run there."""
        op = node.op
        if isinstance(op, ops.InnerProduct):
            if not is_chosen or op.axis != len(node.inputs[0].shape) - 1:
                return None
            if op.weight not in self._kernels:
                self._kernels[op.weight] = Weight(op.weight.tensor[:, :, None, None])
            return ops.Convolution(self._kernels[op.weight], op.bias)
        if not node.inputs or not self._results.issuperset(node.inputs):
            return None
        if isinstance(op, (ops.Scale, ops.Bias)):
            return replace(op, axis=1) if op.axis == len(node.output.shape) - 1 else None
        if isinstance(op, Elementwise):
            per_channel = isinstance(op, (ops.BatchNorm, ops.PReLU)) and len(node.output.shape) == 2
            return op if per_channel or not op.weights else None
        same_shapes = len(set(node.input_shapes)) == 1
        return op if (op.broadcasts or isinstance(op, ops.Eltwise)) and same_shapes else None

    def _map_of(self, blob: Blob, reader: Node) -> Blob:
        if blob not in self._maps:
            *rows, channels = blob.shape
            batch = rows.pop(0) if rows and (rows[0],) == self._batch else 1
            shape = (batch, math.prod(rows[:-1]), math.prod(rows[-1:]), channels)
            last = self._graph.add(ops.Reshape(shape), blob, origin=reader.origin)
            first = _transpose(_CHANNELS_FIRST, last)
            self._maps[blob] = self._graph.add(first, last, origin=reader.origin)
        return self._maps[blob]


def _transpose(order: Shape, x: Blob) -> Op:
    """Give the transpose, or a reshape if it leaves the elements in their order."""
    moving = [axis for axis in order if x.shape[axis] > 1]
    op = ops.Transpose(order)
    return ops.Reshape(op.infer(x.shape)) if moving == sorted(moving) else op
