"""Passes that keep a net clear of what OpenCV gets wrong under its default settings."""

from __future__ import annotations

from dataclasses import replace

import torch.nn.functional as F

from ...diagnostics import THE_INPUT
from ...ir import Editor, Graph, Node, Op, Shape, Weight, ops
from ...passes.optimize.regrouping import delicate_blobs, looks_learnt
from ...passes.partition.costs import MOVES_DATA
from ..small_results import keep_small_results
from . import layers

_FUSED_BY_CHANNEL = ("Power", "Scale", "BatchNorm", "PReLU")
_WINOGRAD_FROM = 12  # rows and columns of the input


def keep_small_activations(graph: Graph) -> None:
    """Avoid Sigmoid and TanH where results under 1e-3 count. OpenCV subtracts those from 1."""
    returned = set(graph.outputs)
    for node in reversed(graph.nodes):
        if isinstance(node.op, (*MOVES_DATA, ops.Affine)) and not returned.isdisjoint(node.outputs):
            returned.update(node.inputs)
    keep_small_results(graph, ops.Sigmoid, ops.TanH, also=returned)


def lift_ranks(graph: Graph) -> None:
    """Give every blob at least two axes, as a Mat has. At the end, they keep axis numbers valid."""
    reshapes = {
        blob: Node.of(ops.Reshape(blob.shape), [blob], THE_INPUT)
        for blob in graph.inputs
        if len(blob.shape) < 2
    }
    lifted = {blob: node.output for blob, node in reshapes.items()}
    for node in graph.nodes:
        node.inputs = [lifted.get(blob, blob) for blob in node.inputs]
    graph.outputs = [lifted.get(blob, blob) for blob in graph.outputs]
    graph.nodes[:0] = reshapes.values()
    for node in graph.nodes:
        if any(len(blob.shape) < 2 for blob in node.outputs):
            for blob in node.outputs:
                blob.shape += (1,) * (2 - len(blob.shape))
            node.op = _giving(node.op, [blob.shape for blob in node.outputs])


def _giving(op: Op, shapes: list[Shape]) -> Op:
    """Change an op that states its own output shapes. Any other follows its inputs."""
    match op:
        case ops.Reshape():
            return replace(op, shape=shapes[0])
        case ops.Constant():
            return replace(op, value=Weight(op.value.tensor.reshape(shapes[0])))
        case ops.Opaque():
            return replace(op, shapes=tuple(shapes))
    return op


def _has_wrong_shortcut(op: ops.Convolution, x: Shape) -> bool:
    """Tell whether OpenCV's quick code for a 3x3 kernel would spoil the result."""
    (_, channels, *size), window = x, op.window
    is_depthwise = window.groups == op.num_output == channels and max(window.pad) <= 1
    if is_depthwise and any(window.pad) and (max(window.dilation) > 1 or min(size) < 3):
        return True  # it pads these wrongly
    if is_depthwise and channels > 1:
        return False
    # Winograd's method rounds where written weights would copy or count exactly.
    is_winograd = {*window.stride, *window.dilation} == {1} and min(size) >= _WINOGRAD_FROM
    return is_winograd and not looks_learnt(op.weight)


def avoid_3x3_shortcuts(graph: Graph) -> None:
    """Widen to 5x5 the kernels that OpenCV gets wrong at 3x3."""
    for node in graph.nodes:
        if not isinstance(op := node.op, ops.Convolution) or op.kernel != (3, 3):
            continue
        if _has_wrong_shortcut(op, node.inputs[0].shape):
            window = op.window
            pad = tuple(q + d for q, d in zip(window.pad, window.dilation, strict=True))
            weight = Weight(F.pad(op.weight.tensor, (1, 1, 1, 1)))
            node.op = replace(op, weight=weight, window=window._replace(pad=pad))


def prevent_wrong_fusions(graph: Graph) -> None:
    """Put a Reshape that changes nothing between two layers that OpenCV would fuse wrongly."""
    writers, editor, delicate = graph.writers(), Editor(graph), delicate_blobs(graph)
    for node in graph.nodes:
        for position, blob in enumerate(node.inputs):
            writer = writers.get(blob)
            if _fuses_wrongly(writer, node) or (blob in delicate and _regroups(writer, node)):
                editor.insert(ops.Reshape(blob.shape, no_fold=True), node, position)
    editor.commit()


def _regroups(writer: Node | None, reader: Node) -> bool:
    """Tell whether OpenCV would merge a scale or a shift into the arithmetic before it."""
    if writer is None or reader.op.type not in _FUSED_BY_CHANNEL:
        return False
    return isinstance(writer.op, (ops.Weighted, ops.Eltwise)) or writer.op.type in _FUSED_BY_CHANNEL


def _fuses_wrongly(writer: Node | None, reader: Node) -> bool:
    if writer is None:  # it expects an input to be written straight into a Concat's top
        return isinstance(reader.op, ops.Concat)
    rank = len(writer.outputs[0].shape)
    return reader.op.type in _FUSED_BY_CHANNEL and (
        # After a Power, sqrt(x) + 1 becomes sqrt(x + 1).
        isinstance(writer.op, (layers.MVN, ops.Deconvolution, ops.Power))
        # These two take another axis for the channels.
        or (isinstance(writer.op, ops.InnerProduct) and rank > 2)
        or (isinstance(writer.op, ops.Eltwise) and rank < 4)
    )
