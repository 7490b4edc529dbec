"""Each op's range of values holds whatever the op computes, and is not needlessly wide."""

import inspect
import math
import random

import pytest
import torch

from pytorch_to_caffe.ir import Blob, Bounds, Graph, Op, Weight, ops
from tests.backend.test_host_ops import IMAGE, NODES, SEQUENCE, w

STATE = (1, 2, 4)
CASES = [
    *NODES,
    *((op, IMAGE) for op in (ops.ZeroPad(((1, 0), (0, 2))), ops.Pad(((1, 0),), 7.0))),
    *((ops.Reduction(2, method), IMAGE) for method in ("SUM", "MEAN")),
    *((ops.Resize(mode, (3, 20)), IMAGE) for mode in ("cubic-antialias", "cubic")),
    (ops.BatchStatisticsNorm(4, 1e-5), IMAGE),
    (ops.Pooling("AVE", (2, 2), (2, 2), (0, 0)), IMAGE),
    (ops.FloorPooling("MAX", (3, 3), (2, 2), (1, 1)), IMAGE),
    *((op, IMAGE, (4, 7)) for op in (ops.ScaleBy(1), ops.BiasBy(1))),
    *((op, IMAGE, IMAGE) for op in (ops.EltwiseProduct(), ops.EltwiseMax(), ops.EltwiseSum())),
    (ops.DynamicConvolution(2), IMAGE, (6, 2, 1, 1)),
    *((op, (5, 3), (6,)) for op in (ops.Lookup(), ops.BatchReindex())),
    (ops.Embed(w(5, 3)), (6,)),
    (ops.LSTM(w(16, 3), w(16), w(16, 4)), SEQUENCE, SEQUENCE[:2], STATE, STATE),
]
LIMITED = {ops.Lookup: (1, 4), ops.BatchReindex: (1, 4), ops.Embed: (0, 4), ops.LSTM: (1, 1)}
"""For the ops that take ids or booleans: which input that is, and its largest value."""


def one_node(op, *shapes):
    graph = Graph([Blob(shape) for shape in shapes])
    graph.add(op, *graph.inputs)
    graph.outputs = graph.nodes[0].outputs
    return graph


def draw_input(draw, shape):
    """Give a range, and values in it. Half of the time they lie at its two ends."""
    size = draw.choice([0.1, 1, 4, 300])
    low, high = sorted(draw.choice([0, draw.gauss(0, size), draw.gauss(0, size)]) for _ in "ab")
    share = torch.rand(shape)
    share = draw.choice([share, share, share.round(), (share < 0.02).float()])
    x = (low + share * (high - low)).clamp(low, high)
    ends = draw.choice([low] * 5 + [-math.inf]), draw.choice([high] * 5 + [math.inf])
    return Bounds(*ends).including(Bounds.of(x)), x


@pytest.mark.parametrize("case", CASES, ids=lambda case: type(case[0]).__name__)
def test_values_lie_within_the_bounds(case):
    graph, draw = one_node(*case), random.Random(0)
    torch.manual_seed(0)
    for _ in range(40):
        given = [draw_input(draw, blob.shape) for blob in graph.inputs]
        if type(case[0]) in LIMITED:
            place, top = LIMITED[type(case[0])]
            given[place] = Bounds(0, top), torch.randint(top + 1, graph.inputs[place].shape)
        found = graph.bounds({b: pair[0] for b, pair in zip(graph.inputs, given, strict=True)})
        for blob, y in zip(graph.outputs, graph.run(*(x for _, x in given)), strict=True):
            low, high = found[blob]
            slack = 1e-5 * (1 + y.abs().clamp(max=1e38))
            outside = (y + slack < torch.tensor(low)) | (y - slack > torch.tensor(high))
            assert low <= high and not outside.any(), ([pair[0] for pair in given], low, high)


def test_each_op_type_has_a_rule_and_a_case():
    classes = {cls for cls in vars(ops).values() if Op in getattr(cls, "__mro__", ())}
    concrete = {cls for cls in classes if not inspect.isabstract(cls)}
    opaque = {cls for cls in concrete if issubclass(cls, ops.Opaque)}
    assert {cls for cls in concrete if cls.bounds is Op.bounds} == opaque
    assert concrete - {type(op) for op, *_ in CASES} == opaque


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        (ops.Sigmoid(), Bounds(), (0, 1)),
        (ops.ReLU6(), Bounds(), (0, 6)),
        (ops.HardSwish(), Bounds(), (-0.375, math.inf)),
        (ops.Abs(), Bounds(-3, 2), (0, 3)),
        (ops.Clamp(None, 5), Bounds(), (-math.inf, 5)),
        (ops.Affine(-2.0, 1.0), Bounds(0, math.inf), (-math.inf, 1)),
        (ops.Power(-1.0), Bounds(2, 4), (0.25, 0.5)),
        (ops.Reduce(1, 1, "SUM"), Bounds(-1, 2), (-2, 4)),
        (ops.InnerProduct(Weight(torch.tensor([[2.0, -1.0]])), None), Bounds(0, 1), (-1, 2)),
        (ops.Refused(((1, 2),)), Bounds(0, 1), (-math.inf, math.inf)),
    ],
)
def test_bounds_are_tight(op, given, expected):
    graph = one_node(op, (1, 2))
    assert graph.bounds({graph.inputs[0]: given})[graph.outputs[0]] == expected


def test_an_input_is_unbounded_unless_its_range_is_given():
    graph = one_node(ops.Add(), (1,), (1,))
    first, second = graph.inputs
    assert graph.bounds({first: Bounds(0, 1)})[graph.outputs[0]] == Bounds()
    assert graph.bounds({first: Bounds(0, 1), second: Bounds(2, 3)})[graph.outputs[0]] == (2, 4)
