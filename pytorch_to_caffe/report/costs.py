"""What a layer costs, at the example's shapes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator

from ..ir.graph import Layer, memory_of

_FLOAT_BYTES = 4


def parameter_counts(layers: Iterable[Layer]) -> Iterator[int]:
    """Weights that several layers use are counted at the first."""
    seen: set[Hashable] = set()
    for layer in layers:
        yield sum(weight.size for weight in layer.weights if memory_of(weight) not in seen)
        seen.update(map(memory_of, layer.weights))


def macs(layer: Layer) -> int:
    """From shapes, since a layer that shares its weights holds none."""
    if layer.block or not (layer.bottoms and layer.tops):
        return 0
    bottom, top, params = layer.bottoms[0].shape, layer.tops[0].shape, layer.params
    match layer.type:
        case "Convolution" | "Deconvolution":
            dense, other = (top, bottom) if layer.type == "Convolution" else (bottom, top)
            channels = other[1] // params.get("group", 1)
            return math.prod(dense) * channels * math.prod(params["kernel_size"])
        case "InnerProduct":
            return math.prod(bottom) * params["num_output"]
        case "MatMul":
            return math.prod(bottom) * top[-1]
        case "LSTM":
            return 4 * params["num_output"] * (math.prod(bottom) + math.prod(top))
    return 0


def blob_bytes(layer: Layer) -> int:
    return 0 if layer.in_place else sum(_FLOAT_BYTES * math.prod(top.shape) for top in layer.tops)
