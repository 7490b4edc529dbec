"""The target ``opencv``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...backend.emit import NameRules
from ...ir import Pass
from ...passes.legalize import Arithmetic, Rule
from ..fork_layers import CEIL_MODE
from ..target import Target
from .passes import avoid_3x3_shortcuts, keep_small_activations, lift_ranks, prevent_wrong_fusions
from .rules import RULES


@dataclass(frozen=True)
class OpenCV(Target):
    """OpenCV 4's DNN module, under its default settings."""

    name = vendor = schema = "opencv"
    arithmetic = Arithmetic.FLOAT32
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "MatMul", "Pooling", "Resize"),
            *("BatchNorm", "Scale", "LRN", "MVN", "Softmax", "Const"),
            *("ReLU", "ReLU6", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL"),
            *("Swish", "Mish", "HardSigmoid", "HardSwish", "Gelu", "Round", "Floor"),
            *("Eltwise", "NaryEltwise", "Power", "Exp", "Log", "AbsVal"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence", "Gather", "Arg"),
            CEIL_MODE,
        }
    )
    without = (
        *("Deconvolution.3d", "Pooling.indices"),
        "Deconvolution.dilation",  # it is ignored
        "PReLU.shared_slope",  # it cannot read a weight of rank 0
    )
    naming = NameRules(fetches_by_layer=True)

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return RULES

    def passes(self, optimize: bool) -> Sequence[Pass]:
        # Whether two layers fuse depends on their ranks, so those are settled before.
        return [keep_small_activations, lift_ranks, avoid_3x3_shortcuts, prevent_wrong_fusions]
