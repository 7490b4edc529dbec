"""Which nets are fit to ship, and what ``save`` does with the others."""

import json
import pickle

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.quantize.accuracy.comparison import Findings
from pytorch_to_caffe.quantize.accuracy.verdict import judged
from pytorch_to_caffe.quantize.rows import Agreement

DATA = torch.randn(24, 3, 4, 4, generator=torch.Generator().manual_seed(0))


def deployed(*bias, gain=1.0, **options):
    """Deploy scores that lie near ``bias``. 8 bits cannot tell 1000 from 1001."""
    torch.manual_seed(0)
    scores = nn.Linear(48, len(bias))
    scores.weight.data *= gain
    scores.bias.data = torch.tensor(bias)
    options = {"target": "dpu", "calibration": DATA, "tune_int8": False, **options}
    return p2c.deploy(nn.Sequential(nn.Flatten(), scores), DATA[:1], **options)


def ruined(**options):
    return deployed(1000.0, 1001.0, gain=0.01, **options)


def share(value, low, high, decides=True):
    return Agreement("Share", value, "share", False, 10, low, high, decides=decides)


def noise(decibels, decides=True):
    return Agreement("Noise", decibels, "dB", decides=decides)


@pytest.mark.parametrize(
    ("measures", "bar", "status"),
    [
        ([share(0.9, 0.81, 0.95)], None, "fit"),
        ([share(0.9, 0.79, 0.95)], None, "likely"),
        ([share(0.6, 0.3, 0.81)], None, "unsure"),
        ([share(0.6, 0.3, 0.79)], None, "ruined"),
        ([share(0.6, 0.55, 0.65)], 0.5, "fit"),
        ([share(0.89, 0.81, 0.95)], 0.9, "ruined"),
        ([share(0.9, 0.81, 0.95), noise(9)], None, "ruined"),
        ([share(0.9, 0.81, 0.95), noise(9, decides=False)], None, "unsure"),
        ([share(0.1, 0, 0.2, decides=False), noise(40)], None, "unsure"),
        ([noise(31)], None, "fit"),
        ([noise(11)], None, "unsure"),
        ([noise(9)], None, "ruined"),
        ([noise(float("nan"))], None, "ruined"),
    ],
)
def test_the_bar(measures, bar, status):
    shares = [x for x in measures if x.unit == "share"]
    doubtful = [x for x in measures if not x.decides]
    assert judged(Findings(measures, shares, doubtful, []), bar).status == status


@pytest.mark.parametrize("count", [24, 6])  # of 6, one is held out, which alone shows nothing
def test_a_ruined_net_is_refused_with_its_blame_and_a_way_on(tmp_path, count):
    deployment = ruined(calibration=DATA[:count])
    assert "Not fit to ship: Top-1 agreement is 0.0%" in str(deployment)
    with pytest.raises(p2c.AgreementError) as caught:
        deployment.save(tmp_path / "out")
    assert all(x in str(caught.value) for x in ("To blame: 1", "tune_int8=True", "min_agreement=0"))
    assert pickle.loads(pickle.dumps(caught.value)).verdict == deployment.verdict
    assert not list(tmp_path.iterdir())


def test_a_bar_of_zero_saves_it_and_the_folder_says_so(tmp_path):
    deployment = ruined()
    message = deployment.verdict.message
    assert message in deployment.save(tmp_path, min_agreement=0)
    assert p2c.SavedDeployment(tmp_path).verdict == deployment.verdict
    assert json.loads((tmp_path / "manifest.json").read_text())["verdict"]["status"] == "ruined"
    assert message in (tmp_path / "README.md").read_text()
    report = json.loads(p2c.SavedDeployment(tmp_path).report().render("json"))
    assert report["verdict"]["blame"][0]["layer"] == "1" and len(report["worst_samples"]) == 4
    assert sum(row["int8"]["blame"] or 0 for row in report["layers"] if row["int8"]) == 1


def test_the_bar_moves_both_ways(tmp_path):
    deployment = deployed(100.0, 100.0)
    simulation = deployment.simulate_int8(samples=torch.randn(200, 3, 4, 4, generator=_seeded()))
    value = simulation.agreement[0].value
    assert 0.1 < value < 0.9
    with pytest.raises(p2c.AgreementError):
        deployment.save(tmp_path, simulation=simulation, min_agreement=value + 0.01)
    deployment.save(tmp_path, simulation=simulation, min_agreement=value)
    assert p2c.SavedDeployment(tmp_path).verdict.min_agreement == value


def _seeded():
    return torch.Generator().manual_seed(1)


def test_the_verdict_is_that_of_the_files_whatever_calibrated_the_simulation(tmp_path):
    deployment = deployed(0.0, 0.0, 0.0, 0.0, calibration=DATA * 3000)
    other = deployment.simulate_int8(DATA, samples=DATA)
    assert other.agreement[0].value > 0.9
    with pytest.raises(p2c.AgreementError):
        deployment.save(tmp_path, simulation=other)


@pytest.mark.parametrize(
    ("bias", "options", "bar", "words"),
    [
        ((0.0, 1.0), {}, 90, "from 0 to 1"),
        ((0.0,), {}, 0.9, "give no share"),
        ((0.0, 1.0), {"calibration": None}, 0.9, "no data to simulate on"),
        ((0.0, 1.0), {"target": "caffe"}, 0.9, "computes in float"),
    ],
)
def test_a_bar_that_cannot_apply_is_refused(tmp_path, bias, options, bar, words):
    with pytest.raises(p2c.ExportError, match=words):
        deployed(*bias, **options).save(tmp_path, min_agreement=bar)
    assert not list(tmp_path.iterdir())


def test_only_a_deployment_tunes_unasked():
    assert deployed(0.0, 1.0, tune_int8=None).tuning
    for options in ({"calibration": None}, {"calibration": DATA[:1]}, {"target": "caffe"}):
        assert deployed(0.0, 1.0, tune_int8=None, **options).tuning is None
    assert deployed(0.0, 1.0).tuning is None
    assert p2c.export(nn.Conv2d(3, 2, 1), DATA[:1], target="dpu", calibration=DATA).tuning is None


@pytest.mark.parametrize("tuned", [False, True])
def test_a_folder_is_judged_as_its_deployment_is(tmp_path, tuned):
    deployment = deployed(0.0, 0.1, 0.2, task="embed", tune_int8=tuned)
    deployment.save(tmp_path)
    saved = p2c.SavedDeployment(tmp_path)
    assert saved.simulate_int8(samples=DATA).agreement == (
        deployment.simulate_int8(samples=DATA).agreement
    )
    assert saved.simulate_int8(samples=DATA, task="classify").agreement[0].name == "Top-1 agreement"
    (tmp_path / "Sequential.prototxt").write_text("")
    with pytest.raises(p2c.ExportError, match="not as it was saved"):
        saved.simulate_int8(samples=DATA)
