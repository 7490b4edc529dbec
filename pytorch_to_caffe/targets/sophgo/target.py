"""The target ``sophgo``."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...diagnostics import ExportError
from ...ir import Node, Pass
from ...passes.legalize import Arithmetic, Rule
from .. import plain_forms
from ..target import Target
from .rules import RULES

if TYPE_CHECKING:
    from ...quantize.scheme import Simulator
    from ...runtimes.tooling import Tooling
    from ..bundle import Bundler

CHIPS = ("cv180x", "cv181x", "cv182x", "cv183x", "cv186x", "bm1684", "bm1684x", "bm1688")


@dataclass(frozen=True)
class Sophgo(Target):
    """A CV18xx or BM168x TPU, through TPU-MLIR."""

    chip: str = "cv181x"

    name = "sophgo"
    schema = "sophgo"
    arithmetic = Arithmetic.INT8
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Upsample", "Interp"),
            *("BatchNorm", "Scale", "LRN", "Softmax", "Eltwise", "AbsVal"),
            *("ReLU", "ReLU6", "PReLU", "Sigmoid", "TanH", "Mish"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence"),
        }
    )
    naming = NameRules(reserved_suffixes=("_reshape",))  # it names helpers of its own so
    input_ranks = range(1, 5)

    def __post_init__(self) -> None:
        if self.chip not in CHIPS:
            raise ExportError(f"Unknown chip {self.chip!r}. Choose one of: {', '.join(CHIPS)}.")

    def tooling(self) -> Tooling:
        from .tooling import TOOLING

        return TOOLING

    def bundler(self) -> Bundler:
        from .bundle import SophgoBundler

        return SophgoBundler(self.chip)

    def int8(self) -> Simulator:
        from ..simulated import ToolchainSimulator
        from .tooling import SophgoRuntime

        return ToolchainSimulator(SophgoRuntime, self.chip)

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *plain_forms.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [functools.partial(plain_forms.restore_usual_forms, self.lowering())]

    def problems(self, node: Node) -> Iterator[str]:
        yield from plain_forms.problems(node, max_rank=4)
        if any(blob.infinite for blob in node.outputs):
            yield "it cannot hold an infinity"
