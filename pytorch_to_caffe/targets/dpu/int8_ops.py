"""What the DPU computes for each op type, and which positions it takes for it.

``RULES`` is the table. It holds for the files that we quantise ourselves.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...diagnostics import ExportError
from ...ir import Blob, Editor, Graph, Grids, Node, Op, Shape, Weight, ops
from ...ir.op import Unweighted
from ...quantize.linear import Linear
from .int8_steps import Steps, WeightSteps, position_of
from .placement import ACTIVATIONS

AVERAGE_FACTORS = {
    (3, 3): 7 / 2**6,
    (5, 5): 10 / 2**8,
    (6, 6): 7 / 2**8,
    (7, 7): 21 / 2**10,
    (14, 14): 21 / 2**12,
}
SIXTH = 2731 / 2**14  # what the hard sigmoid multiplies by
GATE_POSITION = 7  # of a hard sigmoid's result
_MOST_CUT, _MOST_ADD_SHIFT = 16, 15
_RELU6_POSITION = 4  # at a coarser one, the chip clips above 6
_EXACT_BITS = 24  # of a float32
_MOST_SWEEPS = 200


class Positions(NamedTuple):
    """Those of one layer, with the activation that runs inside it."""

    inputs: tuple[int, ...]
    weights: tuple[int, ...]
    """Of the weight, and of the bias if there is one."""
    output: int
    activation: Op | None = None


def _free(at: Positions) -> Positions:
    return at


def _as_it_is(node: Node, op: Any, grids: Grids) -> Op:
    return op


class Rule(NamedTuple):
    hold: Callable[[Positions], Positions] = _free
    """Gives the nearest positions that the chip takes: lower ones, which cannot saturate."""
    compute: Callable[[Node, Any, Grids], Op] = _as_it_is
    """Gives the op that computes the chip's exact result, which is then rounded once."""
    carries_activation: bool = False
    """An activation behind it gets that exact result."""

    @property
    def ties(self) -> bool:
        """Whether its inputs and its output share one position."""
        return self.hold is _tied


def _tied(at: Positions) -> Positions:
    lowest = min(*at.inputs, at.output)
    return at._replace(inputs=(lowest,) * len(at.inputs), output=lowest)


def _held_product(at: Positions) -> Positions:
    """Limit the shifts that take the sum to the output's position, and the bias to the sum's."""
    (given,), (weight, *biases), output = at.inputs, at.weights, at.output
    weight = min(weight, *(limit - given + _MOST_CUT for limit in (output, *biases)))
    output = min(output, given + weight)
    if isinstance(at.activation, ops.ReLU6) and output < _RELU6_POSITION:
        output, weight = _RELU6_POSITION, max(weight, _RELU6_POSITION - given)
    summed = given + weight
    finest = summed if isinstance(at.activation, ops.LeakyReLU) else output + _MOST_CUT
    biases = [max(min(bias, finest), summed - _MOST_CUT) for bias in biases]
    return at._replace(weights=(weight, *biases), output=output)


def _held_sum(at: Positions) -> Positions:
    highest = min(*at.inputs, at.output) + _MOST_ADD_SHIFT
    inputs = tuple(min(given, highest) for given in at.inputs)
    return at._replace(inputs=inputs, output=min(at.output, highest))


def _held_gating(at: Positions) -> Positions:
    """Limit the shift that takes a product of two activations to the output's position."""
    output = min(at.output, sum(at.inputs))
    excess, finest = max(sum(at.inputs) - output - _MOST_ADD_SHIFT, 0), max(at.inputs)
    inputs = list(at.inputs)
    inputs[inputs.index(finest)] -= excess
    return at._replace(inputs=tuple(inputs), output=output)


def _held_hard_sigmoid(at: Positions) -> Positions:
    return at._replace(inputs=(min(max(at.inputs[0], 0), _MOST_ADD_SHIFT),), output=GATE_POSITION)


class _OnChip(Unweighted):
    """One op as the chip computes it. The result is in float64 where float32 would lose bits."""

    op: Op
    function: Callable[..., Tensor]

    def infer(self, *shapes: Shape) -> Shape | list[Shape]:
        return self.op.infer(*shapes)

    def run(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def _exact_product(node: Node, op: ops.Weighted | ops.Scale, grids: Grids) -> Op:
    """Add up without error. Where float32 cannot, a few bits of the input go through at a time."""
    given = position_of(grids.blobs[node.inputs[0]])
    weight, *biases = map(position_of, grids.weights[node])
    layer = Linear(op, node.inputs[0].shape)
    reach = float(layer.matrix.abs().sum(2).max()) * 2.0**weight  # per step of the input
    bias = torch.zeros(1) if layer.bias is None else layer.bias
    largest = 128 * reach * 2.0 ** -(given + weight) + float(bias.abs().max())
    if not reach or largest < 2.0 ** (_EXACT_BITS - max([given + weight, *biases])):
        return op
    bare = layer.with_values(layer.matrix, None)
    base = 2.0 ** max(_EXACT_BITS - math.ceil(math.log2(reach)), 1)

    def run(x: Tensor) -> Tensor:
        rest, unit, parts = x * 2.0**given, 2.0**-given, list[Tensor]()
        while not parts or rest.any():
            digit = rest.nan_to_num().fmod(base)
            parts.append(bare.outputs(digit)[0].double() * unit)
            rest, unit = (rest - digit).nan_to_num() / base, unit * base
        return sum(parts, bias.double().reshape(-1, *[1] * (parts[0].ndim - 2)))

    return _OnChip(op, run)


def _floored_sum(node: Node, op: ops.EltwiseSum, grids: Grids) -> Op:
    """The chip keeps two bits below the step of its coarsest input."""
    kept = 2.0 ** (min(position_of(grids.blobs[blob]) for blob in node.inputs) + 2)
    return _OnChip(op, lambda *terms: op.run(*((x * kept).floor_() for x in terms)) / kept)


def average_factor(kernel: Shape) -> float:
    """Give what the chip multiplies a window's sum by: an integer over a power of two."""
    area = math.prod(kernel)
    shifts = range(math.ceil(math.log2(128 * area)))
    closest = min((round(2**s / area) / 2**s for s in shifts), key=lambda f: abs(f - 1 / area))
    return float(AVERAGE_FACTORS.get((kernel[0], kernel[1]), closest))


def average_error(kernel: Shape) -> float:
    """Give the factor by which the chip's average is off."""
    return average_factor(kernel) * math.prod(kernel)


def _average(node: Node, op: ops.Pooling, grids: Grids) -> Op:
    areas = op.areas(node.inputs[0].shape).double()
    factors = average_error(op.kernel) / areas
    return _OnChip(op, lambda x: op.sums(x).double() * factors)


def _leaky(node: Node, op: ops.LeakyReLU, grids: Grids) -> Op:
    return _OnChip(op, lambda x: F.leaky_relu(x.double(), op.slope))


def _hard_sigmoid(node: Node, op: ops.HardSigmoid, grids: Grids) -> Op:
    return _OnChip(op, lambda x: (x.double() + 3).clamp_(0, 6) * SIXTH)


_PRODUCT = Rule(_held_product, _exact_product, carries_activation=True)
_MOVE = Rule(_tied)

RULES: dict[str, Rule] = {
    **dict.fromkeys(["Convolution", "Deconvolution", "InnerProduct", "Scale"], _PRODUCT),
    "EltwiseSum": Rule(_held_sum, _floored_sum, carries_activation=True),
    **dict.fromkeys(["EltwiseProduct", "ScaleBy"], Rule(_held_gating, carries_activation=True)),
    "HardSigmoid": Rule(_held_hard_sigmoid, _hard_sigmoid),
    "AVE": Rule(compute=_average),  # the compiler knows an average only by the fix behind it
    "MAX": Rule(_tied, carries_activation=True),
    **dict.fromkeys(["Concat", "Slice", "DeephiResize", "GSTiling"], _MOVE),
    **dict.fromkeys(["Reshape", "Flatten", "Permute", "ReLU", "ReLU6"], _MOVE),
    "LeakyReLU": Rule(_tied, _leaky),
}
"""By layer type. Where one type stands for several ops: by the op's name, or a pool's method."""


def rule_of(op: Op) -> Rule:
    name = op.method if isinstance(op, ops.Pooling) else type(op).__name__
    return RULES.get(name) or RULES.get(op.type) or Rule()


def on_chip(node: Node, op: Op, grids: Grids) -> Op:
    return rule_of(op).compute(node, op, grids)


def layers_of(net: Graph) -> list[tuple[Node, Node]]:
    """Pair each layer with the node whose outputs are rounded: its activation, or else itself."""
    readers, found, inside = net.readers(), [], set()
    for node in net.nodes:
        if node in inside:
            continue
        last = node
        if rule_of(node.op).carries_activation and node.output not in net.outputs:
            match readers[node.output]:
                case [reader] if isinstance(reader.op, ACTIVATIONS):
                    inside.add(last := reader)
        found.append((node, last))
    return found


def hold(net: Graph, grids: Grids) -> None:
    """Move positions until every layer's are within the chip's limits."""
    layers = layers_of(net)
    for _ in range(_MOST_SWEEPS):
        moved = [node for node, last in (*layers, *layers[::-1]) if _hold_layer(node, last, grids)]
        if not moved:
            return
    raise ExportError(
        f"No positions suit the DPU's shifts at {moved[0].origin}, whose weights and values lie "
        "too many powers of two apart. Scale the model's input, or that layer's weights."
    )


def _hold_layer(node: Node, last: Node, grids: Grids) -> bool:
    """Hold one layer's positions, and tell whether any moved."""
    before = Positions(
        tuple(position_of(grids.blobs[blob]) for blob in node.inputs),
        tuple(map(position_of, grids.weights.get(node, ()))),
        min(position_of(grids.blobs[blob]) for blob in last.outputs),
        None if last is node else last.op,
    )
    after = rule_of(node.op).hold(before)
    grids.blobs.update(zip(node.inputs, map(Steps, after.inputs), strict=True))
    grids.blobs.update(dict.fromkeys(last.outputs, Steps(after.output)))
    if after.weights:
        grids.weights[node] = tuple(map(WeightSteps, after.weights))
    return after != before


def untie_fixed_ranges(net: Graph, depthwise: bool) -> None:
    """Copy what a ReLU6 or a hard sigmoid gives, before a Concat joins it with other values.

    Those two allow only some positions, which the other values may not share.
    """
    kinds: dict[Blob, type[Op]] = {}
    editor = Editor(net)
    for node in net.nodes:
        given = {kinds.get(blob) for blob in node.inputs}
        if isinstance(node.op, (ops.ReLU6, ops.HardSigmoid)):
            kinds[node.output] = type(node.op)
        elif rule_of(node.op).ties and len(given) == 1 and (kind := given.pop()):
            kinds.update(dict.fromkeys(node.outputs, kind))
        elif isinstance(node.op, ops.Concat):
            for position, blob in enumerate(node.inputs[:]):
                if blob in kinds and len(blob.shape) == 4:
                    editor.insert(_copy(blob.shape[1], depthwise), node, position)
    editor.commit()


def _copy(channels: int, depthwise: bool) -> Op:
    matrix = torch.ones(channels, 1) if depthwise else torch.eye(channels)
    window = ops.Window(groups=channels if depthwise else 1)
    return ops.Convolution(Weight(matrix[:, :, None, None]), None, window)
