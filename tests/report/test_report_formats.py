"""The four forms of a report, and that names stay text in each."""

import base64
import csv
import hashlib
import io
import json
import math
from dataclasses import replace
from html.parser import HTMLParser

import pytest
import torch
from rich.console import Console
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.report import FORMATS
from tests.report.handmade_reports import deployment

TIMINGS = {"stem": 1.5, "body.0": 0.25, "body.1": 2.25, "dma": 7.0}
AWKWARD = [
    "</script><script>alert(1)</script><!--",
    "[bold red]x[/nothing] :smile: $data",
    "\x1b[2J\x9b\r\n\u202e\ud800",
    "=1+1",
    "-2",
    "@SUM(A1)",
    'caf\xe9,"a"',
]


def chain(**modules):
    model = nn.Sequential()
    for name, module in modules.items():
        model.add_module(name, module)
    return model


@pytest.fixture(scope="module")
def result():
    model = chain(stem=nn.Conv2d(3, 8, 3), body=nn.Sequential(nn.ReLU(), nn.Conv2d(8, 2, 1)))
    return p2c.export(model, torch.randn(1, 3, 18, 18), name="Tiny")


@pytest.fixture(scope="module")
def awkward():
    model = chain(**{name: nn.Softmax(1) for name in AWKWARD})
    result = p2c.export(model, torch.randn(1, 3), name=AWKWARD[0] + AWKWARD[1])
    return result.report(timings={f"{name}?": 1 for name in AWKWARD} | {"data": 1})


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def on_terminal(report, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(report)
    return console.file.getvalue()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.scripts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem == "script":
            self.scripts.append(data)


def test_table_by_module(result):
    lines = str(result.report(depth=1, timings=TIMINGS)).splitlines()
    assert [" ".join(line.split()) for line in lines if line.strip("─")] == [
        "Tiny for caffe",
        "Module Type Layers Count Params MACs Memory ms Share",
        "(model) Sequential data 1 3.8 KiB",
        "stem Conv2d stem 1 224 55.3 k 8.0 KiB 1.500 37.5%",
        "body Sequential body.0, body.1 2 18 4.1 k 2.0 KiB 2.500 62.5%",
        "Total 4 242 59.4 k 13.8 KiB 4.000 100.0%",
        "These timings match no layer, and are in no total:",
        "dma: 7.000 ms",
    ]


@pytest.mark.parametrize(
    ("options", "by", "headings"),
    [
        ({}, None, ["Layer"]),
        ({"timings": TIMINGS}, None, ["Layer", "Module"]),
        ({"depth": 1}, None, ["Module"]),
        ({"depth": 1}, "layer", ["Layer"]),
        ({}, "module", ["Module"]),
    ],
)
def test_which_tables_are_shown(result, options, by, headings):
    lines = result.report(**options).render(by=by).splitlines()
    assert [line.split()[0] for line in lines if " Type " in line] == headings


def test_a_narrow_terminal_loses_columns_and_says_so(result):
    report = result.report(timings=TIMINGS)
    narrow = on_terminal(report, 60)
    assert "body.1  Convolution  body.1" in narrow
    assert "2.250" in narrow
    assert "A wider terminal or a saved report adds: Call," in narrow
    assert "A wider terminal" not in on_terminal(report, 200)


def test_the_terminal_marks_the_layer_to_blame_though_it_has_no_error(result):
    verification = result.verify()
    blamed = replace(verification.layers[0], layer="stem", error=1.0)
    report = result.report(verification=replace(verification, first_divergence=blamed))
    assert report.layers[1].error is None
    console = Console(file=io.StringIO(), width=200, force_terminal=True, color_system="standard")
    console.no_color = False
    console.print(report)
    red = [line for line in console.file.getvalue().splitlines() if line.startswith("\x1b[31m")]
    assert len(red) == 1
    assert red[0].startswith("\x1b[31mstem")


def test_csv_by_layer(result):
    *rows, unmatched = records(result.report(timings=TIMINGS).render("csv"))
    keys = ("layer", "module", "operator", "shapes", "parameters", "macs", "time_ms")
    assert [[row[key] for key in keys] for row in rows] == [
        ["data", "(model)", "input", "1x3x18x18", "0", "0", ""],
        ["stem", "stem", "conv2d", "1x8x16x16", "224", "55296", "1.5"],
        ["body.0", "body.0", "relu", "1x8x16x16", "0", "0", "0.25"],
        ["body.1", "body.1", "conv2d", "1x2x16x16", "18", "4096", "2.25"],
    ]
    assert {k: v for k, v in unmatched.items() if v} == {"unmatched": "dma", "unmatched_ms": "7"}


def test_csv_by_module(result):
    rows = records(result.report(depth=1, timings=TIMINGS).render("csv"))
    assert [(row["module"], row["layers"], row["time_ms"]) for row in rows[1:3]] == [
        ("stem", "stem", "1.5"),
        ("body", "body.0 body.1", "2.5"),
    ]


def test_json(result):
    document = strict_json(result.report(depth=1, timings=TIMINGS).render("json"))
    assert (document["format_version"], document["name"], document["depth"]) == (1, "Tiny", 1)
    assert document["total"] == {
        **{"layer_count": 4, "cpu_layer_count": 0, "parameters": 242, "macs": 59392},
        **{"blob_bytes": 14128, "time_ms": 4.0, "error": None, "estimated_ms": None},
    }
    assert document["unmatched"] == [{"name": "dma", "time_ms": 7.0}]
    assert [row["path"] for row in document["totals"]] == ["", "stem", "body"]
    assert [row["path"] for row in document["modules"]] == ["", "stem", "body", "body.0", "body.1"]
    last = document["layers"][-1]
    assert (last["origin"]["call"], last["shapes"]) == ("F.conv2d", [[1, 2, 16, 16]])


def test_a_deployment_and_its_int8_figures_in_the_table():
    lines = [" ".join(line.split()) for line in str(deployment()).splitlines()]
    assert {
        "net1 chip 2.0 k 25.0% 64 B 64 B",
        "gate host 0 0.0% 64 B 2.0 KiB",
        "gate: the DPU has no product of activations",
        "body Module body.stem, body.wide 2 20 2.0 k 512 B 11.5 80.0%",
        "Top-1 agreement: 96.4%",
        "Signal to noise: 21.3 dB (an estimate)",
        "A ReLU in the gate would save two transfers.",
    } <= set(lines)
    stem = next(line for line in lines if line.startswith("body.stem"))
    assert stem.endswith("net1 accelerator 10 1.0 k 256 B -2 to 3.5 -4 to 3.97 8 5 38.0 10.0%")
    worst = lines[lines.index("Where INT8 loses accuracy, the worst first:") + 1]
    assert worst == "body.wide: its channels' ranges lie far apart"


def test_a_deployment_and_its_int8_figures_in_the_csv():
    report = deployment()
    layers, modules, steps = (
        records(report.render("csv", by=by)) for by in ("layer", "module", "step")
    )
    keys = ("step", "int8_low", "int8_position", "int8_snr_db", "int8_blame", "int8_learnt_high")
    assert [layers[1][key] for key in keys] == ["net1", "-2", "5", "38", "0.1", "3.97"]
    assert [layers[3][key] for key in keys] == ["gate", "", "", "", "", ""]
    assert (modules[1]["int8_snr_db"], modules[1]["int8_blame"]) == ("11.5", "0.8")
    assert list(steps[3].values())[:6] == [
        "tail",
        "host",
        "0",
        "64",
        "256",
        "the DPU has no Softmax",
    ]
    assert list(layers[-1].values())[-6:-3] == ["Signal to noise", "21.34", "True"]


def test_a_deployment_and_its_int8_figures_in_the_json():
    document = strict_json(deployment().render("json"))
    assert [step["device"] for step in document["steps"]] == ["chip", "host", "chip", "host"]
    assert document["agreement"][1]["is_estimate"] is True
    assert document["layers"][0]["int8"]["snr_db"] == "inf"
    assert document["modules"][0]["int8"] == {"snr_db": 11.5, "blame": 1.0}
    assert len(document["advice"]) == 1


def test_the_words_of_a_deployment_stay_text_in_a_terminal():
    shown = str(deployment(AWKWARD[1] + AWKWARD[2]))
    assert shown.replace("\n", "").isprintable()
    assert f"Top-1 agreement{AWKWARD[1]}" in shown


def test_an_infinite_error_keeps_the_json_valid(result):
    verification = result.verify()
    broken = replace(verification.outputs[0], error=math.inf)
    verification = replace(verification, outputs=[broken], layers=[broken], first_divergence=broken)
    document = strict_json(result.report(verification=verification).render("json"))
    assert document["layers"][-1]["error"] == document["total"]["error"] == "inf"
    assert document["verification"]["ok"] is False
    assert document["verification"]["first_divergence"]["error"] == "inf"


def test_the_page_holds_the_data_and_may_run_only_its_own_script(result):
    report = result.report(timings=TIMINGS, verification=result.verify())
    page = Page(report.render("html"))
    data, script = page.scripts
    assert strict_json(data) == strict_json(report.render("json"))
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    (policy,) = (found["content"] for _, found in page.tags if "http-equiv" in found)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert policy.startswith("default-src 'none'")
    assert policy.endswith(f"script-src 'sha256-{digest}'")


def test_names_stay_text_in_the_page(result, awkward):
    page = Page(awkward.render("html"))
    assert page.tags == Page(result.report().render("html")).tags
    data, script = page.scripts
    assert [module["path"] for module in strict_json(data)["modules"]] == ["", *AWKWARD]
    assert "<" not in data
    assert "HTML" not in script  # innerHTML and its kin


def test_names_stay_text_in_a_terminal(awkward):
    for shown in (str(awkward), on_terminal(awkward, 400)):
        assert shown.replace("\n", "").isprintable()
        assert shown.startswith(AWKWARD[0] + AWKWARD[1])
        assert shown.count(AWKWARD[1]) == 4  # the title, two tables, and the unmatched
        assert r"\x1b[2J\x9b\r\n\u202e\ud800" in shown


@pytest.mark.parametrize("by", ["layer", "module"])
def test_names_stay_text_in_a_spreadsheet(awkward, by):
    rows = records(awkward.render("csv", by=by))
    assert [row["module"] for row in rows[4:8]] == ["'=1+1", "'-2", "'@SUM(A1)", 'caf\xe9,"a"']
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows for cell in row.values())


def test_a_name_that_a_spreadsheet_would_round_is_marked_as_text_and_read_back(tmp_path):
    model = nn.Sequential(nn.Softmax(1), nn.Sequential(nn.Softmax(1)))
    result = p2c.export(model, torch.randn(1, 3))
    path = tmp_path / "report.csv"
    result.report(path, timings={"0": 1.0, "1.0": 2.0, "dma": 3.0})
    assert [row["layer"] for row in records(path.read_text())] == ["data", "0", "'1.0", ""]
    assert [layer.time_ms for layer in result.report(timings=path).layers] == [None, 1.0, 2.0]


@pytest.mark.parametrize(
    ("name", "format"), list(zip(["a.txt", "a.csv", "a.JSON", "a.html"], FORMATS, strict=True))
)
def test_the_extension_picks_the_format(awkward, tmp_path, name, format):
    awkward.save(tmp_path / name)
    assert (tmp_path / name).read_text("utf-8-sig") == awkward.render(format)


def test_only_a_csv_beyond_ascii_has_a_byte_order_mark(result, awkward, tmp_path):
    result.report(tmp_path / "plain", format="csv")
    awkward.save(tmp_path / "accented", "csv")
    assert (tmp_path / "plain").read_bytes().startswith(b"layer,")
    assert (tmp_path / "accented").read_bytes().startswith(b"\xef\xbb\xbflayer,")


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("a.pdf", {}, p2c.ExportError, "End it in .txt, .csv, .json or .html"),
        ("a.csv", {"format": "pdf"}, p2c.ExportError, "Unknown format 'pdf'"),
        ("a.csv", {"by": "blob"}, p2c.ExportError, "not by 'blob'"),
        ("a.csv", {"by": "step"}, p2c.ExportError, "by 'layer' or by 'module', not by 'step'"),
        ("missing/a.csv", {}, p2c.SaveError, "its folder does not exist"),
    ],
)
def test_a_failed_save_writes_nothing(result, tmp_path, name, options, error, message):
    with pytest.raises(error, match=message):
        result.report(tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []
