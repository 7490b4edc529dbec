"""What work costs on the host: one Cortex-A53 core, as beside a DPU.

A call and the input's conversion are derived from the times of Xilinx's model zoo. The rest are
guesses, since no board was run.
"""

from __future__ import annotations

import math

from ..ir import Node, Op, ops
from .cost import FREE, Cost, elements

_NS = 1e-6

CALL = Cost(0.11, 0.117, 0.14)
"""Starting a net, and waiting for its end."""
TRANSFER = Cost(3, 6.5, 10) * _NS
"""Converting one value between the host's numbers and layout, and the chip's."""
INPUT = Cost(2, 3, 10) * _NS
"""The same for a value of the frame itself, at the speed of Xilinx's library."""

_PLAIN = Cost(3, 5.5, 8) * _NS  # arithmetic, or a copy
LOOKUP = _PLAIN
"""Finding a function of one value in a table."""

_EXPONENTIAL = Cost(30, 45, 60) * _NS
_MAC = Cost(0.8, 4.5, 6) * _NS  # the least is that of a tuned product of matrices
_SLIDING_MAC = Cost(3, 4.5, 6) * _NS  # in plain loops

_PER_VALUE: dict[type[Op], Cost] = {
    # The C code only takes another view of the same memory.
    **dict.fromkeys([ops.Constant, ops.Reshape, ops.Flatten, ops.Slice, ops.Narrow], FREE),
    **dict.fromkeys([ops.Crop, ops.Dropout], FREE),
    **dict.fromkeys([ops.Sigmoid, ops.TanH, ops.Swish, ops.Gelu, ops.TanhGelu], _EXPONENTIAL),
    **dict.fromkeys([ops.Exp, ops.Log, ops.Erf, ops.ELU, ops.Power], _EXPONENTIAL),
    **dict.fromkeys([ops.Softplus, ops.Mish], _EXPONENTIAL * 2),
    **dict.fromkeys([ops.Softmax, ops.LogSoftmax, ops.LRN], _EXPONENTIAL + _PLAIN * 2),
    **dict.fromkeys([ops.Normalize, ops.RMSNormalize, ops.BatchStatisticsNorm], _PLAIN * 3),
    ops.Recurrent: _EXPONENTIAL * 5,  # an LSTM's gates
}
"""The cost of each value, where it is not plain arithmetic."""


def host_cost(node: Node) -> Cost:
    """Estimate one node in the host's C: its MACs, and a pass over its values."""
    slides = isinstance(node.op, ops.Sliding) and math.prod(node.op.kernel) > 1
    per_mac, per_value = _SLIDING_MAC if slides else _MAC, _PER_VALUE.get(type(node.op), _PLAIN)
    return per_mac * node.macs + per_value * _values(node)


def _values(node: Node) -> int:
    written = elements(node.outputs)
    match node.op:
        case ops.Pool(kernel=kernel) | ops.Pooling(kernel=kernel):
            return written * math.prod(kernel)
        case ops.Reduce() | ops.Reduction() | ops.TopK() | ops.PoolingWithIndices():
            return elements(node.inputs)
    return written
