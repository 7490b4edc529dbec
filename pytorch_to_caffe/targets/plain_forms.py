"""Tools that convert Caffe files. They get each layer in its most usual form.

Such a tool is tested on the CNNs of the model zoos. It often misreads a rare form with no error.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import Node, ops
from ..ir import primitives as p
from ..ir.value import Value
from ..ir.weight import optional_tensor
from ..passes.legalize import RuleSet
from ..passes.legalize.stock.norms import normalize_by_moments
from .forms import is_vector_or_feature_map
from .rewrites import along_channels, softmax_over_channels

RARE_FORMS = (
    *("Convolution.3d", "Convolution.unequal_dilation", "InnerProduct.other_axis"),
    *("Deconvolution.3d", "Deconvolution.unequal_dilation", "Pooling.indices"),
    *("Scale.other_axis", "Scale.two_bottoms", "PReLU.shared_slope"),
    *("Eltwise.coefficients", "Eltwise.many_bottoms"),
)

RULES = RuleSet()
RULES.exact(ops.Normalize)(normalize_by_moments)


@RULES.exact(ops.PReLU, ops.BatchNorm)
def with_usual_rank(op: ops.PReLU | ops.BatchNorm, x: Value) -> Value | None:
    return None if is_vector_or_feature_map(x) else along_channels(op, x)


@RULES.exact(ops.Softmax)
def usual_softmax(op: ops.Softmax, x: Value) -> Value | None:
    return None if 2 <= x.ndim <= 4 and op.axis > 0 else softmax_over_channels(op, x)


def product_as_convolution(op: ops.InnerProduct, x: Value) -> Value:
    points, kernel = p.reshape(x, (x.shape[0], -1, 1, 1)), op.weight.tensor[:, :, None, None]
    return p.reshape(p.convolve(points, kernel, optional_tensor(op.bias)), op.infer(x.shape))


def rank_problems(node: Node, max_rank: int) -> Iterator[str]:
    """Find blobs with too many axes, or none. Layers that only move data may have one more."""
    limit = max_rank + isinstance(node.op, (ops.Reshape, ops.Flatten, ops.Transpose))
    ranks = [len(blob.shape) for blob in (*node.inputs, *node.outputs)]
    if max(ranks) > limit:
        yield f"its {node.op.type} takes at most {limit} axes, not {max(ranks)}"
    if min(ranks) == 0:
        yield "its blobs need at least one axis"
