"""An export, a deployment and a saved folder are views of one Plan, and can do the same."""

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.api.compile import driver
from pytorch_to_caffe.diagnostics import Code
from tests.api.test_deploy import conv
from tests.support import assert_close

X, OTHER = torch.randn(2, 1, 8, 12, 12, generator=torch.Generator().manual_seed(0))
DATA = torch.randn(12, 8, 12, 12, generator=torch.Generator().manual_seed(1))
VIEWS = ["export", "deployment", "folder"]


def view(name, model, folder, **options):
    if name == "export":
        return p2c.export(model, X, target="dpu", **options)
    deployment = p2c.deploy(model, X, target="dpu", **options)
    if name == "deployment":
        return deployment
    deployment.save(folder / "out")
    return p2c.SavedDeployment(folder / "out")


@pytest.fixture
def three():
    return nn.Sequential(conv(), conv(), conv()).eval()


@pytest.fixture
def gated():
    return nn.Sequential(conv(), conv(), nn.Sigmoid(), conv(), conv()).eval()


@pytest.mark.parametrize("name", VIEWS)
def test_each_compares_every_blob(name, three, tmp_path):
    verification = view(name, three, tmp_path).verify("caffe")
    assert [row.module for row in verification.layers] == ["0", "1", "2"]


@pytest.mark.parametrize("name", VIEWS)
def test_each_runs_and_lists_its_steps(name, three, tmp_path):
    result = view(name, three, tmp_path)
    assert_close(np.asarray(result.run(OTHER)[0]), three(OTHER))
    assert [step.device for step in result.steps] == ["chip"] and result.chip_share == 1


@pytest.mark.parametrize("name", VIEWS)
def test_each_finds_the_layer_of_a_wrong_dump(name, three, tmp_path):
    result = view(name, three, tmp_path)
    for n in range(3):
        np.save(tmp_path / f"{n}.npy", three[: n + 1](OTHER).detach().numpy() * (1 + (n > 0)))
    verification = result.verify(samples=[OTHER], dumps=tmp_path, check=False)
    assert verification.first_divergence.module == "1"


@pytest.mark.parametrize("tuned", [False, True])
def test_all_give_the_same_int8_figures(three, tmp_path, tuned):
    options = {"calibration": DATA, "tune_int8": tuned}
    deployment, folder = (view(name, three, tmp_path, **options) for name in VIEWS[1:])
    figures = [result.simulate_int8(DATA).agreement for result in (deployment, folder)]
    assert figures[0] == figures[1] and 20 < figures[0][-1].value < 60
    assert folder.report(simulation=folder.simulate_int8(DATA)).has_int8


@pytest.mark.parametrize("name", VIEWS[1:])
def test_of_several_nets_one_may_be_dumped(name, gated, tmp_path):
    result = view(name, gated, tmp_path)
    (dumps := tmp_path / "dumps").mkdir()
    with pytest.raises(p2c.VerificationError, match="a folder of its name"):
        result.verify(samples=[OTHER], dumps=dumps)
    (last := dumps / result.nets[1].name).mkdir()
    np.save(last / "3.npy", gated[:4](OTHER).detach().numpy())
    np.save(last / "4.npy", -gated(OTHER).detach().numpy())
    verification = result.verify(samples=[OTHER], dumps=dumps, check=False)
    assert [row.module for row in verification.layers] == list("01234")
    assert verification.first_divergence.module == "4"


def test_a_fault_of_the_host_is_found_where_it_feeds_a_net(gated, tmp_path):
    deployment = view("deployment", gated, tmp_path)
    deployment.save(tmp_path)
    with (tmp_path / "host.py").open("a") as file:
        file.write("\nsigmoid = np.tanh\n")
    assert (
        deployment.verify(folder=tmp_path, trust=True, check=False).first_divergence.module == "2"
    )


@pytest.mark.parametrize("function", [p2c.export, p2c.deploy])
def test_both_refuse_a_huge_model_before_converting_its_weights(function, monkeypatch):
    model = nn.Linear(2**15, 2**15, bias=False, dtype=torch.float16, device="meta")
    model.weight = nn.Parameter(torch.zeros((), dtype=torch.float16).expand(2**15, 2**15))
    monkeypatch.setattr(driver, "Substituter", None)  # the work itself must not start
    with pytest.raises(p2c.ExportError) as caught:
        function(model, torch.zeros(1, 2**15, dtype=torch.float16))
    assert [blocker.code for blocker in caught.value.blockers] == [Code.FILE_TOO_LARGE]
