"""The target ``nnie``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...emit import NameRules
from ...ir import Graph, Node, Pass, ops
from ...legalize import Arithmetic, Rule
from ...optimize import merge_reshapes
from .. import chips
from ..chips import ROTATION
from ..target import Target
from .rules import RULES

if TYPE_CHECKING:
    from ...quantize.scheme import Scheme
    from ...runtimes.tooling import Tooling
    from ..bundle import Bundler


@dataclass(frozen=True)
class Nnie(Target):
    """HiSilicon NNIE. Its mapper could not be run, so it gets only plain layers and Permute."""

    name = "nnie"
    schema = "nnie"
    arithmetic = Arithmetic.INT8
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Softmax", "LRN"),
            *("BatchNorm", "Scale", "Bias", "Eltwise", "Power", "Exp", "Log", "AbsVal"),
            *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute"),
        }
    )
    naming = NameRules(max_length=31, reserved_suffixes=("_report", "_cpu"))
    input_ranks = (2, 3, 4)
    max_outputs = 16
    always_copies_batch = True

    def bundler(self) -> Bundler:
        from .bundle import NnieBundler

        return NnieBundler()

    def tooling(self) -> Tooling:
        from .tooling import TOOLING

        return TOOLING

    def int8(self) -> Scheme:
        from .int8 import NnieScheme

        return NnieScheme()

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *chips.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [merge_reshapes]

    def problems(self, node: Node) -> Iterator[str]:
        op, before, after = node.op, node.inputs[0].shape, node.outputs[0].shape
        yield from chips.problems(node)
        if len(after) > 4:
            yield f"its blobs have at most 4 axes, not {len(after)}"
        elif isinstance(op, ops.Reshape) and (len(after) != 4 or before[:1] != after[:1]):
            yield f"its Reshape keeps the batch and gives 4 axes, not {before} to {after}"
        if isinstance(op, ops.Transpose) and op.order != ROTATION:
            yield f"its only Permute is {ROTATION}, not {op.order}"
        if isinstance(op, (ops.Concat, ops.Slice, ops.Softmax)) and op.axis == 0:
            yield f"its {op.type} cannot work along the batch"
        if isinstance(op, (ops.Scale, ops.Bias)) and not op.is_per_channel:
            yield f"its {op.type} takes one constant per channel"

    def cpu_nodes(self, graph: Graph) -> dict[Node, str]:
        return {}
