"""The frame time, the gate on it, and the advice that quotes it."""

import json

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli import main
from pytorch_to_caffe.targets import Dpu
from tests.support import Net
from tests.targets.test_dpu_xmodel import NEW, deployed, excited

X = torch.randn(1, 64, 56, 56)


@pytest.mark.parametrize(
    ("name", "release", "published"),
    [("resnet18", "2.0", 5.27), ("resnet152", "2.5", 29.43), ("mobilenet_v3_small", "2.5", 2.67)],
)
def test_it_is_near_xilinxs_published_time(name, release, published):
    model, target = torchvision.models.get_model(name).eval(), Dpu(board="kv260", vitis_ai=release)
    time = p2c.deploy(model, torch.randn(1, 3, 224, 224), target=target).frame_time
    assert time.ms == pytest.approx(published, rel=0.15)
    assert "estimate" in str(time) and "4%" in str(time)


def test_one_layer_by_hand():
    cycles = 1.05 * 3 * 3 * (64 / 16) * (32 / 16) * (56 / 8) * 56
    for mhz in 300, 150:
        time = p2c.deploy(nn.Conv2d(64, 32, 3, 1, 1), X, target=Dpu("B4096", mhz=mhz)).frame_time
        assert time.chip_ms == pytest.approx(0.0033 + cycles / mhz / 1000)
        assert time.host_low_ms < time.host_ms < time.host_high_ms
        assert time.ms == pytest.approx(time.chip_ms + time.host_ms)


def test_the_report_has_the_time_of_each_layer_and_module(tmp_path):
    deployment = deployed(excited(), NEW)
    report = json.loads(deployment.report().render("json"))
    times = [layer["estimated_ms"] or 0 for layer in report["layers"]]
    assert sum(times) == pytest.approx(deployment.frame_time.chip_ms, rel=0.02)
    assert (
        next(row for row in report["modules"] if row["path"] == "stem")["total"]["estimated_ms"] > 0
    )
    deployment.save(tmp_path, min_agreement=0)
    assert p2c.SavedDeployment(tmp_path).frame_time.ms == pytest.approx(deployment.frame_time.ms)


def test_another_chip_gets_work_and_no_time(tmp_path):
    deployment = p2c.deploy(nn.Conv2d(64, 32, 1), X, target="nnie")
    assert deployment.frame_time.ms is None
    assert f"{64 * 32 * 56 * 56:,} MACs" in str(deployment) and " ms" not in str(deployment)
    with pytest.raises(p2c.ExportError, match="known only for the DPU"):
        deployment.save(tmp_path / "out", max_ms=5)


def test_max_ms_is_a_gate(tmp_path, capsys):
    words = ["deploy", "torchvision.models:squeezenet1_1", "-i", "1x3x64x64", "-t", NEW]
    words += ["--no-verify", "-o", str(tmp_path / "out"), "--max-ms"]
    assert main([*words, "0.1"]) == 1 and not (tmp_path / "out").exists()
    assert "--max-ms" in "".join(capsys.readouterr())
    assert main([*words, "10"]) == 0 and (tmp_path / "out").exists()


def test_advice_gives_what_the_substitution_really_gives():
    model = excited(F.silu, torch.sigmoid)
    advice = next(line for line in deployed(model, NEW).advice if "smooth_as_hard" in line)
    time = deployed(model, NEW, substitute="smooth_as_hard").frame_time
    assert f"1 net of these 3, and take about {time.ms:.3g} ms" in advice
    assert "In INT8, Top-1 agreement would be" in advice


def test_normalising_an_image_takes_no_time_of_its_own():
    model, x, preprocess = nn.Conv2d(3, 8, 3), X[:, :3], p2c.Preprocess(1 / 255, 0.5, 0.25)
    plain, fed = (p2c.deploy(model, x, target=NEW, preprocess=p) for p in (None, preprocess))
    assert fed.frame_time.host_ms == pytest.approx(plain.frame_time.host_ms)


def test_a_substitution_that_gains_nothing_is_no_advice():
    advice = " ".join(deployed(excited(F.silu, torch.sigmoid), "dpu").advice)
    assert "smooth_as_relus" in advice and "smooth_as_hard" not in advice


def test_a_function_of_one_value_costs_what_a_table_does():
    def host_ms(activation):
        model = nn.Sequential(nn.Conv2d(64, 64, 3), activation, nn.Conv2d(64, 64, 3))
        return p2c.deploy(model, X, target="dpu").frame_time.host_ms

    assert host_ms(nn.Mish()) == pytest.approx(host_ms(nn.Hardswish()))


def test_a_detector_decodes_few_boxes_and_at_worst_all():
    model = Net(lambda m, x: m.conv(x).flatten(2).mT.sigmoid(), conv=nn.Conv2d(64, 85, 1))
    tasks = None, "detect:layout=yolov5"
    every, few = (p2c.deploy(model, X, target=NEW, task=t).frame_time.steps[-1] for t in tasks)
    assert few.host_ms < every.host_ms / 10 and few.host_high_ms == every.host_high_ms
