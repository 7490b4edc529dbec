"""Turns a split into a Plan of named steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...ir import Blob, Graph, HostStep, NetStep, Plan, Step
from ...passes.partition import Split
from ...passes.partition.reasons import host_reasons
from .feed import Feed
from .naming import numbered, stems, unused

_CONVERTS = "it brings the inputs into the range and the colour order that the next steps take"
_NORMALIZES = "it normalises the image as the vendor's files state"


def plan_of(split: Split, feed: Feed, name: str) -> Plan:
    """Connect the parts of a split whose blobs have their names."""
    whole, count = split.graph, len(split.nets)
    nets, hosts = iter(stems(name, count)), iter(numbered("host", len(split.parts) - count))
    inputs, first = _first_steps(feed, whole)
    steps: list[Step] = list(first)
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
            reasons = host_reasons(graph.nodes, split.on_host)
            steps.append(HostStep.of(next(hosts), graph.clone(), reasons))  # steps share no blob
    graphs = [*(step.graph for step in first), *(part.graph for part in split.parts)]
    written = (blob for graph in graphs for blob in graph.outputs)
    shapes = {blob.name: blob.shape for blob in (*inputs, *written)}
    return Plan(_names(inputs), steps, _names(whole.outputs), shapes, is_deployment=True)


def _first_steps(feed: Feed, whole: Graph) -> tuple[list[Blob], list[HostStep]]:
    """Give the plan's inputs, and the steps from them to the graph. They take its inputs' names."""
    inputs, named = whole.inputs[:], Graph(list(whole.blobs()))

    def put_before(fronts: Mapping[int, Graph], stem: str) -> Graph:
        graph = Graph([])
        for position, front in fronts.items():
            front.inputs[0].name = inputs[position].name
            for node in front.nodes:
                is_last = node is front.nodes[-1]
                node.name = node.output.name = unused(stem if is_last else "reversed", named)
                named.inputs += [node.output, front.inputs[0]]
            inputs[position].name = front.outputs[0].name
            inputs[position] = front.inputs[0]
            graph.inputs += front.inputs
            graph.nodes += front.nodes
            graph.outputs += front.outputs
        return graph

    by_chip = put_before({0: feed.by_chip} if feed.by_chip else {}, "normalized")
    by_host = put_before(feed.by_host, "converted" if feed.by_chip else "normalized")
    steps = [
        HostStep.of("host_input" if feed.by_chip else "normalize", by_host, [_CONVERTS]),
        HostStep.of("normalize", by_chip, [_NORMALIZES], done_by_chip=True),
    ]
    return inputs, [step for step in steps if step.graph.nodes]


def _names(blobs: Sequence[Blob]) -> list[str]:
    return [blob.name for blob in blobs]
