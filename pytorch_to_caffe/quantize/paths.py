"""Takes many batches through a graph together, one node at a time."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from ..ir import Blob, Graph, Grid, Node, Op
from .rounded import Inputs, computed


class Path:
    """The live blobs of every batch. A blob is freed after its last reader."""

    def __init__(self, graph: Graph, batches: Sequence[Inputs]) -> None:
        self._values = [dict(zip(graph.inputs, inputs, strict=True)) for inputs in batches]
        self._ahead = iter(graph.nodes)
        self._last_reader = {blob: node for node in graph.nodes for blob in node.inputs}

    def __getitem__(self, blob: Blob) -> Iterator[Tensor]:
        return (values[blob].float() for values in self._values)

    def fork(self) -> Path:
        """Make a path that continues from here on its own."""
        other = copy.copy(self)
        other._values = [dict(values) for values in self._values]
        return other

    def run(self, node: Node, op: Op, grids: Mapping[Blob, Grid] | None = None) -> None:
        """Compute a node's outputs by this op, and round those that have a grid."""
        for values in self._values:
            results = computed(node, op, [values[blob] for blob in node.inputs], grids or {})
            for blob, x in zip(node.outputs, results, strict=True):
                values[blob] = x.bfloat16() if _is_int8((grids or {}).get(blob)) else x
            for blob in set(node.inputs):
                if self._last_reader[blob] is node:
                    del values[blob]

    def reach(self, blob: Blob) -> Iterator[Tensor]:
        """Run on to this blob, and give its values."""
        while blob not in self._values[0]:
            node = next(self._ahead)
            self.run(node, node.op)
        for values in self._values:
            yield values[blob] if blob in self._last_reader else values.pop(blob)


def _is_int8(grid: Grid | None) -> bool:
    """Such numbers are exact in bfloat16, which takes half the memory."""
    return grid is not None and grid.bits == 8 and grid.step_position is not None


def peak_bytes(graph: Graph) -> int:
    """Count the most bytes that one batch of the example's size holds between two nodes."""
    last_reader = {blob: node for node in graph.nodes for blob in node.inputs}
    live, peak = set(graph.inputs), 0
    for node in graph.nodes:
        live = {blob for blob in live if last_reader.get(blob, node) is not node}
        live.update(node.outputs)
        peak = max(peak, sum(4 * math.prod(blob.shape) for blob in live))
    return peak


def guide(graph: Graph, fitted: Sequence[Node], exact: Graph | None) -> Graph:
    """Make a graph whose outputs are what the fitted nodes should give.

    Where a blob stands for a tensor of the model, its readers take that from ``exact``, the graph
    before any substitution. So the fit also makes up for the substitutions.
    """
    exact = exact.clone() if exact else Graph([replace(blob) for blob in graph.inputs])
    writers = exact.writers()
    known = {(blob.symbol, blob.shape): blob for blob in writers}
    twins = dict(zip(graph.inputs, exact.inputs, strict=True))
    own = {}
    for node in graph.nodes:
        same = Node.of(node.op, [twins[blob] for blob in node.inputs], node.origin)
        for blob, twin in zip(node.outputs, same.outputs, strict=True):
            writers[twin], own[blob] = same, twin
            twins[blob] = (
                twin if blob.symbol is None else known.get((blob.symbol, blob.shape), twin)
            )
    wanted = [own[node.output] for node in fitted]
    ordered: dict[Node, None] = {}
    for blob in wanted:  # each node comes as late as it can, so that few blobs are live
        pending = [writers[blob]]
        while pending:
            sources = (writers[b] for b in pending[-1].inputs if b in writers)
            if missing := [source for source in sources if source not in ordered]:
                pending.append(missing[0])
            else:
                ordered[pending.pop()] = None
    return Graph(exact.inputs, list(ordered), wanted)
