"""The runtime vitis, against stand-ins that replay what Xilinx's real programs answered."""

import shlex
import sys
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import write_net
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.targets.dpu.programs import COMPILER, QUANTIZER
from pytorch_to_caffe.targets.dpu.quantizer import quantize
from sweeps.vitis_nets import Sketch
from tests import vitis_stand_in
from tests.support import assert_close

X = np.sin(np.arange(3 * 4 * 4, dtype=np.float32) ** 2).reshape(1, 3, 4, 4) * 2


def install(program, script, folder, monkeypatch):
    path = folder / "vitis ai" / program.name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv(program.variable, str(path))


@pytest.fixture(autouse=True)
def stand_ins(tmp_path, monkeypatch):
    for program in (QUANTIZER, COMPILER):
        words = sys.executable, "-IS", vitis_stand_in.__file__, program.name
        install(program, f'exec {shlex.join(words)} "$@"', tmp_path, monkeypatch)


def sketch(name="data"):
    """The start of a net. The tests write their nets by hand, as the answers are tied to them."""
    n = Sketch("tools")
    n.add(name, "Input", [], "input_param { shape { dim: 1 dim: 3 dim: 4 dim: 4 } }")
    n.conv("conv", np.cos(np.arange(6) ** 2).reshape(2, 3, 1, 1), np.array([0.2, -0.1]))
    return n


def head(n, name="head", on=None):
    return n.conv(name, np.array([0.7, -0.4]).reshape(1, 2, 1, 1), np.array([1e-9]), on)


def small_net():
    n = sketch()
    n.relu("relu"), n.pool("pool", "AVE", "kernel_size: 3 stride: 1"), head(n)
    return n


def model_of(n, middle):
    convs = {"conv": nn.Conv2d(3, 2, 1), "head": nn.Conv2d(2, 1, 1)}
    for name, conv in convs.items():
        conv.weight.data, conv.bias.data = map(torch.from_numpy, n.weights[name])
    return nn.Sequential(OrderedDict(conv=convs["conv"], **middle, head=convs["head"])).eval()


def small_model():
    return model_of(small_net(), {"relu": nn.ReLU(), "pool": nn.AvgPool2d(3, 1)})


def files_of(n, folder):
    files = runtimes.Files(folder / "net.prototxt", folder / "net.caffemodel")
    write_net(n.net, files.prototxt, files.caffemodel)
    return files


def verify(model, n, folder, runtime="vitis", target="dpu", **options):
    files, x = files_of(n, folder), torch.from_numpy(X)
    paths = files.prototxt, files.caffemodel
    return p2c.export(model, x, target=target).verify(runtime, samples=[x], files=paths, **options)


def test_the_verdict_is_on_float_values_and_int8_is_reported(tmp_path):
    verification = verify(small_model(), small_net(), tmp_path)
    assert verification.runtime == "vitis" and verification.error < 1e-5
    said = "\n".join(verification.warnings)
    assert "signal-to-noise ratio is 27 dB in 'head'" in said
    assert "vai_q_caffe says: head's bias value is too small" in said
    assert "not compiled" not in said


def test_a_fault_smaller_than_the_rounding_is_found(tmp_path):
    model = small_model()
    model.head.weight.data *= 1.004
    with pytest.raises(p2c.MismatchError):
        verify(model, small_net(), tmp_path)


def test_every_top_of_a_slice_is_read_under_any_input_name(tmp_path):
    n = sketch("blob1")
    n.add("slice", "Slice", fields="slice_param { slice_point: 1 }", tops=["a/first", "second"])
    n.add("unused", "Silence", ["a/first"], tops=[])
    n.conv("head", np.full((1, 1, 1, 1), 0.7), None, ["second"])
    files, wanted = files_of(n, tmp_path), ["a/first", "second", "head"]
    got = runtimes.load("vitis", files).run({"blob1": X}, wanted)
    for blob, expected in runtimes.load("builtin", files).run({"blob1": X}, wanted).items():
        assert_close(got[blob], expected)


def test_a_norm_that_the_quantizer_gets_wrong_does_not_match(tmp_path):
    n, norm = sketch(), nn.BatchNorm2d(2)
    n.relu("relu")
    n.add("norm", "BatchNorm", weights=[[0.5, -1], [0.3, 2], [1]])
    n.affine("scale", [1, 1], [0, 0], in_place=True), n.relu("relu2"), head(n)
    norm.running_mean, norm.running_var = torch.tensor([0.5, -1]), torch.tensor([0.3, 2])
    model = model_of(n, {"relu": nn.ReLU(), "norm": norm, "relu2": nn.ReLU()})
    assert verify(model, n, tmp_path, "builtin").ok
    assert verify(model, n, tmp_path, check=False).error == pytest.approx(0.059, abs=0.001)


def test_a_crash_is_reported_by_layer_and_module(tmp_path):
    n = sketch()
    n.add("soft", "Softmax"), head(n)
    model = model_of(n, {"soft": nn.Softmax(1)})
    with pytest.raises(p2c.VerificationError, match=r"'head'.*vai_q_caffe aborted with: map::at"):
        verify(model, n, tmp_path, target="caffe")


@pytest.mark.parametrize(
    ("kind", "bottoms", "reason"),
    [
        ("Sigmoid", ["conv"], "vai_c_caffe stopped with: ValueError: Unsupported op"),
        ("Concat", ["conv", "conv"], "vai_c_caffe stopped with: .*duplicate names"),
        ("Swish", ["conv"], "vai_q_caffe stopped with: .*Unknown layer type: Swish"),
        ("Dropout", ["conv"], "vai_q_caffe removes it, and with it the output 'odd'"),
    ],
)
def test_a_refusal_names_its_layer(kind, bottoms, reason, tmp_path):
    n = sketch()
    n.add("odd", kind, bottoms), head(n, on=["conv"])
    with pytest.raises(runtimes.RunError, match=reason) as caught:
        runtimes.load("vitis", files_of(n, tmp_path)).run({"data": X}, ["head"])
    assert caught.value.layer == "odd"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("kill -SEGV $$", r"crashed \(Segmentation fault"),
        ("echo libcudart.so: cannot open; exit 127", "stopped with: libcudart.so: cannot open"),
        ("echo '  assert x > 0'; echo '  ^^^'; echo AssertionError; exit 1", "at: assert x > 0"),
        ("echo '[UNILOG][FATAL][X] too wide'; echo bye", r"stopped with: \[X\] too wide"),
        ("true", "ended with status 0, and no result"),
    ],
)
def test_a_program_that_always_fails_blames_no_layer(script, reason, tmp_path, monkeypatch):
    install(QUANTIZER, script, tmp_path, monkeypatch)
    with pytest.raises(runtimes.RunError, match=reason) as caught:
        runtimes.load("vitis", files_of(small_net(), tmp_path)).run({"data": X}, ["head"])
    assert caught.value.layer is None


def test_missing_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert runtimes.default_runtime("dpu") == "builtin"
    monkeypatch.setenv(COMPILER.variable, "nowhere")
    with pytest.raises(p2c.VerificationError, match="'nowhere', which is no program"):
        verify(small_model(), small_net(), tmp_path)
    monkeypatch.delenv(COMPILER.variable)
    assert "was not compiled" in str(verify(small_model(), small_net(), tmp_path))
    monkeypatch.delenv(QUANTIZER.variable)
    with pytest.raises(p2c.VerificationError, match="vai_q_caffe is not on PATH"):
        verify(small_model(), small_net(), tmp_path)


@pytest.mark.parametrize("level", ["3", "5"])
def test_the_quantizers_own_dumps_are_read(level, tmp_path):
    n = sketch()
    n.add("norm", "BatchNorm", weights=[[0.5, -1], [0.3, 2], [1]])
    n.affine("scale", [1, -2], [0, -3], in_place=True)
    n.relu("a/relu", in_place=False), n.pool("pool", "MAX"), head(n)
    files, folder = files_of(n, tmp_path), tmp_path / "run"
    quantize(files.structure.message, files.caffemodel, {"data": X}, folder, level=int(level))
    wanted = ["conv", "norm", "a/relu", "pool", "head"]
    dumps = runtimes.load("builtin", files, folder / "dump_gpu")
    got = dumps.run({"data": X}, wanted)
    assert list(got) == wanted[1:]  # the file conv.* holds the folded norm's result
    skipped = set(dumps.present()) - dumps.used
    assert not dumps.notes and all(path.name.startswith("data") for path in skipped)
    for blob, expected in runtimes.load("builtin", files).run({"data": X}, wanted[1:]).items():
        assert_close(got[blob], expected, 0.04)


def test_no_layer_has_the_name_of_a_rounding_layer():
    model = nn.Sequential(OrderedDict(x=nn.Conv2d(3, 4, 1), x_fixed=nn.Conv2d(4, 4, 1)))
    result = p2c.export(model, torch.from_numpy(X), target="dpu", optimize=False)
    assert result.name_map == {"x": "x", "x_fixed": "x_fixed_2"}
