"""HiSilicon NNIE. Its mapper could not be run, so only plain stock layers and Permute are used."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..convert import primitives as p
from ..convert.primitives import arithmetic, layout
from ..convert.value import Value
from ..ir.graph import Layer
from ..ir.shapes import Shape
from ..optimize import merge_reshapes
from . import chips
from .chips import ROTATION, ROTATION_BACK
from .target import Target


def transposition(x: Value, order: Shape) -> Value | None:
    """The one Permute that it has moves the channels behind everything else."""
    if order == ROTATION_BACK:
        return layout.transposition(layout.transposition(x, ROTATION), ROTATION)
    moving = [axis for axis in order[1:] if x.shape[axis] > 1]
    if order == ROTATION or order[0] != 0:
        return None
    turn = moving.index(min(moving))
    if moving[turn:] + moving[:turn] != sorted(moving):
        return chips.shuffle_channels(x, order)
    channels = math.prod(x.shape[axis] for axis in moving[turn:])
    rotated = layout.transposition(p.reshape(x, (x.shape[0], channels, 1, -1)), ROTATION)
    return p.reshape(rotated, [x.shape[axis] for axis in order])


def weighted_sum(terms: Sequence[Value], weights: Sequence[float]) -> Value | None:
    if set(weights) <= {1, -1}:
        return None
    scaled = [x if weight == 1 else x * weight for x, weight in zip(terms, weights, strict=True)]
    return arithmetic.weighted_sum(scaled, [1.0] * len(terms))


def problems(layer: Layer) -> Iterator[str]:
    params, before, after = layer.params, layer.bottoms[0].shape, layer.tops[0].shape
    yield from chips.problems(layer)
    if len(after) > 4:
        yield f"its blobs have at most 4 axes, not {len(after)}"
    elif layer.type == "Reshape" and (len(after) != 4 or before[:1] != after[:1]):
        yield f"its Reshape keeps the batch and gives 4 axes, not {before} to {after}"
    if layer.type == "Permute" and params["order"] != ROTATION:
        yield f"its only Permute is {ROTATION}, not {params['order']}"
    if layer.type in ("Concat", "Slice", "Softmax") and params["axis"] == 0:
        yield f"its {layer.type} cannot work along the batch"
    per_channel = (params.get("axis"), params.get("num_axes")) == (1, 1)
    if layer.type in ("Scale", "Bias") and layer.weights and not per_channel:
        yield f"its {layer.type} takes one constant a channel"


NNIE = Target(
    name="nnie",
    schema="nnie",
    layer_types=frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Softmax", "LRN"),
            *("BatchNorm", "Scale", "Bias", "Eltwise", "Power", "Exp", "Log", "AbsVal"),
            *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute"),
        }
    ),
    spellings={
        **chips.SPELLINGS,
        layout.transposition: transposition,
        arithmetic.weighted_sum: weighted_sum,
    },
    passes=[merge_reshapes],
    problems=problems,
    cpu_layers=lambda graph: {},  # the vendor's size limits are not public
    input_ranks=(2, 3, 4),
    max_outputs=16,
    max_name_length=31,
    reserved_suffixes=("_report", "_cpu"),
    always_copies_batch=True,
)
