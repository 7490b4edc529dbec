"""Turns a split into named steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..ir import Blob, Graph
from ..partition import HostStep, NetStep, Part, Plan, Port, Split, Step
from ..partition.reasons import host_reasons
from .naming import numbered, stems, unused

_NORMALIZES = "it normalises the picture as the vendor's files state"


def step_names(split: Split, name: str) -> dict[str, Part]:
    """Name each part. A net's name is the stem of its files."""
    count = len(split.nets)
    nets, hosts = iter(stems(name, count)), iter(numbered("host", len(split.parts) - count))
    return {next(nets if part.verdict else hosts): part for part in split.parts}


def normalizing_step(first_step: Graph, graph: Graph, done_by_chip: bool) -> HostStep:
    """Put a step before the named graph. It takes over the name of the graph's first input."""
    picture = graph.inputs[0]
    first_step.inputs[0].name = picture.name
    for node in first_step.nodes:
        stem = "normalized" if node is first_step.nodes[-1] else "reversed"
        node.name = node.output.name = unused(stem, graph)
    picture.name = first_step.outputs[0].name
    return HostStep("normalize", first_step, [_NORMALIZES], done_by_chip)


def plan_of(
    split: Split, parts: Mapping[str, Part], nets: Mapping[str, Graph], first: HostStep | None
) -> Plan:
    """Connect the parts of a named graph. ``nets`` holds the graphs of the nets' files."""
    steps: list[Step] = [first] if first else []
    for name, part in parts.items():
        graph = part.graph
        if name in nets:
            ends = (graph.inputs, nets[name].inputs), (graph.outputs, nets[name].outputs)
            steps.append(NetStep(name, *(_ports(*pair) for pair in ends)))
        else:
            reasons = host_reasons(graph.nodes, split.on_host)
            steps.append(HostStep(name, graph, reasons))
    whole = split.graph
    inputs = [*(first.graph.inputs if first else whole.inputs[:1]), *whole.inputs[1:]]
    values = [*inputs, *whole.inputs, *(b for part in parts.values() for b in part.graph.outputs)]
    shapes = {blob.name: blob.shape for blob in values}
    return Plan([blob.name for blob in inputs], steps, [b.name for b in whole.outputs], shapes)


def _ports(values: Sequence[Blob], blobs: Sequence[Blob]) -> list[Port]:
    return [Port(v.name, b.name, b.shape) for v, b in zip(values, blobs, strict=True)]
