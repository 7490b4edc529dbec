"""Activations that overwrite their bottom."""

from __future__ import annotations

from ..ir.graph import Graph
from .editor import Editor

_ACTIVATIONS = {"ReLU", "ReLU6", "Sigmoid", "TanH", "ELU", "Power"}
# Others, such as Reshape, may share their top's memory with a blob that is still needed.
_OWN_THEIR_TOP = {"Convolution", "Deconvolution", "InnerProduct", "Eltwise", "Scale", "Power"}


def run_in_place(graph: Graph) -> None:
    # Xilinx's quantizer would fold a BatchNorm across an in-place activation.
    normalised = {layer.bottoms[0] for layer in graph.layers if layer.type == "BatchNorm"}
    kept = normalised.union(graph.outputs)
    editor = Editor(graph)
    for layer in editor:
        if layer.type in _ACTIVATIONS and layer.tops[0] not in kept:
            writer = editor.private_writer(layer)
            layer.in_place = writer is not None and writer.type in _OWN_THEIR_TOP
