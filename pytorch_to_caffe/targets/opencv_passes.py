"""Rewrites that keep a net clear of what OpenCV gets wrong under its default settings."""

from __future__ import annotations

import numpy as np

from ..diagnostics import THE_INPUT
from ..ir.graph import Blob, Graph, Layer

_FUSED_BY_CHANNEL = ("Power", "Scale", "BatchNorm", "PReLU")


def lift_ranks(graph: Graph) -> None:
    """A Mat has at least two axes. Adding them at the end leaves every axis number valid."""
    lifted = {blob: Blob(blob.shape) for blob in graph.inputs if len(blob.shape) < 2}
    for layer in graph.layers:
        layer.bottoms = [lifted.get(blob, blob) for blob in layer.bottoms]
    graph.outputs = [lifted.get(blob, blob) for blob in graph.outputs]
    graph.layers[:0] = [Layer("Reshape", [old], [new], THE_INPUT) for old, new in lifted.items()]
    for layer in graph.layers:
        for blob in layer.tops:
            blob.shape += (1,) * (2 - len(blob.shape))
        if layer.type == "Const":
            layer.weights = [layer.weights[0].reshape(layer.tops[0].shape)]


def avoid_depthwise_shortcut(graph: Graph) -> None:
    """Its quick 3x3 depthwise code pads wrongly if dilated, or on a tiny input. 5x5 is right."""
    for layer in graph.layers:
        params = layer.params
        if layer.type != "Convolution" or layer.block or params["kernel_size"] != (3, 3):
            continue
        _, channels, *size = layer.bottoms[0].shape
        quick = params["group"] == params["num_output"] == channels and max(params["pad"]) == 1
        if quick and (max(params["dilation"]) > 1 or min(size) < 3):
            layer.weights[0] = np.pad(layer.weights[0], ((0, 0), (0, 0), (1, 1), (1, 1)))
            pad = tuple(p + d for p, d in zip(params["pad"], params["dilation"], strict=True))
            params.update(kernel_size=(5, 5), pad=pad)


def prevent_wrong_fusions(graph: Graph) -> None:
    """It fuses only direct neighbours, so a Reshape that changes nothing stops it."""
    writers, layers = graph.writers(), []
    for layer in graph.layers:
        for position, blob in enumerate(layer.bottoms):
            if _fuses_wrongly(writers.get(blob), layer):
                fence = layer.bottoms[position] = Blob(blob.shape)
                layers.append(Layer("Reshape", [blob], [fence], layer.origin, verbatim=True))
        layers.append(layer)
    graph.layers = layers


def _fuses_wrongly(writer: Layer | None, reader: Layer) -> bool:
    if writer is None:
        return reader.type == "Concat"  # it expects the input to be written straight into the top
    rank, power = len(writer.tops[0].shape), writer.params.get("power", 1)
    return reader.type in _FUSED_BY_CHANNEL and (
        writer.type in ("MVN", "Deconvolution")
        or (writer.type == "Power" and power != 1)  # sqrt(x) + 1 becomes sqrt(x + 1)
        # These two take another axis for the channels.
        or (writer.type == "InnerProduct" and rank > 2)
        or (writer.type == "Eltwise" and rank < 4)
    )
