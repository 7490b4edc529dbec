"""The target ``dpu``."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ...backend.emit import NameRules
from ...diagnostics import ExportError
from ...estimate import Speed
from ...ir import Graph, Node, Pass, drop_dead_nodes, ops
from ...ir.passes import bound
from ...passes.legalize import Rule
from ..chips.chip import Chip
from ..chips.vectors import as_inner_products
from ..lacks import lack_of
from . import layout, passes
from .architecture import DEFAULT_ARCH, Architecture, find_architecture
from .boards import stock_build
from .convolutions import bundle_groups
from .placement import cpu_nodes, is_product
from .rules import SUBSTITUTIONS, rules_for
from .speed import DpuSpeed

if TYPE_CHECKING:
    from ...quantize.scheme import Scheme
    from ...runtimes.tooling import Tooling
    from ..bundle import Bundler

_LAYERS = frozenset(
    {
        *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Eltwise", "Softmax"),
        *("BatchNorm", "Scale", "ReLU", "ReLU6", "DeephiResize", "GSTiling"),
        *("Reshape", "Flatten", "Concat", "Permute"),
    }
)


@dataclass(frozen=True)
class Dpu(Chip):
    """The Xilinx DPUCZDX8G. Without a release, it is that of Vitis AI 2.0."""

    arch: str | os.PathLike[str] | None = None
    """Its build: an arch.json, a fingerprint, a full name, or only a size such as "B2304"."""
    board: str | None = None
    """Instead of ``arch``: "kv260", "zcu102", "zcu104" or "ultra96", with its stock image."""
    vitis_ai: str | None = None
    """The release of Vitis AI on the board, such as "2.0"."""
    mhz: float | None = None
    """The DPU's clock. The default is that of the board's image."""
    vendor_quantizer: bool = False
    """Leave a deployment's nets to ``vai_q_caffe``. Its folder then holds copies of the samples."""
    _build: Architecture = field(init=False, repr=False)

    name = vendor = "dpu"
    schema = "xilinx"
    title = "the DPU"
    layer_types = _LAYERS
    without = (
        *Chip.without,
        "Deconvolution.groups",  # the tools take only one group, or one per channel
        *("Eltwise.subtraction", "Eltwise.coefficients"),  # the compiler ignores coefficients
    )
    naming = NameRules(reserved_suffixes=("_fixed",))  # the quantizer's own layers end so
    input_ranks = (4,)
    substitutions = SUBSTITUTIONS

    def __post_init__(self) -> None:
        release = None if self.vitis_ai is None else str(self.vitis_ai)
        arch, mhz = self.arch, self.mhz
        if self.board is None:
            build = find_architecture(DEFAULT_ARCH if arch is None else arch, release)
        elif arch is None:
            build, stock_mhz = stock_build(str(self.board).lower(), release)
            mhz = stock_mhz if mhz is None else mhz
        else:
            raise ExportError("Give either board, for its stock image, or arch, but not both.")
        if mhz is not None and not (isinstance(mhz, (int, float)) and 1 <= mhz <= 1000):
            raise ExportError(f"mhz is the DPU's clock, a number from 1 to 1000, not {mhz!r}.")
        if self.vendor_quantizer and not build.isa.reads_caffe:
            raise ExportError(
                "Vitis AI 2.5 and later have no quantizer for Caffe. Leave out vendor_quantizer."
            )
        if build.isa.gates:
            object.__setattr__(self, "layer_types", _LAYERS | {"HardSigmoid"})
        for name, value in ("vitis_ai", release), ("mhz", mhz), ("_build", build):
            object.__setattr__(self, name, value)
        if isinstance(arch, os.PathLike) or str(arch).lower().endswith(".json"):
            object.__setattr__(self, "arch", build.value)  # the file may change, or go

    def bundler(self) -> Bundler:
        from .bundle import DpuBundler

        return DpuBundler(self._build, self.vendor_quantizer)

    def tooling(self) -> Tooling:
        tooling = replace(super().tooling(), settings={"build": self._build})
        return tooling if self._build.isa.reads_caffe else replace(tooling, runtimes=())

    def why_not_caffe(self) -> str | None:
        if self._build.isa.reads_caffe:
            return None
        return "The compiler of Vitis AI 2.5 and later reads no Caffe files, but only an .xmodel."

    def int8(self) -> Scheme:
        from .int8 import DpuScheme, OwnScheme

        if not self._build.isa.reads_caffe:
            return OwnScheme(self._build)
        return DpuScheme(build=self._build, always=self.vendor_quantizer)

    def speed(self) -> Speed:
        return DpuSpeed(self._build, self.mhz)

    def early_passes(self) -> Sequence[Pass]:
        return [bound(bundle_groups, self._build)]

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return rules_for(self._build)

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [
            drop_dead_nodes,  # the passes below count each blob's readers
            passes.activate_before_concat,
            layout.keep_feature_maps,
            # These three add Scales, which the fourth then checks.
            passes.keep_foldable_norms,
            passes.copy_shared_blobs,
            bound(passes.carry_activations, self._build),
            bound(passes.avoid_unsafe_scales, self._build),
            passes.round_after_softmax,
            # The passes above need feature maps. These two give them up, near the outputs.
            layout.leave_feature_maps,
            as_inner_products,
            # These two must see every layer that has weights.
            passes.avoid_zero_weights,
            passes.add_zero_biases,
        ]

    def problems(self, node: Node) -> Iterator[str]:
        yield from super().problems(node)
        is_gate = self._build.isa.gates and is_product(node)
        if isinstance(node.op, (ops.EltwiseProduct, ops.EltwiseMax, ops.ScaleBy)) and not is_gate:
            yield lack_of(type(node.op))

    def graph_problems(self, graph: Graph) -> Iterator[tuple[Node, str]]:
        return layout.layout_problems(graph)

    def cpu_nodes(self, graph: Graph) -> dict[Node, str]:
        return cpu_nodes(graph, self._build)
