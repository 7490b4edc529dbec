"""Merging and cancelling layers that only move data."""

from __future__ import annotations

import numpy as np

from ..ir.graph import Graph
from ..ir.shapes import convolved
from .editor import Editor


def merge_reshapes(graph: Graph) -> None:
    editor = Editor(graph)
    for layer in editor:
        if layer.type == "Reshape":
            if (writer := editor.writer(layer)) and writer.type == "Reshape":
                editor.skip_writer(layer)
            if layer.bottoms[0].shape == layer.tops[0].shape:
                editor.bypass(layer)


def merge_transposes(graph: Graph) -> None:
    editor = Editor(graph)
    for layer in editor:
        writer = editor.writer(layer)
        if writer and layer.type == writer.type == "Transpose":
            order = tuple(writer.params["order"][axis] for axis in layer.params["order"])
            layer.params["order"] = order
            editor.skip_writer(layer)
            if list(order) == sorted(order):
                editor.bypass(layer)


def drop_flattening(graph: Graph) -> None:
    """InnerProduct flattens its bottom itself."""
    editor = Editor(graph)
    for layer in editor:
        writer = editor.writer(layer)
        if writer and (writer.type, layer.type) == ("Reshape", "InnerProduct"):
            axis, shape = layer.params["axis"], writer.bottoms[0].shape
            if 0 < axis < len(shape) and shape[:axis] == layer.bottoms[0].shape[:axis]:
                editor.skip_writer(layer)


def fold_channel_picks(graph: Graph) -> None:
    """A 1x1 Convolution that only reorders channels can reorder the kernels before it instead."""
    editor = Editor(graph)
    for layer in editor:
        writer = editor.private_writer(layer)
        if not writer or not layer.type == writer.type == "Convolution":
            continue
        window = {n for name in ("kernel_size", "stride") for n in layer.params[name]}
        plain = window == {layer.params["group"]} == {writer.params["group"]} == {1}
        if plain and not any(layer.params["pad"]) and not layer.params["bias_term"]:
            matrix = layer.weights[0].reshape(layer.weights[0].shape[:2])
            picks = matrix.argmax(1)
            if np.array_equal(matrix, picks[:, None] == np.arange(matrix.shape[1])):
                writer.weights = [weight[picks] for weight in writer.weights]
                writer.params["num_output"] = len(picks)
                editor.fold_backward(layer)


def fold_padding(graph: Graph) -> None:
    """Caffe pads both sides alike. Zeros at one end of the kernel make up the difference."""
    editor = Editor(graph)
    for layer in editor:
        writer = editor.writer(layer)
        if not writer or (writer.type, layer.type) != ("Pad", "Convolution"):
            continue
        params, sizes = layer.params, (writer.bottoms[0].shape[2:], layer.tops[0].shape[2:])
        window = (params[name] for name in ("kernel_size", "stride", "pad", "dilation"))
        axes = zip(writer.params["margins"], *sizes, *window, strict=True)
        pads, zeros = zip(*(_symmetric(*axis) for axis in axes), strict=True)
        if None not in zeros:
            if any(map(any, zeros)):
                layer.weights[0] = np.pad(layer.weights[0], ((0, 0), (0, 0), *zeros))
            params.update(pad=pads, kernel_size=layer.weights[0].shape[2:])
            editor.skip_writer(layer)


def _symmetric(
    margin: tuple[int, int],
    size: int,
    wanted: int,
    kernel: int,
    stride: int,
    pad: int,
    dilation: int,
) -> tuple[int, tuple[int, int] | None]:
    """One padding for both sides, and the zeros that the kernel then needs at each end."""
    before, after = margin[0] + pad, margin[1] + pad
    if convolved(size, kernel, stride, before, dilation) == wanted:
        return before, (0, 0)
    widest = max(before, after)
    fits = dilation == 1 and abs(before - after) == 1  # more would cost more than the Pad does
    return widest, (widest - before, widest - after) if fits else None
