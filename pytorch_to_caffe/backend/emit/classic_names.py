"""The names that the older exporters gave: ``net_conv_1`` and ``conv_blob1``."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ...ir import Graph, ops
from .layers import Layer
from .names import NameHints, calls, main_layer

_STEMS = {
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
_BLOB_STEMS = {"squeeze": "view", "flatten": "view", "iadd": "add", "isub": "sub"}


def classic_names(graph: Graph, all_layers: Sequence[Layer], net_name: str) -> NameHints:
    """Propose a numbered name for the main layer and the results of each call."""
    hints: NameHints = {blob: f"blob{number}" for number, blob in enumerate(graph.inputs, 1)}
    counts: Counter[str] = Counter()
    read = {blob for layer in all_layers if layer.tops for blob in layer.bottoms}
    read.update(graph.outputs)

    def numbered(prefix: str) -> str:
        counts[prefix] += 1
        return f"{prefix}{counts[prefix]}"

    def name(stem: str, layers: list[Layer]) -> None:
        hints[main_layer(layers)] = numbered(f"{net_name}_{stem}_")
        tops = [blob for layer in layers for blob in layer.tops]
        inner = {blob for layer in layers if layer.tops for blob in layer.bottoms}
        for blob in tops:
            if blob not in inner and (blob in read or blob.symbol is not None or stem == "split"):
                hints[blob] = numbered(f"{_BLOB_STEMS.get(stem, stem)}_blob")

    for origin, layers in calls(all_layers).items():
        stem = _stem_for(origin.operator)
        is_norm = stem in ("batch_norm", "instance_norm")
        if is_norm and layers[1:] and isinstance(layers[-1].node.op, ops.Scale):
            name(stem, layers[:-1])
            stem, layers = "bn_scale", layers[-1:]
        name(stem, layers)
    return hints


def _stem_for(operator: str) -> str:
    matches = (stem for stem, pattern in _STEMS.items() if re.fullmatch(pattern, operator))
    return next(matches, operator.strip("_"))
