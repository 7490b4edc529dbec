"""The target ``dpu``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...diagnostics import ExportError
from ...ir import Graph, Node, Pass, ops
from ...ir.shapes import pooled
from ...legalize import Arithmetic, Rule
from ...optimize import merge_reshapes
from ...optimize.affine import scale_shift_of
from .. import chips
from ..target import Target
from .architecture import ARCHITECTURES
from .placement import cpu_nodes
from .profiles import read_dnndk, read_vaitrace_csv, read_vaitrace_text
from .rules import SUBSTITUTIONS, rules_for

if TYPE_CHECKING:
    from ...quantize.scheme import Scheme
    from ...runtimes.tooling import Tooling
    from ..bundle import Bundler


@dataclass(frozen=True)
class Dpu(Target):
    """The Xilinx DPUCZDX8G: what both the quantizer and the compiler of Vitis AI 2.0 take."""

    arch: str = "B4096"
    """The size that it was built in, from "B512" to "B4096"."""

    name = "dpu"
    schema = "xilinx"
    arithmetic = Arithmetic.INT8
    layer_types = frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Pooling", "Eltwise", "Softmax"),
            *("BatchNorm", "Scale", "ReLU", "ReLU6", "Dropout", "DeephiResize", "GSTiling"),
            *("Reshape", "Flatten", "Concat", "Slice", "Permute", "Silence"),
        }
    )
    input_ranks = (4,)
    substitutions = SUBSTITUTIONS
    profile_readers = (read_dnndk, read_vaitrace_text, read_vaitrace_csv)

    def __post_init__(self) -> None:
        if self.arch not in ARCHITECTURES:
            choices = ", ".join(ARCHITECTURES)
            raise ExportError(f"Unknown DPU size {self.arch!r}. Choose one of: {choices}.")

    def bundler(self) -> Bundler:
        from .bundle import DpuBundler

        return DpuBundler(self)

    def tooling(self) -> Tooling:
        from .tooling import TOOLING

        return TOOLING

    def int8(self) -> Scheme:
        from .int8 import DpuScheme

        return DpuScheme()

    def rules(self, optimize: bool) -> Sequence[Rule]:
        return rules_for(ARCHITECTURES[self.arch])

    def passes(self, optimize: bool) -> Sequence[Pass]:
        return [merge_reshapes, pair_batch_norms]

    def problems(self, node: Node) -> Iterator[str]:
        op, rank = node.op, len(node.outputs[0].shape)
        yield from chips.problems(node)
        if isinstance(op, (ops.EltwiseProduct, ops.EltwiseMax)):
            yield f"its Eltwise only adds, and this is {op.operation}"
        if isinstance(op, ops.Eltwise) and len(set(node.inputs)) < len(node.inputs):
            yield "its Eltwise cannot read one blob twice"
        if isinstance(op, ops.ScaleBy) or (isinstance(op, ops.Scale) and not op.is_per_channel):
            yield "its Scale takes one constant per channel"
        if isinstance(op, ops.Reshape) and rank not in (2, 4, 5):
            yield f"it cannot reshape to rank {rank}"
        if isinstance(op, (ops.Pooling, ops.PoolingWithIndices)):
            axes = zip(node.inputs[0].shape[2:], op.kernel, op.stride, op.pad, strict=True)
            if node.outputs[0].shape[2:] != tuple(pooled(*axis, False) for axis in axes):
                yield "its compiler keeps a last pooling window that its quantizer drops"

    def cpu_nodes(self, graph: Graph) -> dict[Node, str]:
        return cpu_nodes(graph, ARCHITECTURES[self.arch])


def pair_batch_norms(graph: Graph) -> None:
    """Turn a BatchNorm into a Scale, unless a Scale is its only reader.

    The quantizer folds a BatchNorm with any Scale that reads it, even one reader of several.
    """
    readers = graph.readers()
    for node in graph.nodes:
        found = scale_shift_of(node) if isinstance(node.op, ops.BatchNorm) else None
        if found and [type(reader.op) for reader in readers[node.output]] != [ops.Scale]:
            node.op = found.as_op(node.output.shape)
