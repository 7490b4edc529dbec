"""Reading per-layer timings, and adding them up by module."""

import re
import subprocess

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.report import read_timings
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from tests.support import Net, saved

PREFIX = "I0102 03:04:05.678901  42 caffe.cpp:409] "
LOG = "".join(
    f"{PREFIX}{line}\n"
    for line in [
        "Iteration: 1 forward-backward time: 9 ms.",
        "Average time per layer: ",
        "      conv\tforward: 1.5 ms.",
        "      conv\tbackward: 3 ms.",
        "block.relu\tforward: 2.5e-01 ms.",
        "block.relu\tbackward: 0 ms.",
        "Average Forward pass: 1.8 ms.",
    ]
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "timings"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_timings(path)

    return read


def residual():
    def block():
        return Net(lambda m, x: m.conv(x).relu() + x, conv=nn.Conv2d(8, 8, 3, padding=1))

    return nn.Sequential(block(), block())


def caffe_time(result, folder, *options):
    prototxt, _ = saved(result, folder)
    command = [CAFFE.home / "bin/caffe", "time", "-model", prototxt, "-iterations", "3"]
    log = folder / "time.log"
    with log.open("w") as file:
        subprocess.run([*command, *options], stderr=file, cwd=folder)
    return log


@pytest.mark.parametrize("export", [p2c.export, p2c.trans_net])
def test_real_caffe_time_adds_up_by_module(export, tmp_path):
    result = export(residual(), torch.randn(1, 8, 32, 32))
    log = caffe_time(result, tmp_path, "-phase", "TEST")
    printed = {n: float(ms) for n, ms in re.findall(r"(\S+)\tforward: (\S+) ms", log.read_text())}
    assert sum(name.endswith("_split") for name in printed) == 2

    report = result.report(timings=log, depth=1)
    assert (report.unmatched, report.notes) == ({}, [])
    _, _, second = totals = [row.total.time_ms for row in report.totals]
    assert sum(totals) == pytest.approx(sum(printed.values()))
    assert second == pytest.approx(sum(list(printed.values())[-3:]))
    assert second > 0


def test_timing_the_train_phase_is_pointed_out(tmp_path):
    result = p2c.export(residual(), torch.randn(1, 8, 4, 4))
    (note,) = result.report(timings=caffe_time(result, tmp_path)).notes
    assert "-phase TEST" in note


def test_a_layer_without_a_backward_pass_is_explained(tmp_path):
    result = p2c.export(Net(lambda _, x: x.argmax(1)), torch.randn(1, 8, 4, 4))
    with pytest.raises(p2c.ExportError, match=r"argmax_layer.* also runs backward"):
        read_timings(caffe_time(result, tmp_path, "-phase", "TEST"))


def test_a_split_counts_for_the_layer_that_wrote_its_blob():
    result = p2c.export(residual(), torch.randn(1, 8, 4, 4))
    timings = {"0.add": 1, "0.add_0.add_0_split": 0.5, "data_data_0_split": 2, "x_y_0_split": 4}
    report = result.report(timings=timings)
    assert {row.name: row.time_ms for row in report.layers if row.time_ms} == {
        "data": 2,
        "0.add": 1.5,
    }
    assert (report.total.time_ms, report.unmatched) == (3.5, {"x_y_0_split": 4})
    assert report.notes == ["The timings leave out 5 of the 6 layers."]


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        LOG.encode("utf-16"),
        LOG.replace("\t", "    ").replace("\n", "\r\n"),
        LOG.replace(PREFIX, ""),
        "conv\tforward: 1.5 ms.\nblock.relu\tforward: 0.25 ms.",
        "layer,time\nconv,1.5\nblock.relu,0.25\n",
        "conv,1.5\nblock.relu,0.25",
        "1.5,conv\r.25,block.relu\r",
        "conv   1.5 ms\nblock.relu   250 us\n",
        "\ufeffLayer,Time (ms)\r\n\r\nconv,1.5\r\n,\r\nblock.relu,0.25\r\n",
        "Layer\tTime [\xb5s]\nconv\t1500\nblock.relu\t250\n".encode("utf-16"),
        "sep=;\nName;Latency\nconv;1,5\nblock.relu;0,25\n",
        "conv;1,500\nblock.relu;0,250\n",
        "Schicht;Zeit (\u03bcs)\nconv;1.500\nblock.relu;250,0\n",
        'layer,time_us\n"conv","1,500.0"\n"block.relu",250\n',
        "layer;time_ns\nconv;1 500 000\nblock.relu;250'000\n",
        "layer, seconds\n conv , 1.5e-3\nblock.relu, 0.00025\n",
        "layer,time (s)\nconv,1.5ms\nblock.relu,250 us\n",
        "layer,time,unit\nconv,1.5,ms\nblock.relu,250,us\n",
        "#,Type,Layer Name,Time (%),Time (ms)\n1,Conv,conv,86,1.5\n2,ReLU,block.relu,14,0.25\n",
        "name,min_ms,avgTime,max_ms\nconv,1,1.5,2\nblock.relu,0,0.25,1\n",
        "layer,backward (ms),forward (ms)\nconv,3,1.5\nblock.relu,1,0.25\n",
        "layer,time (us),avg power (mW)\nconv,1500,9\nblock.relu,250,8\n",
        "layer,mean temperature,latency\nconv,41,1.5\nblock.relu,42,0.25\n",
        "Couche;Durée (\xb5s)\r\nconv;1\xa0500,0\r\nblock.relu;250,0\r\n",
        "层名,耗时(微秒),备注\r\nconv,1500,卷积\r\nblock.relu,250,激活\r\n",
        "层,时间(ms)\nconv,1.5\nblock.relu,0.25\n".encode("utf-16"),
        "\x1b[32mconv\x1b[0m,\uff11\uff0e\uff15\nblock.relu,0.25\n",
        LOG.replace("e-01", "e-001"),
        "conv,1.5E+000\nblock.relu,2.5E-001\n",
        "0,conv,Convolution,1.5\n1,block.relu,ReLU,0.25\n",
        "Profile\nBoard,A7\n\nlayer,ms\nconv,1.5\n# warm\nlayer,ms\nblock.relu,0.25\n",
        "layer,ms\nconv,1.5\nblock.relu,0.25\nTotal,1.75\n",
        "layer,ms\nconv,1.5\nblock.relu,0.25\n,1.75\n",
        "layer,ms\nconv,1.5\ndata,n/a\nblock.relu,0.25\nprob,\n",
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == pytest.approx({"conv": 1.5, "block.relu": 0.25})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0,1.5\n1.10,2\n", {"0": 1.5, "1.10": 2}),
        ('"a,b",1\n"c ""d""",2\n', {"a,b": 1, 'c "d"': 2}),
        ("conv,1\ntotal,3\n", {"conv": 1, "total": 3}),
        ("conv,1\nsum,1\n", {"conv": 1, "sum": 1}),
    ],
)
def test_names_are_kept_as_written(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "expected", "note"),
    [
        ("layer,ms\na,1\nb,2\na,3\nb,4\n", {"a": 2, "b": 3}, "timed 2 times, so the mean"),
        (LOG + LOG.replace("1.5", "2.5"), {"conv": 2, "block.relu": 0.25}, "the mean"),
        ("layer,ms\na,1\nb,2\na,3\n", {"a": 4, "b": 2}, "as 'a' is. Their times are added up"),
        ("layer,time\na,1\n", {"a": 1}, "read as milliseconds"),
    ],
)
def test_what_is_assumed_is_said(read, content, expected, note):
    timings = read(content)
    assert timings == expected
    assert [note in said for said in timings.notes] == [True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no layer with a time"),
        ("layer,time\n", "no layer with a time"),
        (b"PK\x03\x04\x00\x00", "not text"),
        ("layer,time (ticks of 8)\nconv,1\n", "none of its columns"),
        ("layer,time (мкс)\nconv,1\n", "names no known unit"),
        ("layer,avg power (mW)\nconv,1\n", "none of its columns"),
        ("layer,time\nconv,fast\n", "on line 2, 'fast' is not a time"),
        ("conv,NaN\nrelu,1\nfc,2\n", "on line 1, 'NaN' is not a time"),
        ("conv,-1 ms\nrelu,1 ms\nfc,2 ms\n", "on line 1, '-1 ms' is not a time"),
        ("layer,time\nconv,1e999\n", "'1e999' is not a time"),
        ("layer,time\nconv,12 cycles\n", "'12 cycles' is not a time"),
        ("layer,time (cycles)\nconv,12\n", "none of its columns may be the time"),
        ("layer,cpu ms,gpu ms\nconv,1,2\n", "several .* 'cpu ms', 'gpu ms'"),
        ("conv,5,2\nrelu,3,4\n", "Start it with a header"),
        ("layer\ttime\nconv\t1,234\n", "line 2, '1,234' may have a decimal mark"),
        ("layer,time\nconv,1,5\n", "line 2 has 3 cells, not 2"),
        ("layer,time\nconv,1\nrel", "line 3 ends early"),
        ('layer,time\n"conv,1\n', "not valid CSV"),
        ("layer,time\nconv,1\n,5\n", "the row with 5 ms names no layer"),
        (LOG[: LOG.index("block.relu")], "cut off"),
        (LOG[: LOG.index("Average time")], "ends before the layers' times"),
        (LOG.replace("1.5 ms", "nan ms"), "line 3 is damaged"),
    ],
)
def test_damaged_or_ambiguous_files_are_refused(read, content, message):
    with pytest.raises(p2c.ExportError, match=f"Cannot read timings from .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("name", "encoding"), [("größe", "cp1252"), ("卷积", "gbk"), ("слой", "cp1251")]
)
def test_a_code_page_is_named_by_the_user_and_never_guessed(name, encoding, tmp_path):
    path = tmp_path / "times.csv"
    path.write_text(f"layer,ms\n{name},1.5\n", encoding)
    with pytest.raises(p2c.ExportError, match=r"line 2 is not UTF-8 text\. Save the file as UTF-8"):
        read_timings(path)
    assert read_timings(path, encoding) == {name: 1.5}


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(p2c.ExportError, match="No such file"):
        read_timings(tmp_path / "absent.csv")


def test_names_as_a_profiler_changes_them():
    result = p2c.export(residual(), torch.randn(1, 8, 4, 4))
    report = result.report(timings={"0_conv": 1, "...1.conv": 2, "...conv": 4})
    timed = {row.name: row.time_ms for row in report.layers if row.time_ms}
    assert (timed, report.unmatched) == ({"0.conv": 1, "1.conv": 2}, {"...conv": 4})
