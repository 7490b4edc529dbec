"""Keeps apart the pairs of layers that the toolkit's optimiser merges wrongly."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import Blob, Editor, Graph, Node, Op, ops

_FOLDED = (ops.Affine, ops.Scale, ops.BatchNorm, ops.Reshape)  # the optimiser looks past these
_LONGEST_STRIDE = 7


def add_input_barriers(graph: Graph) -> None:
    """Put two leaky ReLUs, which cancel, before each input that is in danger."""
    dangers, editor = _Dangers(graph), Editor(graph)
    for node, positions in [(node, list(dangers.at(node))) for node in graph.nodes]:
        for factor, position in enumerate(positions, 2):  # it would merge equal barriers
            editor.insert(ops.LeakyReLU(1 / factor), node, position)
            editor.insert(ops.LeakyReLU(float(factor)), node, position)
    editor.commit()


class _Dangers:
    def __init__(self, graph: Graph) -> None:
        self._writers, self._readers = graph.writers(), graph.readers()

    def at(self, node: Node) -> Iterator[int]:
        """Give the positions of the node's inputs that need a barrier."""
        if isinstance(node.op, ops.Concat):
            yield from self._parts(node)
        elif node.inputs and self._merges_wrongly(node):
            yield 0

    def _parts(self, concat: Node) -> Iterator[int]:
        """Find each reshaped part that comes twice, and each uneven part beside a scaled one.

        RKNN itself reshapes every part that is no feature map, and merges equal Reshapes.
        """
        made = [self._op(blob) for blob in concat.inputs]
        sources = [self._source(blob, ops.Reshape) for blob in concat.inputs]
        has_scaled = any(isinstance(op, (ops.Affine, ops.Scale)) for op in made)
        for position, (blob, op) in enumerate(zip(concat.inputs, made, strict=True)):
            is_reshaped = isinstance(op, ops.Reshape) or len(blob.shape) != 4
            is_repeat = is_reshaped and sources[position] in sources[:position]
            is_uneven = isinstance(op, ops.Slice) and len(set(op.sizes)) > 1
            if is_repeat or (is_uneven and has_scaled):
                yield position

    def _merges_wrongly(self, node: Node) -> bool:
        first, *others = map(self._source, node.inputs)
        before = self._op(first)
        is_grouped = isinstance(before, ops.Pooling) or (  # some pools become depthwise layers
            isinstance(before, ops.Sliding) and before.window.groups > 1
        )
        after = [reader.op for blob in node.outputs for reader in self._readers[blob]]
        match node.op:
            # It folds a new order of channels into the weights, as if there were one group.
            case ops.Reshape():
                return is_grouped and any(isinstance(op, ops.Transpose) for op in after)
            case ops.Slice(axis=1):
                return is_grouped and any(isinstance(op, ops.Concat) for op in after)
            case ops.EltwiseSum():  # it can loop for ever on a * x + b * x
                return first in others
            case ops.Sigmoid():  # it takes the gate for a GLU's, whatever the other factor is
                return isinstance(before, ops.Slice) and len(before.sizes) == 2
            case ops.Pooling(stride=stride):
                return max(stride) > _LONGEST_STRIDE and isinstance(before, ops.Slice)
        return False

    def _source(self, blob: Blob, past: type | tuple[type, ...] = _FOLDED) -> Blob:
        while isinstance(self._op(blob), past):
            blob = self._writers[blob].inputs[0]
        return blob

    def _op(self, blob: Blob) -> Op | None:
        return self._writers[blob].op if blob in self._writers else None
