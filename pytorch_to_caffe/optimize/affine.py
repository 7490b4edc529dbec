"""Constant scales and shifts: merged with each other, then folded into weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from caffe_proto import Array

from ..ir.graph import Graph, Layer
from .editor import Editor

_WEIGHTED = ("Convolution", "Deconvolution", "InnerProduct")
_ROUNDING_SHIFT = 2**12  # adding more rounds x visibly, and the model may rely on that


class Affine(NamedTuple):
    """``x * scale + shift``, both in float64 and of one shape, with as many axes as ``x``."""

    scale: Array
    shift: Array

    def along(self, axis: int, size: int) -> Affine | None:
        """One number for each position on this axis, if it varies along no other."""
        if self.scale.size != self.scale.shape[axis]:
            return None
        return Affine(*(np.broadcast_to(part.reshape(-1), size) for part in self))


def affine_of(layer: Layer) -> Affine | None:
    params, weights = layer.params, layer.weights
    if layer.type == "Power" and params.get("power", 1) == 1:
        axis, scale, shift = 0, params.get("scale", 1), params.get("shift", 0)
    elif layer.type == "BatchNorm" and params["use_global_stats"]:
        axis, scale = 1, (weights[1].astype(np.float64) + params["eps"]) ** -0.5
        shift = -weights[0] * scale
    elif layer.type == "Scale" and weights:
        axis, scale, shift = params["axis"], weights[0], weights[1] if weights[1:] else 0
    elif layer.type == "Bias" and weights:
        axis, scale, shift = params["axis"], 1, weights[0]
    else:
        return None
    parts = np.array(np.broadcast_arrays(scale, shift), np.float64)
    rounds = layer.type in ("Power", "Bias") and np.abs(parts[1]).max() > _ROUNDING_SHIFT
    if rounds or not _fits_float32(parts):
        return None
    after = len(layer.tops[0].shape) - axis - (parts.ndim - 1)
    return Affine(*parts.reshape(2, *[1] * axis, *parts.shape[1:], *[1] * after))


def become_affine(layer: Layer, affine: Affine) -> None:
    """Make it the Scale layer that computes this."""
    varying = [axis for axis, size in enumerate(affine.scale.shape) if size > 1] or [1]
    span = slice(varying[0], varying[-1] + 1)
    shape = layer.tops[0].shape[span]
    parts = (np.broadcast_to(part.reshape(part.shape[span]), shape) for part in affine)
    layer.type, layer.weights = "Scale", [part.astype(np.float32) for part in parts]
    layer.params = {"axis": span.start, "num_axes": len(shape), "bias_term": True}


def merge_affines(graph: Graph) -> None:
    editor = Editor(graph)
    for layer in editor:
        writer = editor.private_writer(layer)
        if not (writer and (first := affine_of(writer)) and (second := affine_of(layer))):
            continue
        if np.broadcast(first.scale, second.scale).size > max(first.scale.size, second.scale.size):
            continue
        merged = Affine(first.scale * second.scale, first.shift * second.scale + second.shift)
        if not _fits_float32(np.array(merged)):
            continue
        if writer.type == layer.type == "Power":
            writer.params = {"scale": merged.scale.item(), "shift": merged.shift.item()}
        elif len(layer.tops[0].shape) > 1:
            become_affine(writer, merged)
        else:
            continue
        editor.fold_backward(layer)


def fold_affines(graph: Graph) -> None:
    editor = Editor(graph)
    for layer in editor:
        if writer := editor.private_writer(layer):
            if writer.type in _WEIGHTED and _fold_after(writer, affine_of(layer)):
                editor.fold_backward(layer)
            elif layer.type in _WEIGHTED and _fold_before(layer, affine_of(writer)):
                editor.skip_writer(layer)


def _fold_after(layer: Layer, affine: Affine | None) -> bool:
    axis = -1 if layer.type == "InnerProduct" else 1
    channels = affine and affine.along(axis, layer.params["num_output"])
    if not channels:
        return False
    bias = _bias(layer) * channels.scale + channels.shift
    _rescale(layer, channels.scale, first_axis=layer.type != "Deconvolution")
    _set_bias(layer, bias)
    return True


def _fold_before(layer: Layer, affine: Affine | None) -> bool:
    shape, weight = layer.bottoms[0].shape, layer.weights[0]
    if affine and layer.type == "InnerProduct":
        axis = layer.params["axis"]
        if max(affine.scale.shape[:axis], default=1) > 1:
            return False
        parts = (np.broadcast_to(part.reshape(part.shape[axis:]), shape[axis:]) for part in affine)
        channels: Affine | None = Affine(*(part.reshape(-1) for part in parts))
    else:
        channels = affine and affine.along(1, shape[1])
    if not channels:
        return False
    if channels.shift.any():
        if layer.type == "Deconvolution" or any(layer.params.get("pad", ())):
            return False  # the border would be shifted too
        groups = layer.params.get("group", 1)
        taps = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
        moved = np.einsum("goik,gi->go", taps, channels.shift.reshape(groups, -1).astype("f4"))
        _set_bias(layer, _bias(layer) + moved.reshape(-1))
    _rescale(layer, channels.scale, first_axis=layer.type == "Deconvolution")
    return True


def _rescale(layer: Layer, scale: Array, first_axis: bool) -> None:
    """Multiply the weights along their first axis, or along the second within each group."""
    if (scale == 1).all():
        return
    weight, groups = layer.weights[0], layer.params.get("group", 1)
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    factors = scale.astype(np.float32).reshape(groups, -1, 1, 1)
    factors = factors if first_axis else factors.swapaxes(1, 2)
    own = grouped if grouped.flags.writeable else None
    layer.weights[0] = np.multiply(grouped, factors, out=own).reshape(weight.shape)


def _bias(layer: Layer) -> Array | float:
    return layer.weights[1] if layer.weights[1:] else 0.0


def _set_bias(layer: Layer, bias: Array) -> None:
    if layer.weights[1:] or bias.any():
        layer.weights[1:] = [bias.astype(np.float32)]
        layer.params["bias_term"] = True


def _fits_float32(numbers: Array) -> bool:
    """With room to spare, so that a product with a weight neither overflows nor vanishes."""
    sizes = np.abs(numbers)
    return bool(((sizes < 1e18) & ((sizes > 1e-18) | (sizes == 0))).all())
