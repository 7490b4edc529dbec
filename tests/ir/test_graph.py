"""Graphs and passes, built by hand and with no export."""

import inspect

import pytest
import torch
import torch.nn.functional as F

from pytorch_to_caffe.api.compile.frontend import Frontend
from pytorch_to_caffe.api.options import Options
from pytorch_to_caffe.backend.emit import file_layers, usual_in_place
from pytorch_to_caffe.cli.catalog import SAMPLES, Sample
from pytorch_to_caffe.diagnostics import Origin
from pytorch_to_caffe.ir import (
    Blob,
    Graph,
    InvalidGraphError,
    Op,
    Weight,
    drop_dead_nodes,
    ops,
    run_passes,
    snapshot_weights,
)
from pytorch_to_caffe.passes.optimize import affine, cleanup, layout
from pytorch_to_caffe.targets import find_target
from pytorch_to_caffe.targets.fitting import fit_to_target

SHAPE = (2, 3, 4, 5)


def weight(*shape):
    return Weight(torch.randn(shape))


def conv(kernel=1, pad=0):
    return ops.Convolution(weight(3, 3, kernel, kernel), weight(3), ops.Window(pad=(pad, pad)))


def chain(*steps):
    graph = Graph([blob := Blob(SHAPE)])
    for number, op in enumerate(steps):
        blob = graph.add(op, blob, origin=Origin("call", "call", f"m{number}"))
    graph.outputs = [blob]
    return graph


def residual():
    graph = chain(conv(), ops.ReLU(), conv())
    graph.outputs = [graph.add(ops.Add(), graph.outputs[0], graph.nodes[0].output)]
    return graph


def op_types(graph):
    return " ".join(type(node.op).__name__ for node in graph.nodes)


def test_a_graph_prints():
    assert str(chain(ops.Affine(2.0, 0.5), ops.Transpose((0, 2, 3, 1)), ops.ReLU())) == (
        "graph(%0: 2x3x4x5)\n"
        "  %1: 2x3x4x5 = Affine[scale=2, shift=0.5](%0)  # m0\n"
        "  %2: 2x4x5x3 = Transpose[order=(0, 2, 3, 1)](%1)  # m1\n"
        "  %3: 2x4x5x3 = ReLU(%2)  # m2\n"
        "  return %3"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph: graph.nodes.reverse(), "nothing has written"),
        (lambda graph: graph.nodes.append(graph.nodes[0]), "written already"),
        (lambda graph: graph.nodes.pop(), "one of the outputs"),
        (lambda graph: setattr(graph.nodes[0], "op", conv(3)), "its blobs are"),
        (lambda graph: setattr(graph.nodes[1], "op", ops.Reshape((7,))), "do not fit"),
        (lambda graph: graph.nodes[3].inputs.append(Blob(SHAPE)), "nothing has written"),
    ],
)
def test_a_damaged_graph_fails_its_check_after_the_pass(damage, message):
    residual().check()
    with pytest.raises(InvalidGraphError, match=f"After the pass <lambda>.*{message}"):
        run_passes(residual(), [damage])


def test_a_clone_is_independent_and_shares_its_weights():
    graph, x = chain(conv(), ops.Affine(2.0, 1.0)), torch.randn(SHAPE)
    text, clone = str(graph), graph.clone()
    assert clone.nodes[0].op.weight is graph.nodes[0].op.weight
    run_passes(clone, [affine.fold_affines])
    assert (op_types(clone), str(graph)) == ("Convolution", text)
    torch.testing.assert_close(clone.run(x), graph.run(x))


def test_the_parts_of_a_cut_graph_compute_the_whole():
    graph, x = residual(), torch.randn(SHAPE)
    front, back = (
        graph.extract(*graph.boundary(part)) for part in (graph.nodes[:2], graph.nodes[2:])
    )
    assert (op_types(front), op_types(back)) == ("Convolution ReLU", "Convolution Add")
    skip, activated = front.run(x)
    assert torch.equal(back.run(activated, skip)[0], graph.run(x)[0])
    with pytest.raises(ValueError, match="not among the inputs"):
        graph.extract([graph.nodes[1].output], graph.outputs)


def test_a_hook_sees_and_changes_each_node():
    seen = []

    def hook(node, inputs):
        seen.append(node.origin.module)
        return [x.round() for x in node.op.outputs(*inputs)]

    graph = chain(ops.Affine(0.4, 0.0), ops.Affine(3.0, 0.0))
    assert graph.run(torch.full(SHAPE, 2.0), hook=hook)[0].unique().tolist() == [3.0]
    assert seen == ["m0", "m1"]


def test_an_op_type_must_say_its_shape_value_and_cost():
    class Unknown(Op):
        pass

    assert Unknown.__abstractmethods__ == {"infer", "run", "macs"}


def norm():
    return ops.BatchNorm(weight(3), Weight(torch.rand(3) + 0.5), 1e-5)


ROTATE = ops.Transpose((0, 2, 3, 1))
PASSES = [
    (affine.merge_affines, [norm(), ops.Scale(1, weight(3), weight(3))], "Scale"),
    (
        affine.merge_affines,
        [ops.Affine(2.0, 1.0), ops.Affine(3.0, 1.0, no_fold=True)],
        "Affine Affine",
    ),
    (affine.fold_affines, [conv(), norm()], "Convolution"),
    (affine.fold_affines, [norm(), conv()], "Convolution"),
    (affine.fold_affines, [norm(), conv(3, 1)], "BatchNorm Convolution"),
    (layout.merge_reshapes, [ops.Reshape((2, 60)), ops.Reshape((2, 6, 10))], "Reshape"),
    (layout.merge_transposes, [ROTATE, ROTATE], "Transpose"),
    (layout.merge_transposes, [ROTATE, ROTATE, ROTATE, ops.ReLU()], "ReLU"),
    (layout.fold_padding, [ops.ZeroPad(((0, 1), (1, 1))), conv(3)], "Convolution"),
    (
        layout.drop_flattening,
        [ops.Reshape((2, 60)), ops.InnerProduct(weight(2, 60), None)],
        "InnerProduct",
    ),
    (
        layout.fold_channel_picks,
        [conv(), ops.Convolution(Weight(torch.eye(3)[[2, 0], :, None, None]), None)],
        "Convolution",
    ),
    (cleanup.drop_identities, [ops.Dropout(0.5), ops.TanH(), ops.Affine(1.0, 0.0)], "TanH"),
]


@pytest.mark.parametrize(("rewrite", "steps", "left"), PASSES)
def test_a_pass_keeps_the_values_and_the_origins(rewrite, steps, left):
    graph, x = chain(*steps), torch.randn(SHAPE)
    expected = graph.run(x)
    run_passes(graph, [rewrite, drop_dead_nodes])
    assert op_types(graph) == left
    assert len({origin for node in graph.nodes for origin in node.origins}) == len(steps)
    torch.testing.assert_close(graph.run(x), expected, atol=1e-5, rtol=1e-5)


def test_a_shared_weight_is_one_object_and_one_copy():
    source = torch.randn(3, 3, 1, 1)
    graph = chain(*[ops.Convolution(Weight(source), None)] * 8)
    snapshot_weights(graph)
    (copy,) = {node.op.weight for node in graph.nodes}
    assert torch.equal(copy.tensor, source) and copy.tensor.data_ptr() != source.data_ptr()
    assert sum(layer.holds_weights for layer in file_layers(graph, True, None)) == 1


def test_in_place_layers_and_silence_exist_only_in_the_file():
    graph = chain(conv(), ops.ReLU(), ops.Slice(1, (1, 2)))
    layers = file_layers(graph, False, usual_in_place)
    assert [(layer.type, layer.in_place) for layer in layers] == [
        *(("Convolution", False), ("ReLU", True), ("Slice", False), ("Silence", False))
    ]
    assert op_types(graph) == "Convolution ReLU Slice"


def test_a_graph_is_legalized_outside_any_export():
    graph, x = chain(ops.Swish(), ops.Resize("nearest", (8, 10))), torch.randn(SHAPE)
    for_opencv, expected = graph.clone(), graph.run(x)
    assert not fit_to_target(graph, find_target("caffe")).blockers
    assert not fit_to_target(for_opencv, find_target("opencv")).blockers
    assert op_types(graph) == "Sigmoid EltwiseProduct Deconvolution"
    assert op_types(for_opencv) == "Swish Resize"
    torch.testing.assert_close(graph.run(x), expected)


MORE_SAMPLES = {
    "lstm with a projection": lambda seq, lstm=torch.nn.LSTM(6, 5, proj_size=2): lstm(seq),  # noqa: B008
    "tanh gelu": lambda x: F.gelu(x, approximate="tanh"),
    "sum along a row": lambda x: x.cumsum(2),
    "large product": lambda x: (y := x.repeat(1, 1, 4, 4)) @ y.mT / 50,
}


def test_every_operator_sample_runs_as_a_graph_before_and_after_legalizing():
    met = set()
    for name, function in (SAMPLES | MORE_SAMPLES).items():
        sample = Sample(function)
        with Frontend(sample, sample.inputs(), None, Options()).converted() as converted:
            if converted.blockers or converted.trace.blockers:
                continue
        outputs = torch.utils._pytree.tree_leaves(sample(*sample.inputs(1)))
        expected = [x.float().flatten() for x in outputs if torch.is_tensor(x)]
        graphs = [converted.graph]
        for target in ("caffe", "opencv"):
            graph = converted.graph.clone()
            graphs += [] if fit_to_target(graph, find_target(target)).blockers else [graph]
        for graph in graphs:
            got = [x.flatten() for x in graph.run(*sample.inputs(1))]
            torch.testing.assert_close(
                got, expected, atol=2e-4, rtol=2e-4, equal_nan=True, msg=name
            )
            met |= {type(node.op) for node in graph.nodes}
    classes = {cls for cls in vars(ops).values() if Op in getattr(cls, "__mro__", ())}
    leaves = {cls for cls in classes if not inspect.isabstract(cls)}
    # The first three cannot be run. ZeroPad exists only during legalizing, and a pass test has it.
    assert {cls.__name__ for cls in leaves - met} == {"Custom", "Opaque", "Refused", "ZeroPad"}
