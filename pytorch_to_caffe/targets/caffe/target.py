"""The target ``caffe``."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ...convert.value import Value
from ...ir import Node, Pass, ops
from ...legalize import Arithmetic, Rule, RuleSet
from ...legalize.stock.norms import local_response_by_windows
from ..target import Target
from . import tuning

_RULES = RuleSet()


@_RULES.exact(ops.LRN)
def _strong_lrn(op: ops.LRN, x: Value) -> Value | None:
    # Caffe keeps one running sum over the channels, so a large value leaves its rounding error in
    # all later windows. With the small alpha of the classic nets, k hides that error.
    return local_response_by_windows(op, x) if op.alpha > 1e-3 * op.k else None


@dataclass(frozen=True)
class Caffe(Target):
    """BVLC Caffe 1.0, unpatched. The stock rules are written for it."""

    name = "caffe"
    arithmetic = Arithmetic.FLOAT32
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Embed", "LSTM", "Parameter"),
            *("BatchNorm", "Scale", "Bias", "LRN", "Softmax", "Pooling", "Reduction", "ArgMax"),
            *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold", "Dropout"),
            *("Eltwise", "Power", "Exp", "Log", "AbsVal"),
            *("Reshape", "Flatten", "Concat", "Slice", "Tile", "Im2col", "BatchReindex", "Silence"),
        }
    )
    shares_weights = True
    takes_input_dim = True

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*_RULES, *(tuning.RULES if optimize else ())]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        tile = functools.partial(tuning.tile_last_axis_weights, lowering=self.lowering())
        return [tile] if optimize else []

    def runs_in_place(self, node: Node, writer: Node) -> bool:
        return super().runs_in_place(node, writer) or tuning.multiplies_in_place(node, writer)
