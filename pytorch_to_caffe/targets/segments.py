"""The split of a net between an accelerator and the CPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ..ir import Blob, NetStep
from .target import Target


@dataclass(frozen=True)
class Segment:
    """Layers that run on one device without a transfer."""

    device: Literal["accelerator", "cpu"]
    layers: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """For each layer on the CPU, the limit that it breaks."""


def segments(net: NetStep, target: Target) -> list[Segment]:
    """Group the layers into as few segments as the data flow allows. No accelerator gives none."""
    layers, cpu_nodes = net.layers, target.cpu_nodes(net.graph)
    if cpu_nodes is None:
        return []
    writers = {blob: layer.node for layer in layers for blob in layer.tops}
    cpu_layers = {layer: cpu_nodes[layer.node] for layer in layers if layer.node in cpu_nodes}
    for silence in (layer for layer in layers if not layer.tops):
        if (writer := writers.get(silence.bottoms[0])) and writer in cpu_nodes:
            cpu_layers[silence] = f"it follows {writer.name}"
    # Stages alternate between the devices, and each layer takes the earliest that it can.
    first_on_cpu = layers[0] in cpu_layers
    stage_of: dict[Blob, int] = {}
    found: dict[int, Segment] = {}
    for layer in layers:
        on_cpu = layer in cpu_layers
        stage = max((stage_of.get(blob, 0) for blob in layer.bottoms), default=0)
        stage += (stage + first_on_cpu + on_cpu) % 2
        stage_of.update(dict.fromkeys(layer.tops, stage))
        segment = found.setdefault(stage, Segment("cpu" if on_cpu else "accelerator"))
        segment.layers.append(layer.name)
        if on_cpu:
            segment.reasons[layer.name] = cpu_layers[layer]
    return [found[stage] for stage in sorted(found)]
