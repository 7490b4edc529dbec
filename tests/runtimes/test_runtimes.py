"""The built-in runner against the real runtimes, and the worker process."""

import sys

import numpy as np
import pytest
import torch
from google.protobuf import text_format
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import Net, load_schema, write_net
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.runtimes.builtin_layers import LAYERS
from pytorch_to_caffe.runtimes.tooling import tooling_of
from pytorch_to_caffe.targets import TARGETS, find_target
from pytorch_to_caffe.verify import relative_error
from tests.support import Net as Model
from tests.support import saved

IMAGE = (2, 4, 5, 7)
WINDOW = "convolution_param { num_output: 6 group: 2 kernel_h: 3 kernel_w: 2 "
WINDOW += "stride: 2 pad_h: 1 pad_w: 0 %s }"

# Type, parameters, the shapes of its weights, the shapes of its bottoms, the number of its tops.
STOCK = [
    ("Convolution", WINDOW % "dilation: 1 dilation: 2", [(6, 2, 3, 2), (6,)]),
    (
        "Convolution",
        "convolution_param { num_output: 2 kernel_size: 2 bias_term: false }",
        [(2, 3, 2, 2, 2)],
        [(1, 3, 3, 4, 5)],
    ),
    ("Deconvolution", WINDOW % "dilation: 2", [(4, 3, 3, 2), (6,)]),
    ("Im2col", WINDOW % "dilation: 2"),
    *[
        (
            "Pooling",
            f"pooling_param {{ pool: {method} {window} }}",
            [],
            [IMAGE],
            1 + (method == "MAX"),
        )
        for method in ("MAX", "AVE")
        for window in (
            "kernel_size: 2 stride: 2",
            "kernel_size: 2 stride: 2 pad: 1",
            "kernel_h: 3 kernel_w: 4 stride: 3 pad_h: 1 pad_w: 0",
            "global_pooling: true",
        )
    ],
    ("Pooling", "pooling_param { kernel_size: 1 stride: 4 }", [], [(1, 1, 6, 8)]),
    ("InnerProduct", "inner_product_param { num_output: 3 axis: 2 }", [(3, 35), (3,)]),
    (
        "InnerProduct",
        "inner_product_param { num_output: 3 transpose: true bias_term: false }",
        [(140, 3)],
    ),
    ("Embed", "embed_param { num_output: 3 input_dim: 9 }", [(9, 3), (3,)], ["ids"]),
    (
        "LSTM",
        "recurrent_param { num_output: 3 expose_hidden: true }",
        [(12, 4), (12,), (12, 3)],
        [(3, 2, 4), "flags", (1, 2, 3), (1, 2, 3)],
        3,
    ),
    ("Parameter", "parameter_param { shape { dim: 3 } }", [(3,)], []),
    ("BatchNorm", "batch_norm_param { eps: 0.1 }", [(4,), (4,), (1,)]),
    ("BatchNorm", "batch_norm_param { use_global_stats: false }", [(4,), (4,), (1,)]),
    ("Scale", "scale_param { axis: 2 num_axes: 2 bias_term: true }", [(5, 7), (5, 7)]),
    ("Scale", "scale_param { axis: 0 }", [], [IMAGE, (2, 4)]),
    ("Bias", "bias_param { axis: -1 }", [(7,)]),
    ("Bias", "", [], [IMAGE, ()]),
    ("LRN", "lrn_param { local_size: 3 k: 2 }"),
    ("Softmax", "softmax_param { axis: 2 }"),
    *[
        ("Reduction", f"reduction_param {{ operation: {op} axis: 2 coeff: 2 }}")
        for op in ("SUM", "MEAN", "ASUM", "SUMSQ")
    ],
    ("ArgMax", "argmax_param { axis: 1 top_k: 2 }", [], ["ids"]),
    ("ArgMax", "argmax_param { axis: 2 top_k: 2 out_max_val: true }"),
    ("ReLU", "relu_param { negative_slope: 0.2 }"),
    ("ReLU", "", [], ["odd"]),
    ("PReLU", "", [(4,)]),
    ("PReLU", "prelu_param { channel_shared: true }", [()]),
    ("ELU", "elu_param { alpha: 0.5 }"),
    ("Threshold", "threshold_param { threshold: 0.5 }", [], ["odd"]),
    *[
        ("Eltwise", f"eltwise_param {{ {op} }}", [], [(2, 3), "odd"])
        for op in ("operation: PROD", "operation: MAX", "coeff: 2 coeff: -1")
    ],
    ("Eltwise", "eltwise_param { operation: MAX }", [], ["odd", (2, 3)]),
    ("Power", "power_param { power: 0.5 scale: 2 shift: 1 }"),
    ("Power", "power_param { scale: 0 shift: 3 }", [], ["odd"]),
    ("Exp", "exp_param { base: 2 scale: 3 shift: 1 }"),
    ("Log", "log_param { base: 10 scale: 3 shift: 1 }"),
    ("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 2 } }"),
    ("Reshape", "reshape_param { shape { dim: 2 dim: 2 } axis: 1 num_axes: 1 }"),
    ("Flatten", "flatten_param { axis: 1 end_axis: 2 }"),
    ("Concat", "concat_param { axis: 3 }", [], [IMAGE, (2, 4, 5, 1)]),
    ("Slice", "slice_param { axis: 2 slice_point: 1 slice_point: 3 }", [], [IMAGE], 3),
    ("Slice", "", [], [IMAGE], 2),
    ("Crop", "crop_param { offset: 1 }", [], [IMAGE, (2, 4, 3, 3)]),
    ("Tile", "tile_param { axis: 2 tiles: 3 }"),
    ("BatchReindex", "", [], [(9, 2), "row"]),
    ("Split", "", [], [IMAGE], 2),
    *[(type, "") for type in ("Sigmoid", "TanH", "BNLL", "AbsVal", "Dropout")],
]
SPECIAL_INPUTS = {
    "ids": [[1, 8, 8], [0, 0, 3]],
    "row": [8, 0, 8],
    "flags": [[1, 0], [1, 1], [0, 1]],
    "odd": [[np.nan, np.inf, -np.inf], [0.5, 0, -1]],
}


def one_layer(folder, type, params, weights=(), bottoms=(IMAGE,), tops=1):
    random = np.random.default_rng(0)
    arrays = [SPECIAL_INPUTS[b] if isinstance(b, str) else random.normal(size=b) for b in bottoms]
    inputs = {f"x{n}": np.array(array, "f4") for n, array in enumerate(arrays)}
    message = load_schema().NetParameter()
    for name, array in inputs.items():
        message.layer.add(
            name=name, type="Input", top=[name], input_param={"shape": [{"dim": array.shape}]}
        )
    layer = message.layer.add(
        name="it", type=type, bottom=inputs, top=[f"y{n}" for n in range(tops)]
    )
    text_format.Merge(params, layer)
    files = runtimes.Files(folder / "p", folder / "m")
    write_net(
        Net(message, {"it": [random.uniform(0.2, 1, size) for size in weights]}),
        folder / "p",
        folder / "m",
    )
    return files, inputs, list(layer.top)


@pytest.mark.parametrize("case", STOCK, ids=[case[0] for case in STOCK])
def test_the_built_in_layer_is_caffes(case, tmp_path):
    files, inputs, tops = one_layer(tmp_path, *case)
    ours, real = (runtimes.load(name, files).run(inputs, tops) for name in ("builtin", "caffe"))
    for top in tops:
        assert relative_error(ours[top], real[top]) < 1e-5


def test_the_runner_knows_every_layer_of_every_target():
    for target in map(find_target, TARGETS):
        assert target.layer_types <= {*LAYERS, "Pooling.ceil_mode", *tooling_of(target).layers}
    assert find_target("caffe").layer_types - {case[0] for case in STOCK} == {"Silence"}


def test_the_worker_shows_caffes_fatal_line_and_restarts(tmp_path):
    files, inputs, tops = one_layer(tmp_path, "Reshape", "reshape_param { shape { dim: 11 } }")
    with pytest.raises(p2c.VerificationError, match="output count must match input count"):
        runtimes.load("caffe", files).run(inputs, tops)
    with pytest.raises(p2c.VerificationError, match="could not run the layer 'it'"):
        runtimes.load("builtin", files).run(inputs, tops)
    assert p2c.export(nn.ReLU(), torch.randn(3)).verify("caffe")


def test_a_missing_caffe_names_the_way_out(tmp_path, monkeypatch):
    result, python = p2c.export(nn.ReLU(), torch.randn(3)), runtimes.Caffe.environment.python
    monkeypatch.delenv("PYTORCH_TO_CAFFE_PYTHON", raising=False)
    monkeypatch.setenv("PYTORCH_TO_CAFFE_CACHE", str(tmp_path))
    with pytest.raises(p2c.VerificationError, match="install caffe"):
        result.verify("caffe")
    monkeypatch.setenv("PYTORCH_TO_CAFFE_PYTHON", str(tmp_path / "python"))
    with pytest.raises(p2c.VerificationError, match="Cannot start"):
        result.verify("caffe")
    monkeypatch.setenv("PYTORCH_TO_CAFFE_PYTHON", str(python))
    assert result.verify("caffe")


@pytest.mark.parametrize("runtime", ["builtin", "caffe", "opencv"])
def test_a_failure_carries_the_name_of_its_layer(runtime, tmp_path):
    model = nn.Sequential(nn.Tanh(), nn.Linear(4, 6), nn.Unflatten(1, (2, 3)), nn.Sigmoid())
    files = runtimes.Files(*saved(p2c.export(model, torch.randn(1, 4)), tmp_path))
    files.prototxt.write_text(files.prototxt.read_text().replace("dim: 3", "dim: 5"))
    (reshape,) = (layer for layer in files.structure.message.layer if layer.type == "Reshape")
    with pytest.raises(runtimes.RunError) as caught:
        runtimes.load(runtime, files).run({"data": np.ones((1, 4))}, files.structure.outputs)
    assert caught.value.layer == reshape.name


def test_a_python_without_the_tool_is_not_taken_for_a_bad_net(monkeypatch):
    monkeypatch.setenv("PYTORCH_TO_CAFFE_PYTHON", sys.executable)
    with pytest.raises(p2c.VerificationError, match=r"Cannot start .* No module named 'caffe'"):
        p2c.export(nn.ReLU(), torch.randn(3)).verify("caffe")


def test_an_unknown_tool_cannot_be_installed():
    with pytest.raises(p2c.VerificationError, match="Choose one of: caffe"):
        runtimes.install_runtime("cafe")


def test_opencv_reads_back_a_blob_that_it_would_fuse_into_a_concat():
    left, right = (nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU()) for _ in range(2))
    model = Model(lambda m, x: torch.cat([m.a(x), m.b(x)], 1).tanh(), a=left, b=right)
    checked = p2c.export(model, torch.randn(1, 3, 6, 6), target="opencv").verify("opencv")
    assert len(checked.layers) > 2


def test_nets_that_take_turns_are_loaded_once(tmp_path):
    nets, x = [], {"data": np.full((1, 3), -1.0)}
    for name, layer in [("first", nn.ReLU()), ("second", nn.LeakyReLU(0.5))]:
        (tmp_path / name).mkdir()
        files = runtimes.Files(*saved(p2c.export(layer, torch.randn(1, 3)), tmp_path / name))
        nets.append(runtimes.load("caffe", files))
        nets[-1].run(x, files.structure.outputs)
        files.caffemodel.unlink()
    outputs = [y[0, 0] for net in nets for y in net.run(x, net.files.structure.outputs).values()]
    assert outputs == [0, -0.5]
