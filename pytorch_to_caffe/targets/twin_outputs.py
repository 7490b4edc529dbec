"""Keeps outputs apart in a tool that merges layers which compute the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from ..convert.primitives.arithmetic import affine
from ..convert.value import Value
from ..diagnostics import THE_OUTPUT
from ..ir import Blob, Graph
from ..legalize import Legalizer, Lowering


def tell_twin_outputs_apart(lowering: Lowering, graph: Graph) -> None:
    """Give each output that has a twin two more layers, which no other output has.

    They scale it down and up again by a power of two, which is exact.
    """
    if len(graph.outputs) < 2:
        return
    numbers = _value_numbers(graph)
    twins = Counter(numbers.values())
    uses: Counter[int] = Counter()
    repeated = {blob for blob, count in Counter(graph.outputs).items() if count > 1}
    with Legalizer(graph, lowering).active() as legalizer:
        legalizer.start(THE_OUTPUT)
        for position, blob in enumerate(graph.outputs):
            if twins[numbers[blob]] > 1 or blob in repeated:
                uses[numbers[blob]] += 1
                factor = 2.0 ** uses[numbers[blob]]
                smaller = affine(Value(blob.shape, blob=blob), 1 / factor, 0, no_fold=True)
                copy = legalizer.blob(affine(smaller, factor, 0, no_fold=True))
                graph.outputs[position], copy.symbol = copy, blob.symbol


def _value_numbers(graph: Graph) -> dict[Blob, int]:
    """Give the same number to blobs that equal layers compute from equal blobs."""
    numbers = {blob: -1 - place for place, blob in enumerate(graph.inputs)}
    seen: dict[Hashable, int] = {}
    for node in graph.nodes:
        op, read = node.op, tuple(numbers[blob] for blob in node.inputs)
        weights = tuple(hash(weight.array.tobytes()) for weight in op.weights)
        layer = op.type, repr(op.fields(*node.input_shapes)), weights, read
        for place, blob in enumerate(node.outputs):
            numbers[blob] = seen.setdefault((layer, place), len(seen))
    return numbers
