"""The edits that passes are made of. They carry each call's origin along, for the name map."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir.graph import Blob, Graph, Layer


class Editor:
    """Iterate over it to visit each layer that may be changed. Removals apply at the end."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._readers, self._writers = graph.readers(), graph.writers()
        self._outputs = set(graph.outputs)
        self._removed: set[Layer] = set()

    def __iter__(self) -> Iterator[Layer]:
        for layer in self._graph.layers:
            if layer not in self._removed and _is_editable(layer):
                yield layer
        self._graph.layers = [layer for layer in self._graph.layers if layer not in self._removed]

    def writer(self, layer: Layer) -> Layer | None:
        """The layer that writes this one's only bottom."""
        return self._editable_writer(layer.bottoms[0]) if len(layer.bottoms) == 1 else None

    def private_writer(self, layer: Layer) -> Layer | None:
        """The same, if nothing else reads that blob."""
        return self.private_writer_of(layer.bottoms[0]) if len(layer.bottoms) == 1 else None

    def private_writer_of(self, blob: Blob) -> Layer | None:
        private = len(self._readers[blob]) == 1 and blob not in self._outputs
        return self._editable_writer(blob) if private else None

    def fold_backward(self, layer: Layer) -> None:
        """Its private writer now does this layer's work too."""
        writer = self._writers[layer.bottoms[0]]
        writer.tops = layer.tops
        self._writers[layer.tops[0]] = writer
        self._remove(layer, heir=writer)

    def skip_writer(self, layer: Layer) -> None:
        """This layer now does its writer's work too, and so reads what that one reads."""
        writer, blob = self._writers[layer.bottoms[0]], layer.bottoms[0]
        layer.bottoms = writer.bottoms[:]
        self._readers[writer.bottoms[0]].append(layer)
        self._readers[blob].remove(layer)
        if not self._readers[blob] and blob not in self._outputs:
            self._readers[writer.bottoms[0]].remove(writer)
            self._remove(writer, heir=layer)

    def bypass(self, layer: Layer) -> None:
        """Remove a layer that changes nothing."""
        (source,), (result,) = layer.bottoms, layer.tops
        readers = self._readers.pop(result, [])
        heir = self._writers.get(source) or next(iter(readers), None)
        if heir is None:  # it is the whole net
            return
        for reader in readers:
            reader.bottoms = [source if blob is result else blob for blob in reader.bottoms]
        self._readers[source].remove(layer)
        self._readers[source] += readers
        if result in self._outputs:
            self._graph.outputs = [source if b is result else b for b in self._graph.outputs]
            self._outputs.add(source)
        source.symbol = result.symbol if source.symbol is None else source.symbol
        self._remove(layer, heir)

    def _editable_writer(self, blob: Blob) -> Layer | None:
        writer = self._writers.get(blob)
        return writer if writer and _is_editable(writer) else None

    def _remove(self, layer: Layer, heir: Layer) -> None:
        heir.absorbed += layer.origins
        self._removed.add(layer)


def _is_editable(layer: Layer) -> bool:
    return not (layer.verbatim or layer.lends or layer.lender) and len(layer.tops) == 1
