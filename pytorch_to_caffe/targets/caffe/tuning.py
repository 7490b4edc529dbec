"""Forms for large blobs that avoid the slowest layers of Caffe's CPU code.

For each element, Sigmoid takes about 19 ns, Exp 5, and a Scale or a Bias along the last axis 6 to
15. Eltwise, AbsVal, Tile and a linear Power take about 0.5.
"""

from __future__ import annotations

import itertools
import math

from ...ir import Graph, Node, Shape, ops, what_fixes_batch
from ...ir import primitives as p
from ...ir.primitives.arithmetic import weighted_sum
from ...ir.primitives.layout import expand_in_net
from ...ir.value import Value, as_value
from ...passes.legalize import RuleSet, rewrite

# The share of a normal distribution that lies beyond -t and t is exp(t * P(t)) to within 3e-8: a
# minimax fit, whose negative last term makes it vanish for large t.
_NORMAL_TAILS = (
    *(-0.797885908, -0.318291994, -0.0364135268, 4.93996794e-3),
    *(-1.32879866e-4, -1.11799924e-4, 2.33851809e-5, -1.61845583e-6),
)

RULES = RuleSet()


def _is_large(shape: Shape) -> bool:
    """Tell whether speed matters. For a small blob, the form with fewer layers costs little."""
    return math.prod(shape) >= 2**14


@RULES.needs_float32(ops.Gelu)
def gelu(op: ops.Gelu, x: Value) -> Value | None:
    if x.infinite or not _is_large(x.shape):
        return None
    size = abs(x)
    tails = p.exp(p.polynomial(size, _NORMAL_TAILS) * size)
    return weighted_sum([x, size, tails * size], [0.5, 0.5, -0.5])


def tile_last_axis_weights(graph: Graph) -> None:
    """Replace each large Scale or Bias along the last axis with Tile and Eltwise.

    Tiling ties a net to its batch size, so it is done only from a call that already does.
    """
    fixed_by = what_fixes_batch(graph)
    fixed = itertools.dropwhile(lambda node: node.origin is not fixed_by, graph.nodes)
    rewrite(graph, filter(_is_slow, fixed), _tiled)


def _is_slow(node: Node) -> bool:
    if not isinstance(op := node.op, (ops.Scale, ops.Bias)) or not op.is_editable:
        return False
    return _is_large(node.output.shape) and op.axis + op.weights[0].ndim == len(node.output.shape)


def _tiled(op: ops.Scale | ops.Bias, x: Value) -> Value:
    tiles = [expand_in_net(as_value(weight.tensor), x.shape) for weight in op.weights]
    product = tiles.pop(0) * x if isinstance(op, ops.Scale) else x
    return product + tiles[0] if tiles else product


def multiplies_in_place(node: Node, writer: Node) -> bool:
    """Let a large product overwrite a helper's blob, so that a polynomial needs only one."""
    is_large_product = isinstance(node.op, ops.EltwiseProduct) and _is_large(node.output.shape)
    owns_output = isinstance(writer.op, (ops.Affine, ops.Power, ops.Exp, ops.Tile))
    return is_large_product and owns_output and writer.origin is node.origin
