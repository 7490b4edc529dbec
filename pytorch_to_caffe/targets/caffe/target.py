"""The target ``caffe``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir import Graph, Node, Pass, ops
from ...passes.legalize import Arithmetic, Rule
from ..small_results import keep_small_results
from ..target import Target
from . import tuning


def keep_small_sigmoids(graph: Graph) -> None:
    """Avoid Caffe's Sigmoid where results under 1e-12 count. It takes them from a tanh."""
    keep_small_results(graph, ops.Sigmoid)


@dataclass(frozen=True)
class PlainCaffe(Target):
    """The layers of Caffe 1.0, without the tricks that other readers often get wrong."""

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


@dataclass(frozen=True)
class Caffe(PlainCaffe):
    """BVLC Caffe 1.0, unpatched. The stock rules are written for it."""

    shares_weights = True
    takes_input_dim = True

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return tuning.RULES if optimize else ()

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [keep_small_sigmoids, *([tuning.tile_last_axis_weights] if optimize else [])]

    def runs_in_place(self, node: Node, writer: Node) -> bool:
        return super().runs_in_place(node, writer) or tuning.multiplies_in_place(node, writer)
