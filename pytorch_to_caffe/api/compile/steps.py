"""Turns a split into a Plan of named steps."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import Blob, Graph, HostStep, NetStep, Plan, Step
from ...passes.partition import Split
from ...passes.partition.reasons import host_reasons
from .feed import Feed
from .naming import numbered, stems, unused

_NORMALIZES = "it normalises the image as the vendor's files state"


def plan_of(split: Split, feed: Feed, name: str, chip_normalizes: bool) -> Plan:
    """Connect the parts of a split whose blobs have their names."""
    whole, count = split.graph, len(split.nets)
    nets, hosts = iter(stems(name, count)), iter(numbered("host", len(split.parts) - count))
    steps: list[Step] = []
    inputs = whole.inputs[:]
    if first := feed.first_step:
        _put_before(first, whole)
        steps.append(HostStep.of("normalize", first, [_NORMALIZES], chip_normalizes))
        inputs[0] = first.inputs[0]
    for graph, attempt in split.parts:
        if attempt:
            net = NetStep(
                next(nets),
                attempt.fitted,
                _names(graph.inputs),
                _names(graph.outputs),
                source=graph,
                substitutions=attempt.substitutions,
                normalization=feed.normalization if graph.inputs[0] is whole.inputs[0] else None,
            )
            steps.append(net)
        else:
            steps.append(HostStep.of(next(hosts), graph, host_reasons(graph.nodes, split.on_host)))
    written = (blob for part in split.parts for blob in part.graph.outputs)
    shapes = {blob.name: blob.shape for blob in (*inputs, *whole.inputs, *written)}
    return Plan(_names(inputs), steps, _names(whole.outputs), shapes, is_deployment=True)


def _put_before(first: Graph, graph: Graph) -> None:
    """Name a step that feeds the graph's first input. It takes over that input's name."""
    image = graph.inputs[0]
    first.inputs[0].name = image.name
    for node in first.nodes:
        stem = "normalized" if node is first.nodes[-1] else "reversed"
        node.name = node.output.name = unused(stem, graph)
    image.name = first.outputs[0].name


def _names(blobs: Sequence[Blob]) -> list[str]:
    return [blob.name for blob in blobs]
