"""Every kind of node, in ``host.py`` and in the C, against PyTorch."""

import math

import numpy as np
import pytest
import torch

from pytorch_to_caffe.backend.host.ops import WRITERS
from pytorch_to_caffe.cli.catalog import SAMPLES, Sample
from pytorch_to_caffe.cli.catalog.sample import weight
from pytorch_to_caffe.ir import Blob, Graph, Weight, ops
from sweeps.host_c import STRICT
from sweeps.programs import Program
from tests.backend.host_support import LANGUAGES, Batch, Host, differences, graph_of, plan_of

IMAGE = (2, 4, 7, 9)
SEQUENCE = (5, 2, 3)


def w(*shape):
    return Weight(weight(*shape) / 2)


def recurrent(cell, gates, backward, biased=True, projected=False):
    size = 2 if projected else 4
    biases = [w(gates * 4), Weight(weight(gates * 4).flip(0))] if biased else [None, None]
    projection = w(size, 4) if projected else None
    op = ops.Recurrent(cell, backward, w(gates * 4, 3), w(gates * 4, size), *biases, projection)
    return op, SEQUENCE, (1, 2, size), *[(1, 2, 4)] * (cell == "lstm")


FUNCTIONS = """ReLU ReLU6 Sigmoid TanH Softplus Swish Mish HardSwish HardSigmoid Gelu TanhGelu Erf
    Abs Exp Log Round Floor IsZero Flatten"""
ON_AN_IMAGE = [
    *(getattr(ops, name)() for name in FUNCTIONS.split()),
    *(ops.LeakyReLU(-0.3), ops.ELU(0.7), ops.PReLU(w(4)), ops.PReLU(w()), ops.Dropout(0.5)),
    *(ops.Clamp(-1, None), ops.Clamp(None, 1), ops.Clamp(2, -2)),
    *(ops.Threshold(0.5), ops.AtLeast(0.5), ops.Affine(0.0, -math.inf), ops.Affine(-2.0, 0.5)),
    *(ops.Power(exponent) for exponent in (0.5, -0.5, -1.0, 3.0, -2.0, 1.5, 0.0)),
    *(ops.Scale(1, w(4, 7), w(4, 7)), ops.Bias(3, w(9)), ops.BatchNorm(w(4), w(4), 1.0)),
    *(
        ops.FakeQuantize(w(4, 1, 1), Weight(torch.ones(())), -3, 4, first)
        for first in (False, True)
    ),
    *(ops.Softmax(1), ops.Softmax(3), ops.LogSoftmax(2), ops.Normalize(3, 1e-5)),
    *(ops.RMSNormalize(3, 1e-5), ops.LRN(2, 0.5, 0.75, 2.0), ops.LRN(3, 0.5, 0.75)),
    *(ops.Reduce(1, last, method) for last in (1, 2) for method in ("SUM", "MEAN", "MAX")),
    *(ops.TopK(a, k, values) for a, k in [(1, 1), (2, 3), (3, 9)] for values in (False, True)),
    *(ops.Pool(method, (3, 2), (2, 3), (1, 1), (4, 4)) for method in ("MAX", "AVE")),
    *(
        ops.Pool("AVE", (2, 2), (2, 2), (0, 0), (4, 5)),
        ops.Pool("MAX", (7, 9), (1, 1), (0, 0), (1, 1)),
    ),
    ops.PoolingWithIndices("MAX", (3, 2), (2, 2), (1, 0)),
    *(ops.Reshape((8, 63)), ops.Transpose((3, 0, 2, 1)), ops.Slice(2, (2, 5)), ops.Narrow(1, 1, 2)),
    *(ops.Tile(2, 3), ops.DepthToSpace(2), ops.Gather(3, torch.tensor([8, 0, 0, 3]))),
    *(ops.Pad(((1, 0), (-2, 3), (2, -1)), -math.inf), ops.Crop(((-1, 0), (-2, -3)))),
    ops.Im2col((3, 2), ops.Window((2, 1), (1, 2), (1, 3))),
    *(
        ops.Resize(mode, (10, 4))
        for mode in ("nearest", "nearest-exact", "area", "linear", "cubic")
    ),
    *(ops.Resize("linear", (13, 17), True), ops.Resize("linear-antialias", (3, 4))),
    *(
        ops.InnerProduct(w(5, 63), w(5), 2),
        ops.MatMulOnAxis(2, w(3, 7)),
        ops.MatMulOnAxis(3, w(2, 9)),
    ),
    ops.Convolution(w(6, 2, 1, 1), w(6), ops.Window(groups=2)),
    *(
        kind(w(4, 2, 3, 2), None, ops.Window(stride, (2, 1), (1, 2), 2))
        for kind in (ops.Convolution, ops.Deconvolution)
        for stride in [(1, 1), (2, 3)]
    ),
]
NODES = [
    *((op, IMAGE) for op in ON_AN_IMAGE),
    *(
        (op, (2, 1, 7, 1), (4, 1, 9))
        for op in (ops.Add(-1.0), ops.Add(0.5), ops.Multiply(), ops.Maximum())
    ),
    (ops.Select(), (7, 1), IMAGE, ()),
    (ops.EltwiseSum((-1.0, 2.0, 1.0)), IMAGE, IMAGE, IMAGE),
    *((op, IMAGE, IMAGE) for op in (ops.EltwiseProduct(), ops.EltwiseMax())),
    *((op, IMAGE, (4, 7)) for op in (ops.ScaleBy(1), ops.BiasBy(1))),
    *((ops.Pooling(method, (3, 2), (2, 3), (1, 1)), IMAGE) for method in ("MAX", "AVE")),
    *((ops.Reduction(2, method), IMAGE) for method in ("SUM", "MEAN")),
    (ops.Concat(2), IMAGE, (2, 4, 1, 9)),
    (ops.MatMul(), (3, 1, 5, 2), (4, 2, 7)),
    (
        ops.Convolution(w(3, 2, 2, 3, 2), w(3), ops.Window((2, 1, 2), (1, 0, 3), (2, 1, 1))),
        (2, 2, 5, 4, 3),
    ),
    (
        ops.Deconvolution(w(2, 3, 2, 1, 2), w(3), ops.Window((2, 1, 3), (1, 0, 0), (2, 1, 1))),
        (1, 2, 3, 4, 2),
    ),
    *(recurrent("lstm", 4, False), recurrent("lstm", 4, True, biased=False, projected=True)),
    *(recurrent("gru", 3, True), recurrent("rnn_tanh", 1, False), recurrent("rnn_relu", 1, True)),
    (ops.Constant(Weight(torch.tensor([math.nan, -math.inf, 1e-45, 3e38, -0.0]).expand(2, 5))),),
]


def ordinary(shape):
    return 3 * torch.randn(shape)


def tied(shape):
    return torch.randint(-3, 4, shape) / 2


def saturating(shape):
    return 100 * torch.randn(shape)


def not_finite(shape):
    odd = torch.tensor([math.nan, math.inf, -math.inf, -0.0])[torch.randint(4, shape)]
    return torch.where(torch.rand(shape) < 0.06, odd, torch.randn(shape))


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    graphs = {}
    for number, (op, *shapes) in enumerate(NODES):
        graph = graphs[f"{number} {op}"] = Graph([Blob(shape) for shape in shapes])
        graph.add(op, *graph.inputs)
        graph.outputs = graph.nodes[0].outputs
    return Batch.of(graphs, tmp_path_factory.mktemp("nodes"))


def test_each_op_type_has_a_case():
    public = {kind for kind in WRITERS if hasattr(ops, kind.__name__)}  # tests/board has the rest
    assert public - {type(op) for op, *_ in NODES} == {ops.Lookup}  # see test_host.py


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("draw", [ordinary, tied, saturating, not_finite])
def test_each_op_type_computes_what_the_graph_does(nodes, draw, language):
    torch.manual_seed(0)
    inputs = {name: [draw(b.shape) for b in graph.inputs] for name, graph in nodes.graphs.items()}
    with torch.backends.mkldnn.flags(enabled=False):  # its GELU of infinity is NaN
        expected = {name: graph.run(*inputs[name]) for name, graph in nodes.graphs.items()}
    got = nodes.run(language, inputs)
    for name in got:
        if "mode=linear" in name or "mode=cubic" in name:
            # At an edge PyTorch weighs one input twice, which can turn an infinity into NaN.
            got[name][0][np.isinf(got[name][0])] = math.nan
            expected[name][0][expected[name][0].isinf()] = math.nan
    assert differences(got, expected) == {}


def test_exp_over_the_whole_range(tmp_path):
    """The C has its own, which is quicker than libm's."""
    edges = [
        88.72283,
        88.72284,
        -103.9,
        -104.1,
        1e-30,
        0,
        3e38,
        -3e38,
        math.inf,
        -math.inf,
        math.nan,
    ]
    x = np.concatenate([np.linspace(-110, 95, 200_001), edges], dtype=np.float32)
    graph = Graph([Blob(x.shape)])
    graph.outputs = [graph.add(ops.Exp(), *graph.inputs)]
    (got,) = Host(plan_of([graph]), tmp_path, flags=["-O2", *STRICT]).run("c", x)
    expected = torch.from_numpy(x).double().exp().float().numpy()
    np.testing.assert_allclose(got, expected, rtol=1.2e-7, atol=2e-45)


def assert_as_in_pytorch(models, examples, inputs, folder):
    batch = Batch.of({name: graph_of(m, examples[name]) for name, m in models.items()}, folder)
    assert len(batch.graphs) > 0.9 * len(models)
    with torch.no_grad():
        expected = {name: models[name](*(x.clone() for x in inputs[name])) for name in batch.graphs}
    for language in LANGUAGES:
        assert differences(batch.run(language, inputs), expected) == {}


def test_every_operator(tmp_path):
    models = {name: Sample(function) for name, function in SAMPLES.items()}
    examples, inputs = ({n: model.inputs(seed) for n, model in models.items()} for seed in (0, 1))
    assert_as_in_pytorch(models, examples, inputs, tmp_path)


def test_random_programs(tmp_path):
    models = {seed: Program(seed) for seed in range(40)}
    examples, inputs = ({n: model.inputs() for n, model in models.items()} for _ in range(2))
    assert_as_in_pytorch(models, examples, inputs, tmp_path)
