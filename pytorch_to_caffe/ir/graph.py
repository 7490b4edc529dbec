"""The graph: what convert builds, the later stages rewrite, and emit writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..diagnostics import THE_MODEL, Origin
from .bounds import Bounds
from .check import check_graph
from .node import Blob, Node
from .op import Op

Hook = Callable[[Node, list[Tensor]], list[Tensor]]
"""Runs one node in place of ``node.op.outputs(*inputs)``, so it can watch or change the values."""


@dataclass(eq=False, repr=False)
class Graph:
    """Nodes in the order that they run."""

    inputs: list[Blob]
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Blob] = field(default_factory=list)
    batch_fixed_by: Origin | None = None
    """The first call that is known to tie the graph to the example's batch size."""
    learnt_ranges: dict[int, tuple[float, float]] = field(default_factory=dict)
    """The lowest and highest value that fake quantisation allowed, by a blob's ``symbol``."""

    def add(self, op: Op, *inputs: Blob, origin: Origin = THE_MODEL) -> Blob:
        """Append a node, and return its first output."""
        self.nodes.append(Node.of(op, inputs, origin))
        return self.nodes[-1].outputs[0]

    def readers(self) -> defaultdict[Blob, list[Node]]:
        found: defaultdict[Blob, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for blob in node.inputs:
                found[blob].append(node)
        return found

    def writers(self) -> dict[Blob, Node]:
        return {blob: node for node in self.nodes for blob in node.outputs}

    def blobs(self) -> Iterator[Blob]:
        yield from self.inputs
        for node in self.nodes:
            yield from node.outputs

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    def bounds(self, known: Mapping[Blob, Bounds] | None = None) -> dict[Blob, Bounds]:
        """Find a range for each blob that holds its values, for inputs in the ``known`` ranges."""
        found = {blob: (known or {}).get(blob, Bounds()) for blob in self.inputs}
        for node in self.nodes:
            found |= node.bounds(found)
        return found

    def check(self) -> None:
        """Raise ``InvalidGraphError`` unless the wiring and every shape are right."""
        check_graph(self.inputs, self.nodes, self.outputs)

    def clone(self) -> Graph:
        """Copy the nodes and blobs. Ops and weights never change, so they are shared."""
        return self._copy(self.inputs, self.nodes, self.outputs)

    def boundary(self, nodes: Collection[Node]) -> tuple[list[Blob], list[Blob]]:
        """Find the blobs that these nodes take from the rest of the graph, and give to it."""
        inside = set(nodes)
        ordered = [node for node in self.nodes if node in inside]
        written = dict.fromkeys(blob for node in ordered for blob in node.outputs)
        taken = dict.fromkeys(b for node in ordered for b in node.inputs if b not in written)
        needed = {blob for node in self.nodes if node not in inside for blob in node.inputs}
        needed.update(self.outputs)
        return list(taken), [blob for blob in written if blob in needed]

    def needed_for(self, blobs: Sequence[Blob], given: set[Blob]) -> tuple[list[Node], set[Blob]]:
        """List the nodes that compute these blobs from ``given``, and the blobs still missing."""
        needed, part = set(blobs) - given, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.difference_update(node.outputs)
                needed.update(blob for blob in node.inputs if blob not in given)
                part.append(node)
        return part[::-1], needed

    def extract(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> Graph:
        """Copy the part of the graph that computes these outputs from these inputs."""
        part, needed = self.needed_for(outputs, set(inputs))
        if needed:
            raise ValueError("The outputs also depend on blobs that are not among the inputs.")
        return self._copy(inputs, part, outputs)

    @torch.no_grad()
    def run(self, *inputs: Tensor, hook: Hook | None = None) -> list[Tensor]:
        """Compute the outputs in PyTorch, in float32. A blob is freed after its last reader."""
        values = {blob: _fed(x, blob) for blob, x in zip(self.inputs, inputs, strict=True)}
        last_reader = {blob: node for node in self.nodes for blob in node.inputs}
        kept = set(self.outputs)
        for node in self.nodes:
            given = [values[blob] for blob in node.inputs]
            results = hook(node, given) if hook else node.op.outputs(*given)
            values.update(zip(node.outputs, results, strict=True))
            for blob in {*node.inputs, *node.outputs} - kept:
                if last_reader.get(blob, node) is node:
                    del values[blob]
        return [values[blob] for blob in self.outputs]

    def _copy(
        self, inputs: Sequence[Blob], nodes: Sequence[Node], outputs: Sequence[Blob]
    ) -> Graph:
        copies = {blob: replace(blob) for blob in inputs}
        graph = Graph([copies[blob] for blob in inputs], batch_fixed_by=self.batch_fixed_by)
        graph.learnt_ranges = dict(self.learnt_ranges)
        for node in nodes:
            read, written = [copies[blob] for blob in node.inputs], list(map(replace, node.outputs))
            graph.nodes.append(
                replace(node, inputs=read, outputs=written, absorbed=node.absorbed[:])
            )
            for blob, copy in zip(node.outputs, written, strict=True):
                copies.setdefault(blob, copy)  # one that is also an input is read from there
        graph.outputs = [copies[blob] for blob in outputs]
        return graph

    def __str__(self) -> str:
        numbers = {blob: f"%{number}" for number, blob in enumerate(self.blobs())}

        def listed(blobs: Sequence[Blob]) -> str:
            return ", ".join(numbers.get(blob, "%?") for blob in blobs)

        def declared(blobs: Sequence[Blob]) -> str:
            return ", ".join(f"{numbers[b]}: {'x'.join(map(str, b.shape)) or '()'}" for b in blobs)

        lines = [f"graph({declared(self.inputs)})"]
        for node in self.nodes:
            calls = ", ".join(origin.module or origin.call for origin in node.origins)
            lines.append(
                f"  {declared(node.outputs)} = {node.op}({listed(node.inputs)})  # {calls}"
            )
        return "\n".join([*lines, f"  return {listed(self.outputs)}"])


def _fed(x: Tensor, blob: Blob) -> Tensor:
    """Give a model's input the axes of size 1 that a chip's blob has gained."""
    return x.float() if x.ndim == len(blob.shape) else x.float().reshape(-1, *blob.shape[1:])
