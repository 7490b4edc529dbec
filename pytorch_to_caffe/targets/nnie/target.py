"""The target ``nnie``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...diagnostics import as_list
from ...ir import Graph, Node, Pass, drop_dead_nodes
from ...passes.legalize import Rule
from ...passes.optimize.layout import merge_reshapes
from ..chips import rules as chips
from ..chips.chip import Chip
from ..chips.vectors import as_inner_products
from .limits import HIGH_PRECISION, MAX_INPUTS_OR_OUTPUTS, limits
from .rules import RULES, avoid_unread_parts

if TYPE_CHECKING:
    from ...quantize.scheme import Scheme
    from ..bundle import Bundler


@dataclass(frozen=True)
class Nnie(Chip):
    """HiSilicon NNIE. Its mapper could not be run, so it gets only plain layers and Permute."""

    high_precision: str | Sequence[str] = ()
    """The layers that take their input in 16 bits. Their names get the ending ``_hp``."""

    name = vendor = schema = "nnie"
    title = "NNIE"
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Softmax", "LRN"),
            *("BatchNorm", "Scale", "Bias", "Eltwise", "Power", "Exp", "Log", "AbsVal"),
            *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute"),
        }
    )
    naming = NameRules(max_length=31, reserved_suffixes=("_report", "_cpu", "_hp"))
    input_ranks = (2, 3, 4)
    max_inputs = max_outputs = MAX_INPUTS_OR_OUTPUTS

    def __post_init__(self) -> None:
        layers = tuple(as_list(self.high_precision))
        endings = tuple((layer, HIGH_PRECISION) for layer in layers)
        object.__setattr__(self, "high_precision", layers)
        object.__setattr__(self, "naming", self.naming._replace(endings=endings))

    def bundler(self) -> Bundler:
        from .bundle import NnieBundler

        return NnieBundler()

    def int8(self) -> Scheme:
        from .int8 import NnieScheme

        return NnieScheme()

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return [*RULES, *chips.RULES]

    def passes(self, optimize: bool) -> Sequence[Pass]:
        # A dead reader would hide an unread part, and a Reshape the vectors after a layer.
        return [drop_dead_nodes, avoid_unread_parts, merge_reshapes, as_inner_products]

    def problems(self, node: Node) -> Iterator[str]:
        yield from super().problems(node)
        yield from limits(node)

    def cpu_nodes(self, graph: Graph) -> dict[Node, str]:
        return {}
