"""The target ``opencv``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...ir import Node, Pass, ops
from ...passes.legalize import Arithmetic, Rule
from ..target import Target
from .passes import avoid_depthwise_shortcut, lift_ranks, prevent_wrong_fusions
from .rules import RULES

if TYPE_CHECKING:
    from ...runtimes.tooling import Tooling


@dataclass(frozen=True)
class OpenCV(Target):
    """OpenCV 4's DNN module, under its default settings."""

    name = "opencv"
    schema = "opencv"
    arithmetic = Arithmetic.FLOAT32
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "MatMul", "Pooling", "Resize"),
            *("BatchNorm", "Scale", "LRN", "MVN", "Softmax", "Const"),
            *("ReLU", "ReLU6", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL"),
            *("Swish", "Mish", "HardSigmoid", "HardSwish", "Gelu", "Round", "Floor"),
            *("Eltwise", "NaryEltwise", "Power", "Exp", "Log", "AbsVal"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence", "Gather", "Arg"),
        }
    )
    naming = NameRules(fetches_by_layer=True)

    def tooling(self) -> Tooling:
        from .tooling import TOOLING

        return TOOLING

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return RULES

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [lift_ranks, avoid_depthwise_shortcut, prevent_wrong_fusions]

    def problems(self, node: Node) -> Iterator[str]:
        if isinstance(node.op, ops.Deconvolution) and len(node.op.kernel) > 2:
            yield "its Deconvolution is 2-D only"
        if isinstance(node.op, ops.PoolingWithIndices):
            yield "its Pooling gives no indices"
