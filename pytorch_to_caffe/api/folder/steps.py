"""Turns a split into named steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffe_proto import Net

from ...ir import Blob, Graph
from ...ir.plan import HostStep, NetStep, Plan, Port, Step, reads, writes
from ...passes.partition import Split
from ...passes.partition.reasons import host_reasons
from ...quantize import pipeline
from ..options import Options
from .feed import Feed
from .naming import blob_keys, name_values, numbered, stems, unused

_NORMALIZES = "it normalises the image as the vendor's files state"


class Steps:
    """Names the values, the steps and the nets' ends. The split's graph gets those names."""

    def __init__(
        self,
        split: Split,
        feed: Feed,
        name: str,
        options: Options,
        keys: Sequence[str | None],
        chip_normalizes: bool,
    ) -> None:
        self._split, named = split, name_values(split.graph, options, keys)
        count = len(split.nets)
        nets, hosts = iter(stems(name, count)), iter(numbered("host", len(split.parts) - count))
        self.parts = {next(nets if part.attempt else hosts): part for part in split.parts}
        attempts = {name: part.attempt for name, part in self.parts.items() if part.attempt}
        self.nets = {name: attempt.fitted for name, attempt in attempts.items()}
        """Each net's graph, in the target's layers, by the stem of its files."""
        self.substitutions = [one for v in attempts.values() for one in v.substitutions]
        self.blob_keys = {name: blob_keys(self.parts[name].graph, named) for name in self.nets}
        self._first = []
        if feed.first_step:
            _put_before(feed.first_step, split.graph)
            self._first = [HostStep("normalize", feed.first_step, [_NORMALIZES], chip_normalizes)]

    def plan(self) -> Plan:
        """Connect the steps. The nets' blobs have their names once the nets are emitted."""
        steps: list[Step] = [*self._first]
        for name, (graph, _) in self.parts.items():
            if net := self.nets.get(name):
                ends = _ports(graph.inputs, net.inputs), _ports(graph.outputs, net.outputs)
                steps.append(NetStep(name, *ends))
            else:
                steps.append(HostStep(name, graph, host_reasons(graph.nodes, self._split.on_host)))
        whole = self._split.graph
        inputs = [(self._first[0].graph if self._first else whole).inputs[0], *whole.inputs[1:]]
        written = (blob for part in self.parts.values() for blob in part.graph.outputs)
        shapes = {blob.name: blob.shape for blob in (*inputs, *whole.inputs, *written)}
        return Plan([blob.name for blob in inputs], steps, [b.name for b in whole.outputs], shapes)


def _put_before(first: Graph, graph: Graph) -> None:
    """Name a step that feeds the graph's first input. It takes over that input's name."""
    image = graph.inputs[0]
    first.inputs[0].name = image.name
    for node in first.nodes:
        stem = "normalized" if node is first.nodes[-1] else "reversed"
        node.name = node.output.name = unused(stem, graph)
    image.name = first.outputs[0].name


def _ports(values: Sequence[Blob], blobs: Sequence[Blob]) -> list[Port]:
    return [Port(v.name, b.name, b.shape) for v, b in zip(values, blobs, strict=True)]


def pipeline_of(
    plan: Plan, graphs: Mapping[str, Graph], nets: Mapping[str, Net] | None = None
) -> pipeline.Pipeline:
    """Give the steps in the form that INT8 is simulated and tuned in."""
    steps = []
    for step in plan.steps:
        graph = step.graph if isinstance(step, HostStep) else graphs[step.name]
        on_chip, net = step.name in graphs, (nets or {}).get(step.name)
        steps.append(pipeline.Step(step.name, graph, reads(step), writes(step), on_chip, net))
    return pipeline.Pipeline(plan.inputs, steps, plan.outputs, plan.shapes)
