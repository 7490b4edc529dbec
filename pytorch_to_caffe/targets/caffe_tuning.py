"""Helper lowerings for large blobs that avoid the slowest layers of Caffe's CPU code.

For each element, Sigmoid takes about 19 ns, Exp 5, and a Scale or a Bias along the last axis 6 to
15. Eltwise, AbsVal, Tile and a linear Power take about 0.5.
"""

from __future__ import annotations

import functools
import itertools
import math

import torch

from ..convert import primitives as p
from ..convert.primitives.arithmetic import weighted_sum
from ..convert.primitives.layout import expand_in_net
from ..convert.value import Value, as_value
from ..ir.graph import Blob, Graph, Layer
from ..optimize import Editor, respell, what_fixes_batch

# The share of a normal distribution that lies beyond -t and t is exp(t * P(t)) to within 3e-8: a
# minimax fit, whose negative last term makes it vanish for large t.
_NORMAL_TAILS = (
    *(-0.797885908, -0.318291994, -0.0364135268, 4.93996794e-3),
    *(-1.32879866e-4, -1.11799924e-4, 2.33851809e-5, -1.61845583e-6),
)


def _is_large(blob: Blob | Value) -> bool:
    """For a smaller one, the form with fewer layers costs next to nothing."""
    return math.prod(blob.shape) >= 2**14


def gelu(x: Value) -> Value | None:
    if x.infinite or not _is_large(x):
        return None
    size = abs(x)
    tails = p.exp(p.polynomial(size, _NORMAL_TAILS) * size)
    return weighted_sum([x, size, tails * size], [0.5, 0.5, -0.5])


def tile_last_axis_weights(graph: Graph) -> None:
    """Tiling ties a net to its batch size, so it is done only from a call that already does."""
    fixed_by = what_fixes_batch(graph)
    fixed = itertools.dropwhile(lambda layer: layer.origin is not fixed_by, graph.layers)
    respell(graph, {slow: functools.partial(_tiled, slow) for slow in filter(_is_slow, fixed)})


def _is_slow(layer: Layer) -> bool:
    if layer.type not in ("Scale", "Bias") or not layer.weights or layer.verbatim:
        return False
    (top,) = layer.tops
    return _is_large(top) and layer.params["axis"] + layer.weights[0].ndim == len(top.shape)


def _tiled(slow: Layer, x: Value) -> Value:
    tiles = [expand_in_net(as_value(torch.tensor(weight)), x.shape) for weight in slow.weights]
    product = tiles.pop(0) * x if slow.type == "Scale" else x
    return product + tiles[0] if tiles else product


def multiply_in_place(graph: Graph) -> None:
    """A large product overwrites a helper's blob, so that a polynomial needs only one."""
    editor = Editor(graph)
    for layer in editor:
        is_product = layer.type == "Eltwise" and layer.params["operation"] == "PROD"
        if is_product and _is_large(layer.tops[0]) and layer.tops[0] not in graph.outputs:
            writer = editor.private_writer_of(layer.bottoms[0])
            if writer and writer.origin is layer.origin:
                layer.in_place = writer.type in ("Power", "Exp", "Tile")  # these own their tops
