"""The target ``mnn``."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...ir import Node, Pass
from ...passes.legalize import Arithmetic, Rule
from ...passes.optimize import merge_reshapes
from .. import plain_forms
from ..target import Target
from ..twin_outputs import tell_twin_outputs_apart
from .passes import keep_rows_apart
from .rules import RULES

if TYPE_CHECKING:
    from ...runtimes.tooling import Tooling


@dataclass(frozen=True)
class Mnn(Target):
    """MNN 3.6, through its converter for Caffe."""

    name = "mnn"
    schema = "mnn"
    arithmetic = Arithmetic.FLOAT32
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Interp"),
            *("BatchNorm", "Scale", "LRN", "Softmax", "Eltwise", "Power", "Exp", "Log"),
            *("ReLU", "ReLU6", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold"),
            *("Reshape", "Concat", "Slice", "Permute", "Silence"),  # its Flatten adds two axes
        }
    )
    naming = NameRules(fetches_by_layer=True)
    input_ranks = range(1, 6)

    def tooling(self) -> Tooling:
        from .tooling import TOOLING

        return TOOLING

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *plain_forms.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        steps = plain_forms.restore_usual_forms, keep_rows_apart, tell_twin_outputs_apart
        return [*(functools.partial(step, self.lowering()) for step in steps), merge_reshapes]

    def problems(self, node: Node) -> Iterator[str]:
        return plain_forms.problems(node, max_rank=5)
