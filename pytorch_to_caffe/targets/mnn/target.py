"""The target ``mnn``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...backend.emit import NameRules
from ...ir import Node, Pass
from ...passes.legalize import Arithmetic, Rule
from ...passes.optimize.layout import merge_reshapes
from .. import plain_forms
from ..target import Target
from ..twin_outputs import tell_twin_outputs_apart
from .passes import keep_rows_apart
from .rules import RULES


@dataclass(frozen=True)
class Mnn(Target):
    """MNN 3.6, through its converter for Caffe."""

    name = vendor = schema = "mnn"
    arithmetic = Arithmetic.FLOAT32
    # Its Upsample is left out: that is bilinear, with positions that no PyTorch mode has.
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Interp"),
            *("BatchNorm", "Scale", "LRN", "Softmax", "Eltwise", "Power", "Exp", "Log"),
            *("ReLU", "ReLU6", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold"),
            *("Reshape", "Concat", "Slice", "Permute", "Silence"),  # its Flatten adds two axes
        }
    )
    without = (
        *plain_forms.RARE_FORMS,
        "Scale.gate",  # two bottoms crash the converter
        "Pooling.dropped_window",  # it keeps that window
    )
    naming = NameRules(fetches_by_layer=True)
    input_ranks = range(1, 6)

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *plain_forms.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        # The first pass adds Reshapes, which the last one merges.
        return [keep_rows_apart, tell_twin_outputs_apart, merge_reshapes]

    def problems(self, node: Node) -> Iterator[str]:
        return plain_forms.rank_problems(node, max_rank=5)
