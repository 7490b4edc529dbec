"""Profiles and dumps in the forms that Xilinx's tools write."""

from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.report import read_timings
from tests.support import Net


def dnndk(times, ids=True):
    row = "{:>30} {:>13} {:>7} {:>11} {:>10} {:>11} {:>7}".format
    header = "NodeName Workload(MOP) Mem(MB) RunTime(ms) Perf(GOPS) Utilization MB/S".rjust(90)
    rows = [row(name, "2.5", "0.1", ms, "inf", "1.6%", "800.0") for name, ms in times.items()]
    table = [f"{n or 'ID':>4} {line}" if ids else line for n, line in enumerate([header, *rows])]
    title = '[DNNDK] Performance profile - DPU Kernel "net" DPU Task "net-0"'
    total = ["", "Total Nodes In Avg:", row("All", 5, 0.2, 9, 20, "1.6%", 810)]
    return "\n".join(
        ["Load image: a.jpg", title, "=" * 99, *table, *total, "=" * 99, "top 1: cat\n"]
    )


VAITRACE_TEXT = """INFO:root:Generating ascii-table summary
DPU Summary:
==========================================================================================
DPU Id      | Bat | SubGraph           | WL    | RT    | Perf | LdWB | LdFM | StFM | AvgBw
------------+-----+--------------------+-------+-------+------+------+------+------+------
DPUCZDX8G_1 | 1   | layer1.0.conv      | 0.236 | 0.4   | 59.1 | 0.01 | 0.14 | 0.19 | 85.2
DPUCZDX8G_1 | 1   | fc(ReplaceConv2d)  | ~0    | ~0    | 1.2  | 1.95 | ~0   | ~0   | 9.7
DPUCZDX8G_2 | 1   | layer1.0.conv      | 0.236 | 0.6   | 59.1 | 0.01 | 0.14 | 0.19 | 85.2
==========================================================================================

Notes:
RT(ms): Run time

CPU Tasks in Graph(called by graph runner):
=========================================================
SubGraph   | OPs     | Device | Runs | AverageRunTime(ms)
-----------+---------+--------+------+-------------------
prob_fixed | softmax | CPU    | 10   | 0.25
=========================================================

CPU Functions(Not in Graph, e.g.: pre/post-processing, vai-runtime):
================================================
Function   | Device | Runs | AverageRunTime(ms)
-----------+--------+------+--------------------
cv::imread | CPU    | 1    | 12.0
================================================
"""

VAITRACE_CSV = """Profile Summary
Target devices: edge

DPU Summary
Kernel Name,Number Of Runs,CU Full Name,Minimum Time (ms),Average Time (ms),Maximum Time (ms),\
Workload(GOP),DPU Performance(GOP/s),Mem IO(MB),Mem Bandwidth(MB/s),
subgraph_conv1,10,DPUCZDX8G_1:batch-1,0.100,0.400,0.900,0.236,590.000,0.300,800.000,
subgraph_subgraph_x,10,DPUCZDX8G_1:batch-1,0.100,0.125,0.900,0.236,590.000,0.300,800.000,
subgraph_conv1,10,DPUCZDX8G_2:batch-1,0.100,0.600,0.900,0.236,590.000,0.300,800.000,
cv::imread,1,CPU,12.000,12.000,12.000,

"""

PROFILES = {
    "one run": (dnndk({"conv": 0.125, "7": 0.5}), {"conv": 0.125, "7": 0.5}),
    "no ids": (dnndk({"conv": 0.125}, ids=False), {"conv": 0.125}),
    "two kernels": (dnndk({"a": 1}) + dnndk({"b": 5}) + dnndk({"a": 2}), {"a": 1.5, "b": 5}),
    "vaitrace text": (VAITRACE_TEXT, {"layer1.0.conv": 0.5, "fc": 0, "prob": 0.25}),
    "vaitrace csv": (VAITRACE_CSV, {"conv1": 0.5, "subgraph_x": 0.125}),
    "from a spreadsheet": (
        VAITRACE_CSV.replace(",", ";").replace(".", ",").replace("\nsubgraph", "\n;;;\nsubgraph"),
        {"conv1": 0.5, "subgraph_x": 0.125},
    ),
}


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_profiles_are_read(name, encoding, newline, tmp_path):
    text, expected = PROFILES[name]
    (tmp_path / "profile").write_text(text, encoding, newline=newline)
    assert dict(read_timings(tmp_path / "profile")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (dnndk({"a": 1, "b": 2}).partition("Total")[0], "starts in line 4 is cut off"),
        (dnndk({"a": "1,5"}), "line 5 is damaged"),
        (dnndk({"a": -1}), "line 5 is damaged"),
        (dnndk({}), "no layer with a time"),
        (VAITRACE_TEXT.partition("DPUCZDX8G_2")[0], "starts in line 4 is cut off"),
        (VAITRACE_TEXT.replace("| 0.4   |", "|"), "line 6 is damaged"),
        (VAITRACE_CSV.partition("00,0.900")[0], "line 6 is damaged"),
    ],
)
def test_damaged_profiles_are_refused(text, reason, tmp_path):
    (tmp_path / "profile").write_text(text)
    with pytest.raises(p2c.ExportError, match=reason):
        read_timings(tmp_path / "profile")


def test_a_profile_reaches_the_modules(tmp_path):
    model = nn.Sequential(OrderedDict(body=nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU())))
    result = p2c.export(model, torch.randn(1, 3, 4, 4), target="dpu")
    (tmp_path / "log").write_text(dnndk({result.name_map["body.0"].replace(".", "_"): 0.25}))
    rows = result.report(timings=tmp_path / "log").layers
    assert {row.module: row.time_ms for row in rows if row.time_ms} == {"body.0": 0.25}


POSITION = 5


def steps(tensor, position=POSITION):
    return (tensor * 2**position).round().clamp(-128, 127).to(torch.int8)


def write_text(folder, name, tensor):
    lines = [f"shape: {' '.join(map(str, tensor.shape))}", *(steps(tensor) / 32).flatten().tolist()]
    (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))


def write_steps(folder, name, tensor):
    steps(tensor).permute(0, 2, 3, 1).numpy().tofile(folder / f"{name}.bin")


def write_as_board(folder, name, tensor):
    folder = folder / "dump" / "subgraph_first" / ("output" if name == "third" else "internal")
    folder.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(tensor):
        write_steps(folder, f"{number}.{name}_fixed", sample[None])


def dumped(write, folder, spoil=lambda name, tensor: tensor):
    """Verify the dumps of three layers. Channels and sides are alike, so only the order tells."""
    torch.manual_seed(0)
    model = nn.Sequential(
        OrderedDict(first=nn.Conv2d(3, 4, 1), second=nn.MaxPool2d(2), third=nn.Conv2d(4, 2, 1))
    )
    tensor = x = torch.randn(2, 3, 4, 4)
    for name, module in model.named_children():
        write(folder, name, tensor := spoil(name, module(tensor).detach()))
    result = p2c.export(model, x, target="dpu")
    return result.verify(samples=[x], dumps=folder, tolerance=0.03, check=False)


@pytest.mark.parametrize("write", [write_text, write_steps, write_as_board])
def test_dumps_match_or_name_the_faulty_layer(write, tmp_path):
    right = dumped(write, tmp_path)
    assert right.ok and [found.layer for found in right.layers] == ["first", "second", "third"]
    wrong = dumped(write, tmp_path, lambda name, y: y.flip(3) if name == "second" else y)
    assert wrong.first_divergence.module == "second"


def test_positions_are_guessed_aloud_unless_the_quantizer_gives_them(tmp_path):
    halved = lambda name, y: y / 2 if name == "third" else y  # noqa: E731
    assert "were chosen to fit" in str(dumped(write_steps, tmp_path, halved))
    info = "1 first 8 5 8 5 8 7 8 7\n2 second 8 5 8 5\n3 third 8 5 8 5 8 7 8 7\n"
    (tmp_path / "quantize_info.txt").write_text(info)
    verification = dumped(write_steps, tmp_path, halved)
    assert verification.first_divergence.layer == "third"
    assert "were chosen to fit" not in str(verification)


@pytest.mark.parametrize("write", [write_text, write_steps, write_as_board])
def test_a_dump_that_is_cut_short_is_named(write, tmp_path):
    def cut(folder, name, tensor):
        write(folder, name, tensor)
        for path in folder.rglob("*second*"):
            path.write_bytes(path.read_bytes()[:15])

    with pytest.raises(p2c.VerificationError, match=r"second(_fixed)?\.(bin|txt)"):
        dumped(cut, tmp_path)


def test_a_board_keeps_the_order_of_a_permute(tmp_path):
    model = Net(lambda m, x: m.conv(x).permute(0, 2, 3, 1), conv=nn.Conv2d(3, 2, 1))
    x = torch.randn(1, 3, 3, 4)
    np.asarray(steps(model(x))).tofile(tmp_path / "0.rows.bin")
    result = p2c.export(model, x, target="dpu", output_names=["rows"])
    assert result.verify(samples=[x], dumps=tmp_path, tolerance=0.1).ok


@pytest.mark.parametrize("write", [write_text, write_steps, write_as_board])
def test_no_dump_is_skipped_silently(write, tmp_path):
    assert "not compared" not in str(dumped(write, tmp_path))
    write(tmp_path, "lost_fixed", torch.ones(2, 4, 2, 2))
    assert "lost_fixed" in str(dumped(write, tmp_path))


def test_steps_that_cannot_be_read_are_named(tmp_path):
    model = Net(lambda m, x: (y := m.conv(x), y.softmax(1)), conv=nn.Conv2d(3, 2, 1))
    x = torch.randn(1, 3, 3, 4)
    for name, y in zip("ab", model(x), strict=True):
        write_steps(tmp_path, name, y)
    result = p2c.export(model, x, target="dpu", output_names=["a", "b"])
    verification = result.verify(samples=[x], dumps=tmp_path, tolerance=0.1, check=False)
    assert "not compared: b.bin" in str(verification)
