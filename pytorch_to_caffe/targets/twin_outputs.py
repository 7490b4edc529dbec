"""Keeps outputs apart in a tool that merges layers which compute the same."""

from __future__ import annotations

import functools
from collections import Counter

import torch
from torch import Tensor

from ..ir import Blob, Graph, Node, Shape, ops
from ..ir.primitives import leaky_relu
from ..passes.legalize import Legalizer


def tell_twin_outputs_apart(graph: Graph) -> None:
    """End each output that equals another blob with two layers that no other output has.

    They scale its negative values down and up again by a power of two, which is exact.
    """
    if len(graph.outputs) < 2 or any(isinstance(node.op, ops.Opaque) for node in graph.nodes):
        return
    values = _fingerprints(graph)
    twins = Counter(values[blob] for blob in values if blob not in graph.outputs)
    twins.update(values[blob] for blob in graph.outputs)
    uses: Counter[int] = Counter()  # whatever the shape, since a tool may move a Reshape
    legalizer = Legalizer(graph)
    for position, blob in enumerate(graph.outputs):
        if twins[values[blob]] > 1:
            _, content = values[blob]
            uses[content] += 1
            for slope in (2.0 ** -uses[content], 2.0 ** uses[content]):
                legalizer.extend_output(position, functools.partial(leaky_relu, slope=slope))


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
