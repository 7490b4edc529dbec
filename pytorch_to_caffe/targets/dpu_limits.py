"""What the DPUCZDX8G runs, at size B4096 under Vitis AI 2.0. The rest falls to the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from ..ir.graph import Blob, Graph, Layer

LEAKY_SLOPE = 26 / 256
MAX_KERNEL, MAX_POOL_KERNEL, MAX_STRIDE, MAX_CHANNELS = 16, 8, 8, 4096
_CHANNEL_PARALLEL, _BANK_DEPTH = 16, 2048

_CPU_ONLY = ("Softmax", "Permute", "Reshape", "Flatten", "Slice")
_FUSED_AFTER = {
    "Convolution": ("ReLU", "ReLU6", "leaky ReLU"),
    "Deconvolution": ("ReLU", "ReLU6", "leaky ReLU"),
    "InnerProduct": ("ReLU", "ReLU6", "leaky ReLU"),
    "depthwise": ("ReLU", "ReLU6"),
    "Eltwise": ("ReLU",),
}


def cpu_layers(graph: Graph) -> dict[Layer, str]:
    writers, readers = graph.writers(), graph.readers()
    found: dict[Layer, str] = {}
    for layer in graph.layers:
        writer = writers.get(layer.bottoms[0]) if layer.bottoms else None
        if layer.block:
            broken = ["it is a custom layer"]
        elif layer.type in ("Silence", "Dropout"):  # the tools remove these
            broken = [f"it follows {writer.name}"] if writer and writer in found else []
        elif layer.type == "Flatten" and {r.type for r in readers[layer.tops[0]]} == {
            "InnerProduct"
        }:
            broken = []
        elif layer.type in ("ReLU", "ReLU6"):
            host = _host(layer, writers, readers)
            broken = list(_activation(layer, None if host in found else host))
        else:
            flattened = writer and writer.type == "Flatten"
            broken = list(_limits(layer, (writer if writer and flattened else layer).bottoms[0]))
        if broken:
            found[layer] = "; ".join(broken)
    return found


def fits_weight_bank(kernel: Sequence[int], channels: int) -> bool:
    return math.prod(kernel) * math.ceil(channels / _CHANNEL_PARALLEL) <= _BANK_DEPTH


def _limits(layer: Layer, source: Blob) -> Iterator[str]:
    params = layer.params
    if layer.type in _CPU_ONLY:
        yield f"the DPU has no {layer.type}"
    elif layer.type == "Convolution":
        kernel, dilation = params["kernel_size"], max(params["dilation"])
        yield from _convolution(kernel, source.shape[1] // params["group"], params["num_output"])
        yield from _at_most("stride", params["stride"], MAX_STRIDE)
        if any(pad > (k - 1) * dilation for pad, k in zip(params["pad"], kernel, strict=True)):
            yield f"padding {params['pad']} is over (kernel - 1) * dilation"
        yield from _at_most("dilation * input channels", [dilation * source.shape[1]], MAX_CHANNELS)
    elif layer.type == "InnerProduct":
        yield from _convolution(source.shape[2:] or (1, 1), source.shape[1], params["num_output"])
    elif layer.type == "Deconvolution":
        ratios = [k / s for k, s in zip(params["kernel_size"], params["stride"], strict=True)]
        if not all(1 <= ratio <= MAX_KERNEL for ratio in ratios):
            yield f"kernel / stride is outside 1 to {MAX_KERNEL}"
    elif layer.type == "Pooling":
        kernel = params.get("kernel_size", source.shape[2:])
        yield from _at_most("kernel", kernel, MAX_POOL_KERNEL)
        yield from _at_most("stride", params.get("stride", [1]), MAX_STRIDE)
        if params["pool"] == "AVE" and (kernel[0] != kernel[1] or kernel[0] < 2):
            yield f"an average pool's kernel is square and at least 2, not {kernel}"
    elif layer.type == "Concat" and params["axis"] != 1:
        yield "it joins along another axis than the channels"
    elif params.get("resize_type") == "BILINEAR" and {params["scale_h"], params["scale_w"]} - {
        2,
        4,
    }:
        yield "bilinear resizing becomes a deconvolution only for factors 2 and 4"


def _convolution(kernel: Sequence[int], inputs: int, outputs: int) -> Iterator[str]:
    yield from _at_most("kernel", kernel, MAX_KERNEL)
    yield from _at_most("output channels", [outputs], MAX_CHANNELS)
    if not fits_weight_bank(kernel, inputs):
        yield f"kernel area * ceil({inputs} channels / {_CHANNEL_PARALLEL}) is over {_BANK_DEPTH}"


def _at_most(what: str, values: Sequence[int], limit: int) -> Iterator[str]:
    if max(values) > limit:
        yield f"{what} {max(values)} is over {limit}"


def _host(
    layer: Layer, writers: Mapping[Blob, Layer], readers: Mapping[Blob, list[Layer]]
) -> Layer | None:
    """The layer that this one would be fused into, once the quantizer has folded the norms."""
    writer = writers.get(layer.bottoms[0])
    if writer is None or len(readers[layer.bottoms[0]]) > 1:
        return None
    if writer.type in ("BatchNorm", "Scale", "Dropout"):
        earlier = _host(writer, writers, readers)
        if earlier and earlier.type in ("Convolution", "Deconvolution", "InnerProduct"):
            return earlier
    return writer


def _activation(layer: Layer, host: Layer | None) -> Iterator[str]:
    slope = layer.params.get("negative_slope", 0)
    kind = "leaky ReLU" if slope else layer.type
    if slope not in (0, LEAKY_SLOPE):
        yield f"its slope {slope:g} is not 26/256 (the substitution dpu_leaky_slope makes it so)"
    elif host is None:
        yield f"a {kind} runs only fused into the DPU layer before it"
    else:
        depthwise = host.type in ("Scale", "BatchNorm") or host.params.get("group", 1) > 1
        name = "depthwise" if depthwise else host.type
        if kind not in _FUSED_AFTER.get(name, ()):
            yield f"a {kind} cannot be fused into a {name} layer"
