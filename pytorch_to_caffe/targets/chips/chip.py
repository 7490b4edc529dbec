"""What describes an INT8 accelerator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ir import Graph, Node, drop_dead_nodes, ops
from ...ir.value import Value
from ...passes.legalize import Arithmetic, RuleSet, has_layer, lower_by
from ...passes.legalize.stock.norms import local_response_norm, normalize_by_moments, rms_normalize
from ...passes.legalize.stock.recurrent import unroll
from ...passes.legalize.stock.resizing import resize
from ..lacks import VARYING_CONSTANT, Lack
from ..target import Target

_COMPOSITES = RuleSet()
_COMPOSITES.exact(ops.Normalize)(normalize_by_moments)
_COMPOSITES.exact(ops.RMSNormalize)(rms_normalize)
_COMPOSITES.exact(ops.LRN)(local_response_norm)


@_COMPOSITES.exact(ops.Resize)
def _resize_each_axis(op: ops.Resize, x: Value) -> Value | None:
    return None if (x.ndim, len(op.size)) == (4, 2) else resize(op, x)


@_COMPOSITES.exact(ops.Recurrent)
def _unroll(op: ops.Recurrent, *inputs: Value) -> list[Value] | None:
    return unroll(op, *inputs) if op.cell == "rnn_relu" or has_layer(ops.TanH) else None


def lower_composites(graph: Graph) -> None:
    """Take apart the ops that work on several axes at once, while those are still the model's."""
    op_types = {rule.op_type for rule in _COMPOSITES}
    if any(type(node.op) in op_types for node in graph.nodes):
        lower_by(graph, _COMPOSITES)
        drop_dead_nodes(graph)


class Chip(Target):
    """A target that computes in INT8, on feature maps of four axes."""

    arithmetic = Arithmetic.INT8
    needs_feature_maps = True
    always_copies_batch = True
    without: Sequence[str] = ("Convolution.unequal_dilation", "Deconvolution.dilation")

    def problems(self, node: Node) -> Iterator[str]:
        op = node.op
        if isinstance(op, (ops.Scale, ops.Bias)) and not op.is_per_channel:
            yield VARYING_CONSTANT
        elif isinstance(op, (ops.Affine, ops.Scale, ops.Bias)) and op.may_give_infinity(False):
            yield Lack("an infinite value")
