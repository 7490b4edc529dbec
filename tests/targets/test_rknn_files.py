"""Dumps and profiles in the forms that RKNN-Toolkit2 writes."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.report import read_timings

X = torch.randn(1, 3, 4, 6, generator=torch.Generator().manual_seed(0))
LAYERS = "stem.0", "stem.1", "head"


@pytest.fixture
def model():
    stem = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU())
    return nn.Sequential(OrderedDict(stem=stem, head=nn.Conv2d(4, 2, 1))).requires_grad_(False)


def results(model):
    y = X
    for name in LAYERS:
        yield name, (y := model.get_submodule(name)(y)).numpy()


def verify(model, folder):
    return p2c.export(model, X, target="rknn").verify(samples=[X], dumps=folder, check=False)


def snapshot(model, folder, **factors):
    """Write a subfolder for each keyword, with the last layer's values times its factor."""
    rows = [f"{name:20}{name.replace('.', '_')}.txt  " for name in LAYERS]
    (folder / "map_name_to_file.txt").write_text("\n".join(["layer_name file_name", "--", *rows]))
    for source, factor in factors.items():
        (folder / source / "npy").mkdir(parents=True)
        for name, y in results(model):
            stem, y = name.replace(".", "_"), y * (factor if name == "head" else 1)
            np.savetxt(folder / source / f"{stem}.txt", y.flatten(), "%f")
            np.save(folder / source / "npy" / f"{stem}.npy", y)


@pytest.mark.parametrize("part", ["", "simulator", "simulator/npy"])
def test_a_convolutions_dump_is_not_taken_for_its_relus(part, model, tmp_path):
    snapshot(model, tmp_path, simulator=1)
    verification = verify(model, tmp_path / part)
    assert verification.ok and [row.layer for row in verification.layers] == ["stem.1", "head"]
    assert "not compared: stem_0." in str(verification)


def test_the_boards_dumps_come_before_the_simulators(model, tmp_path):
    snapshot(model, tmp_path, golden=1, simulator=1, runtime=-1)
    wrong = verify(model, tmp_path)
    assert wrong.first_divergence.layer == "head" and "folder runtime" in str(wrong)
    assert verify(model, tmp_path / "golden").ok


def test_a_layer_that_the_toolkit_fused_away_is_not_compared(model, tmp_path):
    snapshot(model, tmp_path, simulator=1)
    (tmp_path / "simulator" / "stem_1.txt").unlink()
    verification = verify(model, tmp_path)
    assert verification.ok and [row.layer for row in verification.layers] == ["head"]


RULE = "-" * 90
NEW = f"""{RULE}
ID   OpType  DataType Target InputShape OutputShape Cycles(DDR/NPU/Total) Time(us) MacUsage(%) \
WorkLoad(0/1/2) RW(KB) FullName
{RULE}
1    InputOperator INT8 CPU \\ (1,3,4,6) 0/0/0 9        0.0%/0.0%/0.0% 0 InputOperator:data
2    ConvRelu INT8 NPU (1,3,4,6),(4) (1,4,4,6) 8/23/23 60 1.2/0/0 100.0%/0.0%/0.0% 4 Conv:stem.0
3    Conv INT8 NPU (1,4,4,6),... (1,2,4,6) 8/23/23 30 1.2/0/0 100.0%/0.0%/0.0% 4 Conv:head#2
4    Reshape INT8 CPU (1,2,4,6) (1,48) 0/0/0 5        0.0%/0.0%/0.0% 4 Reshape:head_mm_tp_rs
{RULE}
Total Operator Elapsed Per Frame Time(us): 104
"""
OLD = """ID OpType DataType Target InputShape OutputShape DDR Cycles NPU Cycles Total Cycles \
Time(us) MacUsage(%) WorkLoad(0/1/2)-ImproveTherical Task Number Lut Number RW(KB) FullName
1 Mul INT8 NPU (1,4,4,6) (1,4,4,6) 9 1 9 420 \\ 100.0%/0.0%/0.0% - Up:0.0% 3 0 5.5 \
Mul:bn_scale_scale_mul
2 Conv INT8 NPU (1,4,4,6) (1,4,4,6) 9 1 9 80 2.4 100.0%/0.0%/0.0% - Up:0.0% 3 0 5.5
Total Operator Elapsed Time(us): 500
OpType Call Number CPU Time(us) NPU Time(us) Total Time(us) Time Ratio(%)
Mul 1 0 420 420 84.0
"""
TIMES = {"InputOperator:data": 0.009, "stem.0": 0.06, "head": 0.035}
PROFILES = {
    "eval_perf": (NEW, TIMES),
    "log": ("".join(f"D RKNN: [05:07:06.566] {x}\n" for x in NEW.splitlines()), TIMES),
    "two runs": (NEW + NEW.replace(" 60 ", " 80 "), TIMES | {"stem.0": 0.07}),
    "release 1.5": (OLD, {"bn_scale": 0.42, "Conv 2": 0.08}),
}


@pytest.mark.parametrize("name", PROFILES)
def test_profiles_are_read(name, tmp_path):
    text, expected = PROFILES[name]
    (tmp_path / "perf").write_text(text)
    assert dict(read_timings(tmp_path / "perf")) == pytest.approx(expected)


def test_a_profile_reaches_the_layers(model, tmp_path):
    (tmp_path / "perf").write_text(NEW)
    report = p2c.export(model, X, target="rknn").report(timings=tmp_path / "perf")
    times = {row.name: row.time_ms for row in report.layers if row.time_ms}
    assert times == pytest.approx({"stem.0": 0.06, "head": 0.035})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (NEW.partition("4    Reshape")[0], "starts in line 2 is cut off"),
        (NEW.replace(" 60 ", " "), "line 5 is damaged"),
        (NEW.replace("Time(us) ", ""), "no times. Call eval_perf"),
    ],
)
def test_damaged_profiles_are_refused(text, reason, tmp_path):
    (tmp_path / "perf").write_text(text)
    with pytest.raises(p2c.ExportError, match=reason):
        read_timings(tmp_path / "perf")
