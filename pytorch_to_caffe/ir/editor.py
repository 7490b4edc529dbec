"""The edits that passes are made of. They carry each call's origin along, for the name map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .graph import Graph
from .node import Blob, Node
from .op import Op
from .sharing import shared_weights


class Editor:
    """Edits a graph while a pass iterates over its editable nodes.

    The wiring changes at once. The graph's list of nodes follows when the loop ends.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._readers, self._writers = graph.readers(), graph.writers()
        self._outputs = set(graph.outputs)
        self._shared = shared_weights(graph)
        self._removed: set[Node] = set()
        self._inserted: defaultdict[Node, list[Node]] = defaultdict(list)

    def __iter__(self) -> Iterator[Node]:
        try:
            for node in self._graph.nodes:
                if node not in self._removed and self.is_editable(node):
                    yield node
        finally:
            self.commit()

    def commit(self) -> None:
        """Bring the graph's list of nodes up to date."""
        if self._removed or self._inserted:
            nodes = (n for node in self._graph.nodes for n in (*self._inserted.get(node, ()), node))
            self._graph.nodes = [node for node in nodes if node not in self._removed]
            self._inserted.clear()

    def is_editable(self, node: Node) -> bool:
        """Tell whether a pass may change a node. Folding would copy widely shared weights."""
        return node.op.is_editable and len(node.outputs) == 1 and node not in self._shared

    def writer(self, node: Node) -> Node | None:
        """Find the editable node that writes this node's only input."""
        return self._editable_writer(node.inputs[0]) if len(node.inputs) == 1 else None

    def private_writer(self, node: Node) -> Node | None:
        """Find the editable node that writes this node's only input, for this node alone."""
        return self.private_writer_of(node.inputs[0]) if len(node.inputs) == 1 else None

    def private_writer_of(self, blob: Blob) -> Node | None:
        """Find the editable node that writes a blob which has one reader and is no output."""
        private = len(self._readers[blob]) == 1 and blob not in self._outputs
        return self._editable_writer(blob) if private else None

    def merge_into_writer(self, node: Node, merged: Op) -> None:
        """Remove a node, and give its private writer an op that does the work of both."""
        writer = self._writers[node.inputs[0]]
        writer.op, writer.outputs = merged, node.outputs
        self._writers[node.output] = writer
        self._remove(node, heir=writer)

    def absorb_writer(self, node: Node, merged: Op) -> None:
        """Give a node an op that also does its writer's work. The writer goes if it is unread."""
        writer, blob = self._writers[node.inputs[0]], node.inputs[0]
        node.op, node.inputs = merged, writer.inputs[:]
        self._readers[writer.inputs[0]].append(node)
        self._readers[blob].remove(node)
        if not self._readers[blob] and blob not in self._outputs:
            self._readers[writer.inputs[0]].remove(writer)
            self._remove(writer, heir=node)

    def insert(self, op: Op, reader: Node, position: int) -> Node:
        """Put a new node between a reader and one of its inputs."""
        blob = reader.inputs[position]
        node = Node.of(op, [blob], reader.origin)
        reader.inputs[position] = node.output
        self._readers[blob][self._readers[blob].index(reader)] = node
        self._readers[node.output], self._writers[node.output] = [reader], node
        self._inserted[reader].append(node)
        return node

    def bypass(self, node: Node) -> None:
        """Remove a node that changes nothing, unless it is the whole graph."""
        (source,), result = node.inputs, node.output
        readers = self._readers.pop(result, [])
        heir = self._writers.get(source) or next(iter(readers), None)
        if heir is None:
            return
        for reader in readers:
            reader.inputs = [source if blob is result else blob for blob in reader.inputs]
        self._readers[source].remove(node)
        self._readers[source] += readers
        if result in self._outputs:
            self._graph.outputs = [source if b is result else b for b in self._graph.outputs]
            self._outputs.add(source)
        source.symbol = result.symbol if source.symbol is None else source.symbol
        self._remove(node, heir)

    def _editable_writer(self, blob: Blob) -> Node | None:
        writer = self._writers.get(blob)
        return writer if writer and self.is_editable(writer) else None

    def _remove(self, node: Node, heir: Node) -> None:
        heir.absorbed += node.origins
        self._removed.add(node)
