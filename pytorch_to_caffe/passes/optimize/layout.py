"""Merging and cancelling nodes that only move data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from caffe_proto import Array

from ...ir import Editor, Graph, Op, Weight, ops
from ...ir.shapes import convolved


def merge_reshapes(graph: Graph) -> None:
    """Join consecutive reshapes, and remove those that change nothing."""
    editor = Editor(graph)
    for node in editor:
        if isinstance(node.op, ops.Reshape):
            if (writer := editor.writer(node)) and isinstance(writer.op, ops.Reshape):
                editor.absorb_writer(node, node.op)
            if node.inputs[0].shape == node.output.shape:
                editor.bypass(node)


def merge_transposes(graph: Graph) -> None:
    """Join consecutive transposes, and remove those that cancel."""
    editor = Editor(graph)
    for node in editor:
        writer = editor.writer(node)
        if writer and isinstance(node.op, ops.Transpose) and isinstance(writer.op, ops.Transpose):
            order = tuple(writer.op.order[axis] for axis in node.op.order)
            editor.absorb_writer(node, ops.Transpose(order))
            if list(order) == sorted(order):
                editor.bypass(node)


def drop_flattening(graph: Graph) -> None:
    """Remove a reshape before an InnerProduct, which flattens its input itself."""
    editor = Editor(graph)
    for node in editor:
        writer = editor.writer(node)
        if writer and isinstance(writer.op, ops.Reshape) and isinstance(node.op, ops.InnerProduct):
            axis, shape = node.op.axis, writer.inputs[0].shape
            if 0 < axis < len(shape) and shape[:axis] == node.inputs[0].shape[:axis]:
                editor.absorb_writer(node, node.op)


def fold_channel_picks(graph: Graph) -> None:
    """Reorder a convolution's kernels, in place of a 1x1 convolution that reorders its result."""
    editor = Editor(graph)
    for node in editor:
        writer = editor.private_writer(node)
        if writer and isinstance(writer.op, ops.Convolution) and writer.op.window.groups == 1:
            picks = _channel_picks(node.op)
            if picks is not None:
                editor.merge_into_writer(node, _with_outputs(writer.op, picks))


def _channel_picks(op: Op) -> Array | None:
    """Find the input channel that each output channel copies, if that is all that an op does."""
    if not isinstance(op, ops.Convolution) or op.bias is not None or any(op.window.pad):
        return None
    if {*op.kernel, *op.window.stride, op.window.groups} != {1}:
        return None
    matrix = op.weight.array.reshape(op.weight.shape[:2])
    picks = matrix.argmax(1)
    return picks if np.array_equal(matrix, picks[:, None] == np.arange(matrix.shape[1])) else None


def _with_outputs(op: Op, picks: Array) -> Op:
    return op.map_weights(lambda weight: Weight(weight.array[picks]))


def fold_padding(graph: Graph) -> None:
    """Move zero padding into the next convolution.

    Caffe pads both sides alike. Zeros at one end of the kernel make up the difference.
    """
    editor = Editor(graph)
    for node in editor:
        op, writer = node.op, editor.writer(node)
        if not (writer and isinstance(writer.op, ops.ZeroPad) and isinstance(op, ops.Convolution)):
            continue
        sizes = writer.inputs[0].shape[2:], node.output.shape[2:]
        axes = zip(writer.op.margins, *sizes, op.kernel, *op.window[:3], strict=True)
        pads, zeros = zip(*(_symmetric(*axis) for axis in axes), strict=True)
        if None not in zeros:
            if any(map(any, zeros)):
                op = replace(op, weight=Weight(np.pad(op.weight.array, ((0, 0), (0, 0), *zeros))))
            editor.absorb_writer(node, replace(op, window=op.window._replace(pad=pads)))


def _symmetric(
    margin: tuple[int, int],
    size: int,
    wanted: int,
    kernel: int,
    stride: int,
    pad: int,
    dilation: int,
) -> tuple[int, tuple[int, int] | None]:
    """Find one padding for both sides, and the zeros that the kernel then needs at each end."""
    before, after = margin[0] + pad, margin[1] + pad
    if convolved(size, kernel, stride, before, dilation) == wanted:
        return before, (0, 0)
    widest = max(before, after)
    fits = dilation == 1 and abs(before - after) == 1  # more would cost more than the Pad does
    return widest, (widest - before, widest - after) if fits else None
