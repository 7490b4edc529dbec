"""The targets mnn, rknn and sophgo.

MNN judges its own nets. The other two toolchains are too large for CI, so here the built-in runner
checks their values, and wrong_forms.py their forms. sweeps/toolchains.py runs the real tools.
"""

import json
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.targets import Rknn, Sophgo
from sweeps import toolchains
from sweeps.toolchain_cases import CASES
from tests.support import as_module, layer_types, refusal, saved
from tests.targets.wrong_forms import wrong_forms

JUDGES = {"mnn": "mnn", "rknn": "builtin", "sophgo": "builtin"}
MAP = (1, 4, 6, 6)
MASK = torch.tensor([0, -torch.inf, 0, 0]).view(4, 1, 1)
KERNEL = torch.arange(16.0).view(4, 4, 1, 1)


def exported(function, target, shape=MAP, **options):
    return p2c.export(as_module(function), torch.randn(shape), target=target, **options)


@pytest.mark.parametrize("target", JUDGES)
@pytest.mark.parametrize("case", CASES)
def test_what_a_toolchain_once_got_wrong(case, target):
    model, draw = CASES[case]()
    result = p2c.export(model, draw(), target=target)
    assert wrong_forms(result) == []
    assert result.verify(JUDGES[target], samples=[draw()], tolerance=1e-4, layers=False)


@pytest.mark.parametrize(
    ("target", "function"),
    [
        *[(target, lambda x: F.layer_norm(x, [6])) for target in ("mnn", "rknn")],
        ("rknn", lambda x: x.sum(1, True).norm(dim=1)),
        ("mnn", torch.sin),  # its sum has four terms
        ("mnn", lambda x: (x * x + 1).log()),
        ("mnn", lambda x: (x + MASK).clamp(min=-1)),
    ],
)
def test_what_only_some_toolchains_take(target, function):
    result = exported(function, target)
    assert wrong_forms(result) == []
    assert result.verify(JUDGES[target], tolerance=1e-4, layers=False)


@pytest.mark.parametrize("target", ["rknn", "sophgo"])
def test_a_sum_of_relus_is_added_in_pairs(target):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.GELU())
    result = exported(model, target, substitute=["smooth_as_relus"])
    assert layer_types(result).count("Eltwise") > 1 and wrong_forms(result) == []


def test_random_programs_in_mnn():
    outcomes = list(toolchains.programs("mnn", 24, first_seed=0))
    assert [outcome for outcome in outcomes if outcome.verdict == "WRONG"] == []
    assert sum(outcome.verdict == "right" for outcome in outcomes) >= 12


@pytest.mark.parametrize(
    ("target", "function", "types"),
    [
        *[(target, F.relu6, ["ReLU6"]) for target in JUDGES],
        ("rknn", F.hardsigmoid, ["HardSigmoid"]),
        ("rknn", lambda x: F.interpolate(x, scale_factor=3), ["Resize"]),
        ("rknn", lambda x: F.interpolate(x, (7, 9), mode="bilinear"), ["Resize"]),
        ("rknn", lambda x: x * x, ["Power"]),
        ("rknn", lambda x: (x * x).sqrt(), ["ReLU"]),
        ("rknn", lambda x: F.max_pool2d(x, 3, 2, 1), ["Pooling"]),
        ("sophgo", lambda x: F.max_pool2d(x, 3, 2, 1), ["Pooling"]),
        ("sophgo", lambda x: F.interpolate(x, scale_factor=3), ["Upsample"]),
        ("rknn", lambda x: F.conv2d(x, KERNEL, padding=1), ["Convolution", "Convolution"]),
        ("rknn", lambda x: x + x, ["ReLU", "ReLU", "Eltwise"]),
        (
            "rknn",
            lambda x: F.conv2d(x, KERNEL[:, :2], groups=2).roll(1, 1),
            ["Convolution", "ReLU", "ReLU", "Slice", "Concat"],
        ),
        (
            "rknn",
            lambda x: x.mean((2, 3), True).roll(1, 1),
            ["Pooling", "ReLU", "ReLU", "Slice", "Concat"],
        ),
        (
            "rknn",
            lambda x: F.silu(x.chunk(2, 1)[1]),
            ["Slice", "Silence", "ReLU", "ReLU", "Sigmoid", "Eltwise"],
        ),
        ("rknn", torch.abs, ["ReLU"]),
        ("mnn", torch.abs, ["Power", "Eltwise"]),
        ("mnn", lambda x: x.mean(3, True).expand(MAP), ["Pooling", "Interp"]),
        ("mnn", nn.Linear(6, 3), ["Reshape", "Convolution", "Reshape"]),
        ("sophgo", F.mish, ["Mish"]),
        ("sophgo", lambda x: x - x.relu(), ["ReLU", "Scale", "Eltwise"]),
        ("sophgo", lambda x: F.interpolate(x, 9, mode="bilinear", align_corners=True), ["Interp"]),
        ("mnn", lambda x: F.interpolate(x, 9, mode="bilinear", align_corners=True), ["Interp"]),
    ],
)
def test_own_layers(target, function, types):
    result = exported(function, target)
    assert layer_types(result) == types
    assert result.verify(JUDGES[target])


def test_rknn_can_merge_no_parts_of_a_concat():
    result = exported(lambda x: torch.cat([x, x, x]), "rknn", (1, 2, 2))
    slopes = [x.relu_param.negative_slope for x in result.net.layer if x.type == "ReLU"]
    assert slopes == pytest.approx([1 / 2, 2, 1 / 3, 3])


@pytest.mark.parametrize(
    ("target", "function", "reason"),
    [
        ("rknn", torch.exp, "an exponential"),
        ("rknn", torch.round, "needs float32"),
        ("rknn", lambda x: x * 1e5, "float16 ends at 65504"),
        ("rknn", F.normalize, "float16 loses the 1e-12"),
        ("sophgo", lambda x: F.layer_norm(x, [6]), "a power or a division"),
        ("sophgo", lambda x: x.abs().sqrt(), "a power or a division"),
    ],
)
def test_refusals(target, function, reason):
    assert reason in str(refusal(function, torch.randn(MAP), target=target))


@pytest.mark.parametrize("target", JUDGES)
@pytest.mark.parametrize(
    ("layer", "shape", "reason"),
    [
        (nn.Conv3d(1, 1, 2), (1, *MAP), "three spatial axes"),
        (nn.ConvTranspose3d(1, 1, 2), (1, *MAP), "three spatial axes"),
        (nn.MaxPool2d(2, return_indices=True), MAP, "a second top for the indices"),
    ],
)
def test_a_form_with_no_way_around_it_is_refused(layer, shape, reason, target):
    assert reason in str(refusal(layer, torch.randn(shape), target=target))


@pytest.mark.parametrize("function", [F.gelu, F.elu])
def test_rknn_activations_survive_float16(function):
    x = torch.cat([torch.linspace(-12, 12, 4001), torch.tensor([-6e4, -700, 700, 6e4])])[None]
    graph = p2c.export(as_module(function), x, target="rknn")._graph

    def rounded(node, inputs):
        return [y.half().float() for y in node.op.outputs(*inputs)]

    x = x.half().float()
    torch.testing.assert_close(graph.run(x, hook=rounded)[0], function(x), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("kind", [Rknn, Sophgo])
def test_an_unknown_chip_is_refused(kind):
    with pytest.raises(p2c.ExportError, match="Unknown chip 'z80'"):
        kind(chip="z80")


def test_mnn_is_the_default_and_gives_inner_blobs():
    model = nn.Sequential(nn.Conv2d(4, 3, 3), nn.ReLU(), nn.Conv2d(3, 2, 1), nn.Tanh())
    checked = exported(model, "mnn").verify()
    assert checked.runtime == "mnn"
    assert [layer.module for layer in checked.layers] == ["1", "2", "3"]


def test_mnn_runs_another_batch_size(tmp_path):
    files = runtimes.Files(*saved(exported(torch.tanh, "mnn", (1, 3)), tmp_path))
    x = np.linspace(-1, 1, 12).reshape(4, 3)
    (y,) = runtimes.load("mnn", files).run({"data": x}, files.structure.outputs).values()
    np.testing.assert_allclose(y, np.tanh(x), atol=1e-5)


def test_a_crash_of_mnn_names_the_module():
    class Gate(nn.Module):
        def forward(self, x):
            return x * x.mean((2, 3), keepdim=True)

    stock = exported(nn.Sequential(nn.Tanh(), Gate(), nn.Sigmoid()), "caffe")
    with pytest.raises(runtimes.RunError, match="__mul__ in '1'") as caught:
        stock.verify("mnn", layers=False)
    assert caught.value.layer == "1.mul"


def test_the_mnn_worker_never_imports_the_package_with_telemetry(tmp_path):
    runtime = runtimes.RUNTIMES["mnn"]
    files = saved(exported(torch.tanh, "mnn", (1, 3)), tmp_path)
    script = (
        "import runpy, sys; sys.modules['MNN.tools'] = None;"  # so that importing it fails
        "runpy.run_path(sys.argv[1])['load'](*sys.argv[2:])"
    )
    subprocess.run([runtime.environment.python, "-c", script, runtime.script, *files], check=True)


@pytest.mark.parametrize("target", ["rknn", "opencv"])
def test_the_built_in_runner_tells_two_meanings_of_resize_apart(target, tmp_path):
    x = torch.randn(MAP)
    files = runtimes.Files(*saved(exported(nn.Upsample(scale_factor=2), target), tmp_path))
    (y,) = runtimes.load("builtin", files).run({"data": x}, files.structure.outputs).values()
    np.testing.assert_array_equal(y, F.interpolate(x, scale_factor=2))


def deployed(target, folder):
    """A net that is fed normalized images, and the pixels of its two calibration samples."""
    pixels = torch.randint(256, (2, 3, 8, 8)).float()
    preprocess = p2c.Preprocess(1 / 255, (0.5, 0.4, 0.3), (0.2, 0.25, 0.3))
    mean, std = (torch.tensor(n).reshape(3, 1, 1) for n in (preprocess.mean, preprocess.std))
    normalized = (pixels / 255 - mean) / std
    options = {"preprocess": preprocess, "calibration": list(normalized[:, None])}
    p2c.deploy(nn.Conv2d(3, 2, 3), normalized[:1], target=target, **options).save(folder)
    device = json.loads((folder / "device.json").read_text())
    ((stem, settings),) = device["nets"].items()
    paths = sorted((folder / "calibration" / stem).iterdir())
    samples = np.concatenate([np.load(path)["data"] for path in paths])
    return device["chip"], settings, samples, pixels, normalized


def test_rknn_gets_pixels_and_normalizes_them_itself(tmp_path):
    chip, settings, samples, pixels, _ = deployed(Rknn(chip="rv1106"), tmp_path / "out")
    assert chip == "rv1106"
    assert (tmp_path / "out" / "make_rknn.py").exists()
    np.testing.assert_allclose(settings["mean_values"], [[127.5, 102, 76.5]], rtol=1e-6)
    np.testing.assert_allclose(settings["std_values"], [[51, 63.75, 76.5]], rtol=1e-6)
    np.testing.assert_allclose(samples, pixels, atol=1e-3)


def test_sophgo_gets_normalized_samples(tmp_path):
    chip, _, samples, _, normalized = deployed("sophgo", tmp_path / "out")
    assert chip == "cv181x"
    assert (tmp_path / "out" / "make_model.py").exists()
    np.testing.assert_allclose(samples, normalized, atol=1e-5)


def test_the_rknn_script_stops_at_a_skipped_layer(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "rknn.api", SimpleNamespace(RKNN=None))
    check = runpy.run_path(Rknn().bundler().script)["check_nothing_skipped"]
    result = exported(lambda x: x.chunk(2, 1)[0].exp(), "caffe")
    prototxt = saved(result, tmp_path)[0].read_text()
    log = "E load_caffe:  OP in Layer {} Current not support!!!"  # as release 2.5.0 prints it
    check(log.format("chunk_silence"), prototxt)
    with pytest.raises(RuntimeError, match="does not support the layer 'exp'"):
        check(log.format("exp"), prototxt)
