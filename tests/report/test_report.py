"""What a report says about a model."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net, saved


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.bn = nn.BatchNorm2d(4)
        self.act = nn.ReLU()
        self.spare = nn.Linear(2, 2)

    def forward(self, x):
        return self.act(self.act(self.bn(self.conv(x))) + x)


@pytest.fixture(scope="module")
def result():
    model = Net(
        lambda m, x: m.head(torch.tanh(m.body(x))),
        body=nn.Sequential(Block(), Block()),
        head=nn.Conv2d(4, 2, 1, bias=False),
    )
    return p2c.export(model, torch.randn(1, 4, 8, 8))


def layers_of(report):
    return {layer.name: layer for layer in report.layers}


def modules_of(rows):
    return {row.path: row for row in rows}


def test_every_layer_of_the_net_has_a_row(result):
    rows = [(row.name, row.type, row.bottoms, row.tops) for row in result.report().layers]
    assert rows == [(it.name, it.type, list(it.bottom), list(it.top)) for it in result.net.layer]


def test_a_layer_leads_to_its_module_and_call(result):
    layers = layers_of(result.report())
    add, conv = layers["body.1.add"], layers["body.1.conv"]
    assert (add.module, add.origin.operator, add.origin.call) == ("body.1", "add", "Tensor.__add__")
    assert [(call.module, call.operator) for call in conv.absorbed] == [("body.1.bn", "batch_norm")]
    assert conv.shapes == [(1, 4, 8, 8)]


def test_a_layer_leads_to_its_source_line(result):
    origin = layers_of(result.report())["body.0.add"].origin
    assert (origin.file, origin.line) == (
        "tests/report/test_report.py",
        Block.forward.__code__.co_firstlineno + 1,
    )
    assert origin.source == "return self.act(self.act(self.bn(self.conv(x))) + x)"


def test_a_module_leads_to_all_its_layers(result):
    modules = modules_of(result.report().modules)
    assert modules["body.0.act"].layers == ["body.0.act", "body.0.act_2"]
    assert modules["body.0"].layers == ["body.0.conv", "body.0.act", "body.0.add", "body.0.act_2"]
    assert modules["body"].layers == modules["body.0"].layers + modules["body.1"].layers
    assert modules[""].layers == [layer.name for layer in result.net.layer]
    assert (modules["body.0.spare"].type, modules["body.0.spare"].layers) == ("Linear", [])


def test_an_absorbed_module_names_its_host_and_costs_nothing(result):
    modules = modules_of(result.report(timings={"body.0.conv": 2.0}).modules)
    norm = modules["body.0.bn"]
    assert (norm.layers, norm.absorbed_by) == ([], ["body.0.conv"])
    assert (norm.total.parameters, norm.total.time_ms) == (0, None)
    assert (modules["body.0"].absorbed_by, modules["body.0"].total.time_ms) == ([], 2.0)


@pytest.mark.parametrize(
    ("depth", "counts"),
    [
        (0, {"": 11}),
        (1, {"": 2, "body": 8, "head": 1}),
        (2, {"": 2, "body.0": 4, "body.1": 4, "head": 1}),
    ],
)
def test_totals_stop_at_the_depth(result, depth, counts):
    assert {row.path: row.total.layer_count for row in result.report(depth=depth).totals} == counts


@pytest.mark.parametrize("depth", [None, 0, 1, 2, 3, 9])
def test_totals_add_up_at_any_depth(result, depth):
    totals = [row.total for row in result.report(depth=depth).totals]
    assert sum(total.parameters for total in totals) == 2 * (4 * 4 * 9 + 4) + 8
    assert sum(total.macs for total in totals) == 64 * (2 * 4 * 4 * 9 + 8)
    blobs = {top for layer in result.net.layer for top in layer.top}
    assert sum(total.blob_bytes for total in totals) == 1024 * (len(blobs) - 1) + 512


def test_an_in_place_layer_takes_no_memory(result):
    layers = layers_of(result.report())
    assert layers["body.0.act"].tops == ["body.0.conv"]
    assert (layers["body.0.conv"].blob_bytes, layers["body.0.act"].blob_bytes) == (1024, 0)


@pytest.mark.parametrize(
    ("model", "shape", "target", "macs"),
    [
        (nn.Conv2d(4, 6, (3, 1), stride=2, groups=2), (2, 4, 7, 7), "caffe", 2 * 6 * 12 * 2 * 3),
        (nn.ConvTranspose2d(4, 6, 2, stride=2, groups=2), (1, 4, 5, 5), "caffe", 100 * 3 * 4),
        (nn.Conv3d(2, 3, 2), (1, 2, 3, 3, 3), "caffe", 3 * 8 * 2 * 8),
        (nn.Linear(5, 7), (2, 3, 5), "caffe", 6 * 5 * 7),
        (nn.LSTM(5, 7), (3, 2, 5), "caffe", 6 * 4 * 7 * (5 + 7)),
        (Net(lambda _, x: x @ x), (2, 32, 32), "caffe", 2 * 32**3),
        (Net(lambda _, x: x @ x), (2, 32, 32), "opencv", 2 * 32**3),
    ],
)
def test_macs(model, shape, target, macs):
    assert p2c.export(model, torch.randn(shape), target=target).report().total.macs == macs


@pytest.mark.parametrize("calls", [2, 9])
def test_shared_weights_count_once_and_their_work_each_time(calls):
    model = nn.Sequential(*[nn.Linear(4, 4), nn.Tanh()] * calls)
    total = p2c.export(model, torch.randn(1, 4)).report().total
    assert (total.parameters, total.macs) == (20, 16 * calls)


def test_placement_names_the_broken_limit():
    model = Net(lambda m, x: F.softmax(m.conv(x), 1), conv=nn.Conv2d(3, 4, 3))
    result = p2c.export(model, torch.randn(1, 3, 8, 8), target="dpu")
    report = result.report()
    devices = {layer.name: layer.device for layer in report.layers}
    assert devices == {"data": None, "conv": "accelerator", "softmax": "cpu"}
    reason = result.segments[1].reasons["softmax"]
    assert (report.layers[2].cpu_reason, report.total.cpu_layer_count) == (reason, 1)
    assert f"softmax: {reason}" in str(report)


def test_verification_figures_go_to_their_layers(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Softmax(1), nn.Linear(4, 4))
    result = p2c.export(model, torch.randn(2, 4))
    with torch.no_grad():
        model[2].bias += 1
    verification = result.verify(files=saved(result, tmp_path), check=False)
    report = result.report(verification=verification)
    data, first, softmax, last = report.layers
    assert data.error is None
    assert first.error < 1e-5 < 0.1 < last.error == report.total.error == verification.error
    assert 0 < softmax.low < softmax.high < 1
    assert softmax.cosine == pytest.approx(1)
    assert "The first layer that diverges is '2'" in str(report)


def test_another_exports_verification_is_refused(result):
    other = p2c.export(nn.Sequential(nn.Linear(2, 2)), torch.randn(1, 2)).verify()
    with pytest.raises(p2c.ExportError, match="another export"):
        result.report(verification=other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": -1}, "integer from 0 up, not -1"),
        ({"depth": "2"}, "integer"),
        ({"verification": True}, r"what verify\(\) returns, not bool"),
        ({"timings": [1.0]}, "a path, or a mapping"),
        ({"timings": {"head": "1"}}, "not 'head': '1'"),
        ({"timings": {"head": float("nan")}}, "not 'head': nan"),
    ],
)
def test_wrong_options_are_refused(result, options, message):
    with pytest.raises(p2c.ExportError, match=message):
        result.report(**options)


def test_importing_the_package_leaves_rich_alone():
    code = "import sys, torch; sys.modules['rich'] = None; import pytorch_to_caffe.report"
    subprocess.run([sys.executable, "-c", code], check=True)
