"""Keeps outputs apart in a tool that merges layers which compute the same."""

from __future__ import annotations

from collections import Counter

import torch
from torch import Tensor

from ..diagnostics import THE_OUTPUT
from ..ir import Blob, Graph, Node, Shape, ops
from ..ir.primitives import leaky_relu
from ..ir.value import Value
from ..passes.legalize import Legalizer, Lowering


def tell_twin_outputs_apart(lowering: Lowering, graph: Graph) -> None:
    """End each output that equals another blob with two layers that no other output has.

    They scale its negative values down and up again by a power of two, which is exact.
    """
    if len(graph.outputs) < 2 or any(isinstance(node.op, ops.Opaque) for node in graph.nodes):
        return
    values = _fingerprints(graph)
    twins = Counter(values[blob] for blob in values if blob not in graph.outputs)
    twins.update(values[blob] for blob in graph.outputs)
    uses: Counter[int] = Counter()  # whatever the shape, since a tool may move a Reshape
    with Legalizer(graph, lowering).active() as legalizer:
        legalizer.start(THE_OUTPUT)
        for position, blob in enumerate(graph.outputs):
            if twins[values[blob]] > 1:
                _, content = values[blob]
                uses[content] += 1
                factor = 2.0 ** uses[content]
                smaller = leaky_relu(Value(blob.shape, blob=blob), 1 / factor)
                copy = legalizer.blob(leaky_relu(smaller, factor))
                graph.outputs[position], copy.symbol = copy, blob.symbol


def _fingerprints(graph: Graph) -> dict[Blob, tuple[Shape, int]]:
    """Run the graph once on noise. Unlike comparing layers, that finds every twin a tool can."""
    shapes, found = {blob.shape for blob in graph.outputs}, dict[Blob, tuple[Shape, int]]()

    def noted(blobs: list[Blob], tensors: list[Tensor]) -> list[Tensor]:
        for blob, tensor in zip(blobs, tensors, strict=True):
            if blob.shape in shapes:
                found[blob] = blob.shape, hash(tensor.numpy().tobytes())
        return tensors

    def hook(node: Node, inputs: list[Tensor]) -> list[Tensor]:
        return noted(node.outputs, node.op.outputs(*inputs))

    generator = torch.Generator().manual_seed(0)
    noise = [torch.randn(blob.shape, generator=generator, device="cpu") for blob in graph.inputs]
    graph.run(*noted(graph.inputs, noise), hook=hook)
    return found
