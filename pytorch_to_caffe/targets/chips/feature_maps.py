"""The pass that lets every blob live in four axes, whatever its rank in the model."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from ...diagnostics import THE_OUTPUT, Blocker, Code, Origin, cause_of
from ...ir import Blob, Graph, Node, Shape, drop_dead_nodes, ops, what_fixes_batch
from ...ir.builder import Builder, apply
from ...ir.op import Elementwise
from ...ir.value import Value
from ...passes.legalize import lowering
from ..lacks import ACROSS_BATCH, Lacking, lack_of, reason
from ..target import Target
from .on_views import on_views
from .views import Operand, View, map_shape, per_sample

logger = logging.getLogger(__name__)

MAX_WIDTH = 4096


def to_feature_maps(target: Target, graph: Graph) -> None:
    """Rewrite a graph on feature maps. Its inputs and outputs may gain or lose axes of size 1."""
    graph.batch_fixed_by = graph.batch_fixed_by or what_fixes_batch(graph)
    mapper = _Mapper(graph, target)
    with mapper.active():
        mapper.run()
    drop_dead_nodes(graph)


class _Mapper(Builder):
    def __init__(self, graph: Graph, target: Target) -> None:
        super().__init__(graph)
        self._target = target
        self._operands: dict[Blob, Operand] = {}
        self._writers: dict[Blob | None, Node] = {}

    def run(self) -> None:
        graph, readers, writers = self.graph, self.graph.readers(), self.graph.writers()
        nodes, graph.nodes = graph.nodes, []
        graph.inputs = [self._input(blob, _takes_rows(blob, readers)) for blob in graph.inputs]
        for node in nodes:
            self.start(node.origin)
            self._operands.update(zip(node.outputs, self._node(node), strict=True))
        for position, blob in enumerate(graph.outputs):
            self.start(writers[blob].origin if blob in writers else THE_OUTPUT)
            graph.outputs[position] = self._output(blob)

    def _input(self, blob: Blob, as_rows: bool) -> Blob:
        shape = blob.shape
        # If the model mixes the first axis with others, that axis is no batch.
        fixed = self.graph.batch_fixed_by is not None and len(shape) < 4
        batch = 1 if fixed or not shape else shape[0]
        held = map_shape(shape, batch)
        if len(sizes := per_sample(shape, batch)) == 2 and sizes[1] <= MAX_WIDTH:
            held = (batch, 1, *sizes) if as_rows else (batch, sizes[0], 1, sizes[1])
        keeps_shape = len(shape) > 4 or (
            len(shape) in self._target.input_ranks and shape[0] == batch
        )
        new = Blob(shape if keeps_shape else held, blob.symbol, blob.infinite)
        value = Value(new.shape, blob=new)
        if len(shape) > 4:  # refused, as the input's fault
            value = self.add(ops.Refused((held,)), [value])[0]
        self._operands[blob] = View.of(self._as_map(value, held), shape)
        return new

    def _as_map(self, value: Value, shape: Shape) -> Value:
        return value if value.shape == shape else apply(ops.Reshape(shape), value)

    def _node(self, node: Node) -> Sequence[Operand]:
        if isinstance(node.op, ops.Constant):
            return [node.op.value.tensor]
        operands, count = [self._operands[blob] for blob in node.inputs], len(self.graph.nodes)
        try:
            if isinstance(node.op, ops.Refused):
                return self._refused(node, operands)
            if isinstance(node.op, ops.Custom):
                views = self._custom(node, operands)
            else:
                made = on_views(node.op, *operands)
                views = made if isinstance(made, list) else [made]
        except Exception as error:
            self._blame(error, node.origin)
            return self._refused(node, operands)
        for new in self.graph.nodes[count:]:
            self._writers.update(dict.fromkeys(new.outputs, new))
        if heir := self._writers.get(views[0].map.blob):
            heir.absorbed += [origin for origin in node.origins if origin is not heir.origin]
        for old, view in zip(node.outputs, views, strict=True):
            if view.is_its_map and (blob := self.blob(view.map)).symbol is None:
                blob.symbol = old.symbol
        return views

    def _custom(self, node: Node, operands: Sequence[Operand]) -> list[View]:
        """Add the user's own layer, which gets its tensors in their own shapes."""
        views = [x for x in operands if isinstance(x, View)]
        if len(views) < len(operands):
            raise Lacking(lack_of(ops.Constant))
        if any(x.shape[:1] != x.map.shape[:1] for x in views):
            raise Lacking(ACROSS_BATCH)
        inputs = [x.in_order(x.shape[1:]) for x in views]
        return [
            View.of(self._as_map(y, self._any_map(y.shape)), y.shape)
            for y in self.add(node.op, inputs)
        ]

    def _refused(self, node: Node, operands: Sequence[Operand]) -> list[View]:
        shapes = [blob.shape for blob in node.outputs]
        maps = [x.map for x in operands if isinstance(x, View)]
        made = self.refuse(len(self.graph.nodes), maps, list(map(self._any_map, shapes)))
        return list(map(View.of, made, shapes))

    def _any_map(self, shape: Shape) -> Shape:
        batch = self.graph.inputs[0].shape[0] if self.graph.inputs else 1
        return map_shape(shape, batch if shape and shape[0] % batch == 0 else 1)

    def _output(self, blob: Blob) -> Blob:
        x = self._operands[blob]
        if not isinstance(x, View):
            return self.blob(self.add(ops.Constant(self.weight(x)), [])[0])
        try:
            result = self.blob(_as_output(x))
        except Lacking as error:
            self._blame(error, x.origin or self.origin)
            result = self.blob(self.refuse(len(self.graph.nodes), [x.map], [x.map.shape])[0])
        result.symbol = blob.symbol if result.symbol is None else result.symbol
        return result

    def _blame(self, error: Exception, origin: Origin) -> None:
        if isinstance(error, Lacking):
            why = reason(origin, [error.lack], self._target.title)
            lowering().blockers.append(Blocker(origin, why, code=Code.TARGET_LIMIT))
        else:
            logger.debug("%s was refused", origin, exc_info=True)
            lowering().blockers.append(cause_of(error).at(origin))


def _takes_rows(blob: Blob, readers: dict[Blob, list[Node]]) -> bool:
    """Tell whether an input's last axis holds its features, as a sequence's does."""
    while readers[blob] and isinstance(readers[blob][0].op, (Elementwise, ops.Reshape)):
        blob = readers[blob][0].output
    return any(isinstance(node.op, (ops.Transpose, ops.InnerProduct)) for node in readers[blob])


def _as_output(x: View) -> Value:
    """Keep a shape of rank 2 or 4. Give any other four axes, or more if it has more above 1."""
    shape, batch = x.shape, x.map.shape[0]
    if shape[:1] == (batch,) and len(shape) in (2, 4):
        return x.in_order(shape[1:])
    if x.is_its_map:
        return x.map
    sizes = per_sample(shape, batch)
    if batch > 1 and shape[0] != batch:
        raise Lacking(ACROSS_BATCH)
    sizes = tuple(size for size in sizes if size > 1 or len(sizes) < 4)
    return x.in_order((*sizes, *[1] * (3 - len(sizes))))
