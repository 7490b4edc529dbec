"""Who writes and reads each blob, for cutting many parts out of one graph in linear time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...ir import Blob, Graph, Node, ops


class Wiring:
    """Constants belong to no part. Each part that reads one gets its own copy of the node."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = [node for node in graph.nodes if not isinstance(node.op, ops.Constant)]
        self.writers = {blob: node for node in self.nodes for blob in node.outputs}
        self.readers = graph.readers()
        self.constants = {n.output: n for n in graph.nodes if isinstance(n.op, ops.Constant)}
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._results = dict.fromkeys(graph.outputs)

    def ordered(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._positions.__getitem__)

    def operands(self, node: Node) -> list[Blob]:
        """List the node's inputs that are no constants."""
        return [blob for blob in node.inputs if blob not in self.constants]

    def followers(self, node: Node) -> Iterator[Node]:
        return (reader for blob in node.outputs for reader in self.readers[blob])

    def inputs(self, nodes: Sequence[Node]) -> list[Blob]:
        """Find the blobs that these nodes take from the rest of the graph."""
        inside = set(nodes)
        read = (blob for node in nodes for blob in self.operands(node))
        return list(dict.fromkeys(blob for blob in read if self.writers.get(blob) not in inside))

    def outputs(self, nodes: Sequence[Node]) -> list[Blob]:
        """Find the blobs that these nodes give to the rest of the graph, or to its caller."""
        inside = set(nodes)
        written = (blob for node in nodes for blob in node.outputs)
        return [b for b in written if b in self._results or not inside.issuperset(self.readers[b])]

    def part(self, nodes: Sequence[Node]) -> Graph:
        """Make a graph of these nodes. It shares them and their blobs with the whole."""
        read = dict.fromkeys(blob for node in nodes for blob in node.inputs)
        constants = [self.constants[blob] for blob in read if blob in self.constants]
        inputs = _like(self.graph.inputs, self.inputs(nodes))
        outputs = _like(self._results, self.outputs(nodes))
        return replace(self.graph, inputs=inputs, nodes=[*constants, *nodes], outputs=outputs)


def _like(model: Iterable[Blob], blobs: list[Blob]) -> list[Blob]:
    """Put the blobs that the model itself takes or gives first, and in its order."""
    positions = {blob: position for position, blob in enumerate(model)}
    return sorted(blobs, key=lambda blob: positions.get(blob, len(positions)))
