"""The last changes that any Caffe reader needs, after the passes."""

from __future__ import annotations

from dataclasses import replace

from ...diagnostics import THE_OUTPUT
from ...ir import Graph, ops
from ...ir.primitives import duplicate
from ...ir.value import Value
from .legalizer import Legalizer, Lowering


def isolate_outputs(graph: Graph, lowering: Lowering) -> None:
    """Give each output a layer of its own, by copying it where needed.

    Caffe returns only blobs that nothing reads, and some runtimes only one per layer.
    """
    readers, writers = graph.readers(), graph.writers()
    with Legalizer(graph, lowering).active() as legalizer:
        legalizer.start(THE_OUTPUT)
        for position, blob in enumerate(graph.outputs):
            writer = writers.get(blob)
            has_own_layer = writer is not None and writer.inputs and len(writer.outputs) == 1
            if not has_own_layer or readers[blob] or graph.outputs.count(blob) > 1:
                copy = legalizer.blob(duplicate(Value(blob.shape, blob=blob)))
                graph.outputs[position], copy.symbol = copy, blob.symbol
                readers[blob].append(graph.nodes[-1])


def choose_reshape_forms(graph: Graph, any_batch: bool, has_flatten: bool) -> None:
    """Turn each Reshape into a Flatten if it is one, and say whether it follows the batch size."""
    for node in graph.nodes:
        if isinstance(node.op, ops.Reshape):
            before, after = node.inputs[0].shape, node.op.shape
            if has_flatten and before[:1] == after[:1] and len(after) == 2 and len(before) >= 2:
                node.op = ops.Flatten()
            else:
                node.op = replace(node.op, any_batch=any_batch)
