"""What describes an INT8 accelerator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...diagnostics import Blocker
from ...ir import Graph, Node, Pass, ops, run_passes
from ...ir.value import Value
from ...passes.legalize import Arithmetic, Lowering, RuleSet, has_layer, legalize
from ...passes.legalize.stock.norms import local_response_norm, normalize_by_moments, rms_normalize
from ...passes.legalize.stock.recurrent import unroll
from ...passes.legalize.stock.resizing import resize
from ...passes.optimize.affine import fold_affines, merge_affines
from ..lacks import VARYING_CONSTANT, Lack
from ..target import Target
from .channels import route_channels
from .maps import to_maps

_COMPOSITES = RuleSet()
"""Kinds that work on several axes at once are taken apart while those are still the model's."""
_COMPOSITES.exact(ops.Normalize)(normalize_by_moments)
_COMPOSITES.exact(ops.RMSNormalize)(rms_normalize)
_COMPOSITES.exact(ops.LRN)(local_response_norm)


@_COMPOSITES.exact(ops.Resize)
def _resize_each_axis(op: ops.Resize, x: Value) -> Value | None:
    return None if (x.ndim, len(op.size)) == (4, 2) else resize(op, x)


@_COMPOSITES.exact(ops.Recurrent)
def _unroll(op: ops.Recurrent, *inputs: Value) -> list[Value] | None:
    return unroll(op, *inputs) if op.cell == "rnn_relu" or has_layer(ops.TanH) else None


_KINDS = {rule.kind for rule in _COMPOSITES}


class Chip(Target):
    """A target that computes in INT8, on maps of four axes."""

    arithmetic = Arithmetic.INT8
    always_copies_batch = True

    def prepare(self, graph: Graph, optimize: bool) -> list[Blocker]:
        blockers: list[Blocker] = []
        if any(type(node.op) in _KINDS for node in graph.nodes):
            blockers, _ = legalize(graph, Lowering(self.layer_types, self.arithmetic, _COMPOSITES))
        run_passes(graph, [merge_affines, fold_affines] if optimize else [])
        blockers += to_maps(graph, self)
        run_passes(graph, [*self.map_passes(), route_channels] if optimize else [])
        return blockers

    def map_passes(self) -> Sequence[Pass]:
        """Give its own optimizations for a graph of maps that is not yet legal."""
        return ()

    def problems(self, node: Node) -> Iterator[str]:
        op = node.op
        if isinstance(op, (ops.Scale, ops.Bias)) and not op.is_per_channel:
            yield VARYING_CONSTANT
        elif isinstance(op, (ops.Affine, ops.Scale, ops.Bias)) and op.may_give_infinity(False):
            yield Lack("an infinite value")
