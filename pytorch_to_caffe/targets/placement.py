"""The split of a net between an accelerator and the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..ir.graph import Blob, Graph, Layer


@dataclass(frozen=True)
class Segment:
    """Layers that run on one device without a handover."""

    device: Literal["accelerator", "cpu"]
    layers: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """For each layer on the CPU, the limit that it breaks."""


def segments(graph: Graph, cpu_layers: Mapping[Layer, str]) -> list[Segment]:
    """As few as the data flow allows, in the order that they run."""
    # Stages alternate between the devices, and each layer takes the earliest that it can.
    first_on_cpu = graph.layers[0] in cpu_layers
    stage_of: dict[Blob, int] = {}
    found: dict[int, Segment] = {}
    for layer in graph.layers:
        on_cpu = layer in cpu_layers
        stage = max((stage_of.get(blob, 0) for blob in layer.bottoms), default=0)
        stage += (stage + first_on_cpu + on_cpu) % 2
        stage_of.update(dict.fromkeys(layer.tops, stage))
        segment = found.setdefault(stage, Segment("cpu" if on_cpu else "accelerator"))
        segment.layers.append(layer.name)
        if on_cpu:
            segment.reasons[layer.name] = cpu_layers[layer]
    return [found[stage] for stage in sorted(found)]
