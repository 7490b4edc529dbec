"""A dpu folder's quantised files, read by code that shares nothing with their writer."""

import json
import runpy
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import caffe_proto
import pytorch_to_caffe as p2c
from sweeps.xmodel import random_case, reader, verdicts
from tests.support import Net, vary_norms
from tests.xmodel_reader import Xmodel, forward_of, nets_of

OLD, NEW = "dpu:board=kv260,vitis_ai=2.0", "dpu:board=kv260,vitis_ai=3.5"


def excited(activation=F.hardswish, gate=F.hardsigmoid):
    """A block of MobileNetV3, with squeeze-and-excite."""

    def forward(m, x):
        x = activation(m.depthwise(activation(m.stem(x))))
        x = x * gate(m.up(m.down(x.mean((2, 3), True)).relu()))
        return m.head(F.avg_pool2d(m.project(x), 12).flatten(1))

    parts = {
        "stem": nn.Sequential(nn.Conv2d(3, 16, 3, 1, 1), nn.BatchNorm2d(16)),
        "depthwise": nn.Conv2d(16, 16, 3, 2, 1, groups=16),
        "down": nn.Conv2d(16, 8, 1),
        "up": nn.Conv2d(8, 16, 1),
        "project": nn.Conv2d(16, 16, 1),
    }
    return vary_norms(Net(forward, head=nn.Linear(16, 10), **parts)).eval().requires_grad_(False)


def samples(count=12):
    return list(torch.randn(count, 1, 3, 24, 24) + 2 * torch.randn(count, 1, 3, 1, 1))


def deployed(model, target, **options):
    return p2c.deploy(model, samples(1)[0], target=target, calibration=samples(), **options)


def decibels_of(got, wanted):
    return float(20 * (wanted.norm() / (got - wanted).norm()).log10())


def xmodels(folder):
    return [Xmodel(folder / step["xmodel"]) for step in nets_of(folder).values()]


@pytest.mark.parametrize("first", range(0, 24, 8))
@pytest.mark.parametrize("target", [OLD, NEW])
def test_random_nets_compute_the_simulations_values(target, first):
    cases = (random_case(seed, target) for seed in range(first, first + 8))
    judges = {"reader": reader}
    found = [row for _, made, fed in cases if made for row in verdicts(made, fed, judges)]
    assert len(found) >= 4 and [complaint for _, complaint, _ in found if complaint] == []


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("target", [OLD, NEW])
def test_the_figure_is_that_of_the_saved_files(target, tune, tmp_path):
    deployment = deployed(model := excited(), target, tune_int8=tune)
    deployment.save(tmp_path, min_agreement=0)
    run, forward = runpy.run_path(str(tmp_path / "host.py"))["run"], forward_of(tmp_path)
    others = samples(6)
    simulation = deployment.simulate_int8(samples=others)
    for x in *others, 30 * others[0]:
        np.testing.assert_allclose(run(forward, x.numpy())[0], simulation.run(x)[0], atol=1e-5)
    got = torch.cat([torch.from_numpy(run(forward, x.numpy())[0]) for x in others])
    wanted = model(torch.cat(others))
    decibels = next(each.value for each in simulation.agreement if each.unit == "dB")
    assert decibels == pytest.approx(decibels_of(got, wanted), abs=0.1)
    assert decibels > 25


def test_gates_stay_on_the_newer_dpu(tmp_path):
    assert len(deployed(excited(), OLD, tune_int8=False).nets) > 1
    deployed(excited(), NEW, tune_int8=False).save(tmp_path, min_agreement=0)
    (xmodel,) = xmodels(tmp_path)
    gates = [op for op in xmodel.ops.values() if op.type == "hard-sigmoid"]
    assert len(gates) == 3
    for gate in gates:  # the pattern of the vendor's own quantizer
        (product,) = (op for op in xmodel.ops.values() if gate.name in op.args.get("input", ()))
        (fix,) = (op for op in xmodel.ops.values() if product.name in op.args.get("input", ()))
        factor = xmodel.ops[product.args["input"][1]].attributes["data"]
        assert np.frombuffer(factor, "<f4") == 6 * 2731 / 2**14
        assert xmodel.source(gate).type == "fix" and fix.attributes["fix_point"] == 7
    assert not list(tmp_path.glob("quantized/*"))


@pytest.mark.parametrize("activation", [F.silu, F.gelu, F.mish, torch.tanh, torch.sigmoid])
def test_smooth_as_hard_makes_one_net(activation):
    model = excited(activation, torch.sigmoid)
    plain, hard = deployed(model, NEW), deployed(model, NEW, substitute="smooth_as_hard")
    assert len(plain.nets) > 1 == len(hard.nets)
    assert hard.frame_time.ms < plain.frame_time.ms
    x = samples(1)[0]
    assert (hard.simulate_int8().run(x)[0] - model(x)).norm() < 0.06 * model(x).norm()


def test_more_gates_come_closer():
    model, x = excited(F.silu, torch.sigmoid), samples(1)[0]
    options = ({"substitute": f"smooth_as_hard:{gates}", "tune_int8": False} for gates in (1, 3))
    one, three = ((deployed(model, NEW, **o).run(x)[0] - model(x)).norm() for o in options)
    assert three < one / 2


@pytest.mark.parametrize("target", [OLD, NEW])
@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_positions_keep_the_chips_shifts(size, target, tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 1)).requires_grad_(False)
    model[0].bias *= size
    model[2].weight /= size
    deployed(model.eval(), target).save(tmp_path, min_agreement=0)
    (xmodel,) = xmodels(tmp_path)
    reader_of = {op.args["input"][0]: op for op in xmodel.ops.values() if op.args}
    layers = [op for op in xmodel.ops.values() if op.type == "conv2d"]
    assert len(layers) == 2
    for layer in layers:
        last = layer
        while last.type != "fix":
            last = reader_of[last.name]
        fixes = [xmodel.ops[layer.args[key][0]] for key in ("input", "weights", "bias")]
        i, w, b, o = (fix.attributes["fix_point"] for fix in (*fixes, last))
        assert 0 <= i + w - o <= 16 and min(0, i + w - o - 16) <= i + w - b <= 16


def test_the_deploy_files_and_the_manifest_have_the_xmodels_positions(tmp_path):
    deployed(excited(), OLD).save(tmp_path, min_agreement=0)
    for step, xmodel in zip(nets_of(tmp_path).values(), xmodels(tmp_path), strict=True):
        fixes = {n: op.attributes["fix_point"] for n, op in xmodel.ops.items() if op.type == "fix"}
        for port in *step["inputs"], *step["outputs"]:
            assert port["position"] == fixes[port["blob"]]
        net = caffe_proto.parse_blocks((tmp_path / step["deploy_prototxt"]).read_text())
        weights = caffe_proto.read_weights(tmp_path / step["deploy_caffemodel"])
        nodes = [layer["name"][0] for layer in net["layer"] if layer["type"] == ["FixedNeuron"]]
        stored = Counter(weights[name][0].item() for name in nodes)
        assert stored and stored <= Counter(fixes.values())
    assert not (tmp_path / "calibration").exists()


def compiled(folder, log, *arguments, status=0):
    """Run compile.sh with a compiler that prints ``log``."""
    tool = folder / "bin" / "vai_c_xir"
    tool.parent.mkdir(exist_ok=True)
    tool.write_text(f'#!/bin/sh\ncp "$2" "$6/$8.xmodel"\necho "{log}"\nexit {status}\n')
    tool.chmod(0o755)
    path = {"PATH": f"{tool.parent}:/usr/bin:/bin"}
    done = subprocess.run([folder / "compile.sh", *arguments], env=path, capture_output=True)
    return done.returncode, done.stderr.decode(), len(list(folder.glob("compiled/*.xmodel")))


def test_the_script_keeps_only_a_net_that_is_one_dpu_subgraph(tmp_path):
    deployed(excited(), NEW).save(tmp_path, min_agreement=0)
    assert json.loads((tmp_path / "arch.json").read_text()) == {"fingerprint": "0x101000056010407"}
    assert compiled(tmp_path, "DPU subgraph number 1") == (0, "", 1)
    for log in "DPU subgraph number 12", "x has been assigned to CPU. DPU subgraph number 1":
        status, errors, kept = compiled(tmp_path, log)
        assert (status, kept) == (1, 0) and "is not one DPU subgraph" in errors
    assert "The compiler failed" in compiled(tmp_path, "DPU subgraph number 1", status=3)[1]


def test_without_a_board_the_script_asks_for_one(tmp_path):
    deployed(excited(), "dpu:vitis_ai=3.5").save(tmp_path, min_agreement=0)
    status, errors, _ = compiled(tmp_path, "DPU subgraph number 1")
    assert status == 2 and "Give the board's arch.json" in errors
    (arch := tmp_path / "mine.json").write_text("{}")
    assert compiled(tmp_path, "DPU subgraph number 1", arch)[0] == 0


def test_caffe_files_for_the_newer_dpu_are_refused(tmp_path):
    result = p2c.export(nn.Conv2d(3, 4, 3), samples(1)[0], target=NEW)
    with pytest.raises(p2c.ExportError, match="reads no Caffe files"):
        result.save(tmp_path / "net.prototxt", tmp_path / "net.caffemodel")
    assert not list(tmp_path.iterdir())
