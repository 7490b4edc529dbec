"""What differs between Rockchip's chips: precisions, operators, and the layout of their buffers."""

import json
import os
import runpy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.targets import Rknn
from tests.support import Net, as_module, refusal

X = torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(0))
SMALL = ["rv1103", "rv1106", "rv1103b", "rv1106b", "rk2118"]

# The chips on which the compiler of toolkit 2.5.0 leaves each to an operator that the CPU lacks.
OFF_THE_NPU = {
    "elu": (F.elu, SMALL),
    "lrn": (lambda x: F.local_response_norm(x, 3), SMALL),
    "division": (lambda x: 1 / x.sigmoid(), SMALL),
    "odd resize": (lambda x: F.interpolate(x, (7, 9), mode="bilinear"), SMALL),
    "root": (lambda x: x.sigmoid().sqrt(), SMALL[:4]),
    "square": (lambda x: x * x, SMALL[2:4]),
    "whole resize": (lambda x: F.interpolate(x, scale_factor=3, mode="bilinear"), []),
    "affine": (lambda x: x.sigmoid() * 2 + 1, []),
}


@pytest.mark.parametrize("chip", [*SMALL, "rk3588"])
@pytest.mark.parametrize("case", OFF_THE_NPU)
def test_a_chip_gets_no_operator_that_it_lacks(case, chip):
    function, lacking = OFF_THE_NPU[case]
    if chip in lacking:
        assert f"the {chip} " in str(refusal(function, X, target=Rknn(chip)))
    else:
        assert p2c.export(as_module(function), X, target=Rknn(chip)).verify("builtin")


def two_nets(chip, folder, **options):
    model = Net(lambda m, x: m.b(m.a(x).exp()), a=nn.Conv2d(4, 4, 1), b=nn.Conv2d(4, 2, 1))
    p2c.deploy(model, X, target=Rknn(chip), **options).save(folder)
    return folder


def test_the_host_takes_what_a_small_chip_lacks():
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ELU(), nn.Conv2d(4, 2, 1))
    deployment = p2c.deploy(model, X, target="rknn:chip=rv1106")
    assert len(deployment.nets) == 2 and deployment.verify("builtin")


@pytest.mark.parametrize(
    ("chip", "outputs", "function"),
    [("rk3588", "NCHW", "rknn_input"), ("rv1106", "NHWC", "rknn_native")],
)
def test_every_net_is_fed_channels_last(chip, outputs, function, tmp_path):
    folder = two_nets(chip, tmp_path / "out")
    steps = json.loads((folder / "manifest.json").read_text())["steps"]
    nets = [step for step in steps if step["device"] == "chip"]
    assert [net["inputs"][0]["chip_layout"] for net in nets] == ["NHWC"] * 2
    assert [net["outputs"][0]["chip_layout"] for net in nets] == [outputs] * 2
    readme = (folder / "README.md").read_text()
    assert "four axes is NHWC" in readme and "x86-64" in readme
    assert f"write_{function}" in runpy.run_path(str(folder / "host.py"))
    assert f"host_write_{function}(" in (folder / "host.h").read_text()


def test_only_what_a_chip_computes_is_simulated():
    result = p2c.export(nn.Conv2d(4, 2, 1), X, target=Rknn("rk2118"))
    with pytest.raises(p2c.ExportError, match="no INT8 arithmetic"):
        result.simulate_int8([X])
    assert Rknn("rk2118").tooling().settings == {"chip": "rk2118"}
    assert Rknn("rv1106").tooling().settings == {}  # the toolkit builds no float net for it


# It prints its calls, and a table like the one in the real toolkit's log.
TOOLKIT = """
import os

class RKNN:
    def __init__(self, verbose):
        self.verbose = verbose

    def config(self, target_platform): pass
    def load_caffe(self, *files): pass
    def export_rknn(self, path): open(path, "w").close()

    def build(self, do_quantization, dataset):
        print("quantised:", do_quantization)
        if self.verbose:
            open("check0.onnx", "w").close()
            rows = [("InputOperator", "CPU"), ("Conv", "NPU"), (os.environ["ON_CPU"], "CPU")]
            for n, (kind, unit) in enumerate(rows):
                print(f"D RKNN: [04:14:29.406] {n}   {kind}  INT8  {unit}  (1,4)  0  {kind}:fc  ")
"""


def make_rknn(folder, *arguments, on_cpu="OutputOperator"):
    package = folder.parent / "toolkit" / "rknn"
    package.mkdir(parents=True, exist_ok=True)
    (package / "api.py").write_text(TOOLKIT)
    start = "import platform, runpy, sys; platform.machine = lambda: 'x86_64'; del sys.argv[0];"
    command = [sys.executable, "-c", start + "runpy.run_path(sys.argv[0], run_name='__main__')"]
    environment = os.environ | {"PYTHONPATH": str(package.parent), "ON_CPU": on_cpu}
    command += ["make_rknn.py", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_script_builds_only_in_a_precision_that_the_chip_has(tmp_path):
    folder = two_nets("rv1106", tmp_path / "out", calibration=[X])
    assert "runs only INT8. Leave out --float" in make_rknn(folder, "--float").stderr
    assert not list(folder.glob("*.rknn"))
    assert make_rknn(folder).stdout.count("for rv1106, in INT8") == 2
    other = make_rknn(folder, "--chip", "rk2118")
    assert other.stdout.count("in float16") == 2 and "quantised: True" not in other.stderr
    assert not list(folder.glob("*.onnx"))
    bare = make_rknn(two_nets("rv1106", tmp_path / "bare"))
    assert bare.returncode and "Deploy again with calibration" in bare.stderr


def test_a_chip_without_int8_needs_no_calibration(tmp_path):
    assert "Still missing" not in (two_nets("rk2118", tmp_path / "a") / "README.md").read_text()
    assert not (two_nets("rk2118", tmp_path / "b", calibration=[X]) / "calibration").exists()


def test_the_script_stops_at_an_operator_that_the_boards_cpu_lacks(tmp_path):
    folder = two_nets("rv1106", tmp_path / "out", calibration=[X])
    stopped = make_rknn(folder, on_cpu="Transpose")
    assert stopped.returncode and "rv1106 cannot run Transpose:fc" in stopped.stderr
    assert not list(folder.glob("*.rknn"))
    assert not make_rknn(folder, on_cpu="exSoftmax13").returncode
    assert not make_rknn(folder, "--chip", "rk3588", on_cpu="Transpose").returncode
