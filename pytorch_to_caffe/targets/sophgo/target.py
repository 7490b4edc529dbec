"""The target ``sophgo``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...diagnostics import ExportError
from ...ir import Node, ops
from ...ir.value import Value
from ...passes.legalize import Arithmetic, Rule, RuleSet
from .. import plain_forms
from ..fork_layers import CEIL_MODE
from ..target import Target

if TYPE_CHECKING:
    from ...quantize.scheme import Simulator
    from ..bundle import Bundler

CHIPS = ("cv180x", "cv181x", "cv182x", "cv183x", "cv186x", "bm1684", "bm1684x", "bm1688")

RULES = RuleSet()


@RULES.exact(ops.InnerProduct)
def product_with_one_input(op: ops.InnerProduct, x: Value) -> Value | None:
    """Use a Convolution, because the optimiser fails on a matrix with one column."""
    is_column = op.weight.shape[1] == 1 and op.axis == 1
    return plain_forms.product_as_convolution(op, x) if is_column else None


@dataclass(frozen=True)
class Sophgo(Target):
    """A CV18xx or BM168x TPU, through TPU-MLIR."""

    chip: str = "cv181x"

    name = vendor = schema = "sophgo"
    arithmetic = Arithmetic.INT8
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Upsample", "Interp"),
            *("BatchNorm", "Scale", "LRN", "Softmax", "Eltwise", "AbsVal"),
            *("ReLU", "ReLU6", "PReLU", "Sigmoid", "TanH", "Mish"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence", CEIL_MODE),
        }
    )
    without = (
        *plain_forms.RARE_FORMS,
        "Eltwise.subtraction",
        "Deconvolution.groups",  # it misreads any groups but depthwise ones
        "Pooling.average_overhang",  # it counts what overhangs
        "Pooling.padded_whole_map",  # it takes that for a global pooling
    )
    naming = NameRules(reserved_suffixes=("_reshape",))  # it names helpers of its own so
    input_ranks = range(1, 5)

    def __post_init__(self) -> None:
        if self.chip not in CHIPS:
            raise ExportError(f"Unknown chip {self.chip!r}. Choose one of: {', '.join(CHIPS)}.")

    def bundler(self) -> Bundler:
        from .bundle import SophgoBundler

        return SophgoBundler(self.chip)

    def int8(self) -> Simulator:
        from ..simulated import ToolchainSimulator
        from .tooling import SophgoRuntime

        return ToolchainSimulator(SophgoRuntime, self.chip)

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *plain_forms.RULES]

    def problems(self, node: Node) -> Iterator[str]:
        yield from plain_forms.rank_problems(node, max_rank=4)
        if any(blob.infinite for blob in node.outputs):
            yield "it cannot hold an infinity"
