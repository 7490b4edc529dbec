"""The target ``rknn``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...diagnostics import ExportError
from ...ir import Blob, Graph, Node, Pass, ops
from ...passes.legalize import Arithmetic, Rule
from .. import plain_forms
from ..fork_layers import CEIL_MODE
from ..target import Target
from ..twin_outputs import tell_twin_outputs_apart
from .barriers import add_input_barriers
from .chips import CHIPS
from .passes import avoid_root_of_square, pad_first
from .rules import RULES

if TYPE_CHECKING:
    from ...quantize.scheme import Simulator
    from ...runtimes.tooling import Tooling
    from ..bundle import Bundler

_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Rknn(Target):
    """A Rockchip NPU, through RKNN-Toolkit2. What is not quantised runs in float16."""

    chip: str = "rk3588"

    name = vendor = schema = "rknn"
    arithmetic = Arithmetic.FLOAT16
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Resize"),
            *("BatchNorm", "Scale", "LRN", "Softmax", "Eltwise", "Power"),
            *("ReLU", "ReLU6", "PReLU", "Sigmoid", "HardSigmoid", "TanH", "BNLL"),
            *("Reshape", "Flatten", "Concat", "Slice", "Tile", "Permute", "Silence", CEIL_MODE),
        }
    )
    without = (
        *plain_forms.RARE_FORMS,
        "Deconvolution.dilation",  # it leaves the dilation out of the output's size
    )
    input_ranks = range(1, 5)

    def __post_init__(self) -> None:
        if self.chip not in CHIPS:
            raise ExportError(f"Unknown chip {self.chip!r}. Choose one of: {', '.join(CHIPS)}.")

    @property
    def title(self) -> str:
        return f"the {self.chip}" if CHIPS[self.chip].is_small else self.name

    def tooling(self) -> Tooling:
        """A net is verified in float16, so a chip without that borrows the default chip's."""
        settings = {"chip": self.chip} if CHIPS[self.chip].float16 else {}
        return replace(super().tooling(), settings=settings)

    def bundler(self) -> Bundler:
        from .bundle import RknnBundler

        return RknnBundler(self.chip)

    def int8(self) -> Simulator | None:
        from ..simulated import ToolchainSimulator
        from .tooling import RknnRuntime

        return ToolchainSimulator(RknnRuntime, self.chip) if CHIPS[self.chip].int8 else None

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *plain_forms.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        # The barriers come last, because they depend on which layers end up side by side.
        return [avoid_root_of_square, pad_first, tell_twin_outputs_apart, add_input_barriers]

    def problems(self, node: Node) -> Iterator[str]:
        yield from plain_forms.rank_problems(node, max_rank=4)
        yield from CHIPS[self.chip].lacks(node)
        if (largest := _largest_constant(node)) > _LARGEST:
            yield f"it needs the number {largest:g}, and float16 ends at {_LARGEST:g}"

    def graph_problems(self, graph: Graph) -> Iterator[tuple[Node, str]]:
        lost: dict[Blob, float] = {}  # the blobs that only a lost epsilon keeps from zero
        for node in graph.nodes:
            op, given = node.op, [lost[blob] for blob in node.inputs if blob in lost]
            if isinstance(op, ops.Affine) and op.shift and not np.float16(min(abs(op.shift), 1)):
                lost[node.output] = op.shift
            elif given and isinstance(op, ops.Power) and op.exponent < 0:
                yield node, f"float16 loses the {given[0]:g} that keeps a divisor from 0"
            elif given and isinstance(op, (ops.Power, ops.EltwiseMax, ops.Tile, ops.Reshape)):
                lost[node.output] = given[0]


def _largest_constant(node: Node) -> float:
    match node.op:
        case ops.Affine(scale=scale, shift=shift):
            return max(abs(scale), abs(shift))
        case ops.BatchNorm():  # the toolkit folds its statistics in float32
            return 0.0
    return max((float(np.abs(weight.array).max()) for weight in node.op.weights), default=0.0)
