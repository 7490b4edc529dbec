"""The limits of NNIE's mapper, as far as they are known."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir import Node, ops
from ..chips.feature_maps import MAX_WIDTH
from ..lacks import ACROSS_BATCH, Lack

HIGH_PRECISION = "_hp"  # a layer whose name ends so takes its input in 16 bits
ROTATION = (0, 2, 3, 1)
"""Its only Permute."""
EXPONENTS = (-3, -2, -1, -0.5, 0.5, 1, 2, 3)
MAX_FIELD, MAX_GROUPS, MAX_INPUTS_OR_OUTPUTS = 255, 2048, 16


def limits(node: Node) -> Iterator[str]:
    """Give each limit that a node breaks."""
    op, before, after = node.op, node.inputs[0].shape, node.outputs[0].shape
    # A Reshape computes nothing, and a wider one is known to work at a net's end.
    shapes = [] if isinstance(op, ops.Reshape) else [b.shape for b in (*node.inputs, *node.outputs)]
    if any(len(shape) == 4 and shape[3] > MAX_WIDTH for shape in shapes):
        yield Lack(f"feature maps wider than {MAX_WIDTH}")
    if len(after) > 4:
        yield Lack("blobs with more than 4 axes")
    elif isinstance(op, ops.Reshape) and before[:1] != after[:1]:
        yield ACROSS_BATCH
    elif isinstance(op, ops.Reshape) and len(after) != 4:
        yield Lack(f"a Reshape to rank {len(after)}")
    match op:
        case ops.Sliding(window=(stride, pad, dilation, _)):
            yield from _fields(kernel=op.kernel, stride=stride, padding=pad, dilation=dilation)
        case ops.Pooling():
            yield from _fields(kernel=op.kernel, stride=op.stride, padding=op.pad)
        case ops.LRN():
            yield from _fields(window=(op.size,))
        case ops.Power() if op.exponent not in EXPONENTS:
            yield Lack(f"a power with the exponent {op.exponent:g}")
        case ops.Transpose() if op.order != ROTATION:
            yield Lack(f"a Permute other than {ROTATION}")


def _fields(**sizes: tuple[int, ...]) -> Iterator[str]:
    return (Lack(f"a {name} over {MAX_FIELD}") for name in sizes if max(sizes[name]) > MAX_FIELD)
