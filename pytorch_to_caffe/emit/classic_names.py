"""The names that the older exporters gave: ``net_conv_1`` and ``conv_blob1``."""

from __future__ import annotations

import re
from collections import Counter

from ..ir.graph import Graph, Layer
from .names import Wishes, calls, main_layer

_KINDS = {
    "conv": r"_?conv(\dd|olution)",
    "conv_transpose": r"conv_transpose\dd",
    "fc": "linear",
    "split": r"(unsafe_)?(split|split_with_sizes|chunk)",
    "max_pool": r"(adaptive_)?max_pool\dd(_with_indices)?",
    "ave_pool": r"_?(adaptive_)?avg_pool\dd",
    "max": "maximum|amax",
    "cat": "concat(enate)?",
    "dropout": r"(feature_)?(alpha_)?dropout_?",
    "batch_norm": "_native_batch_norm_legit_no_training",
    "upsample": r"_?upsample_.*",
    "view": "reshape|_unsafe_view|(view|reshape)_as",
    "iadd": "add_",
    "isub": "sub_",
    "sub": "rsub",
    "div": "true_divide_?|divide_?",
}
_BLOB_KINDS = {"squeeze": "view", "flatten": "view", "iadd": "add", "isub": "sub"}


def classic_names(graph: Graph, net_name: str) -> Wishes:
    wishes: Wishes = {blob: f"blob{number}" for number, blob in enumerate(graph.inputs, 1)}
    counts: Counter[str] = Counter()
    read = {blob for layer in graph.layers if layer.type != "Silence" for blob in layer.bottoms}
    read.update(graph.outputs)

    def numbered(stem: str) -> str:
        counts[stem] += 1
        return f"{stem}{counts[stem]}"

    def name(kind: str, layers: list[Layer]) -> None:
        wishes[main_layer(layers)] = numbered(f"{net_name}_{kind}_")
        tops = [blob for layer in layers for blob in layer.tops]
        inner = {blob for layer in layers if layer.type != "Silence" for blob in layer.bottoms}
        for blob in tops:
            if blob not in inner and (blob in read or blob.symbol is not None or kind == "split"):
                wishes[blob] = numbered(f"{_BLOB_KINDS.get(kind, kind)}_blob")

    for origin, layers in calls(graph).items():
        kind = _kind(origin.operator)
        if kind in ("batch_norm", "instance_norm") and layers[1:] and layers[-1].type == "Scale":
            name(kind, layers[:-1])
            kind, layers = "bn_scale", layers[-1:]
        name(kind, layers)
    return wishes


def _kind(operator: str) -> str:
    matches = (kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, operator))
    return next(matches, operator.strip("_"))
