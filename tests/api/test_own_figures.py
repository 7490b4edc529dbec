"""A figure is that of the files that are saved, and the host's memory has a limit."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net, as_module

DATA = torch.randn(12, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def made(make):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 3)).eval()
    return make(model, DATA[:1], target="dpu", calibration=DATA)


@pytest.mark.parametrize("make", [p2c.export, p2c.deploy])
def test_anothers_simulation_is_refused(make, tmp_path):
    other = made(make).simulate_int8()
    with pytest.raises(p2c.ExportError, match="own simulate_int8"):
        made(make).report(simulation=other)
    with pytest.raises(p2c.ExportError, match="own simulate_int8"):
        made(p2c.deploy).save(tmp_path / "out", simulation=other)
    assert not (tmp_path / "out").exists()


def test_an_edited_net_gets_no_figures(tmp_path):
    export, deployment = made(p2c.export), made(p2c.deploy)
    assert deployment.verdict
    for result in export, deployment.nets[0]:
        next(layer for layer in result.net.layer if layer.type == "ReLU").type = "AbsVal"
    with pytest.raises(p2c.ExportError, match="edited"):
        export.simulate_int8()
    with pytest.raises(p2c.ExportError, match="edited"):
        deployment.save(tmp_path / "out")


def test_a_host_step_past_the_memory_limit_is_refused(monkeypatch):
    model = as_module(
        lambda x: x.sigmoid().reshape(1, 192, 1, 1).repeat(1, 1, 60, 60).sin().amax(1)
    )
    assert p2c.deploy(model, DATA[:1], target="dpu").steps
    monkeypatch.setattr("pytorch_to_caffe.api.compile.host_memory.MOST_BYTES", 2**21)
    with pytest.raises(p2c.ExportError, match="MiB of memory for it, and the limit is 2 MiB"):
        p2c.deploy(model, DATA[:1], target="dpu")


@pytest.mark.parametrize("calibration", [None, DATA])
def test_a_value_that_several_host_steps_read_is_stored(calibration, tmp_path):
    def forward(m, x):
        skip = F.silu(m.first(x))
        return m.last(F.silu(m.second(skip)) * skip).sigmoid() * skip

    convs = {name: nn.Conv2d(32, 32, 3, padding=1) for name in ("second", "last")}
    model = Net(forward, first=nn.Conv2d(3, 32, 3), **convs).eval()
    p2c.deploy(model, DATA[:1], target="dpu", calibration=calibration).save(tmp_path)
    assert len((saved := p2c.SavedDeployment(tmp_path)).nets) > 1 and saved.verify()
