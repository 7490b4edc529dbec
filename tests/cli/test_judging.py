"""The verdict and the measures, through the command."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.test_cli import cli  # noqa: F401

NETS = """
import torch
from torch import nn

def scores(*bias, gain=1):
    last = nn.Linear(48, len(bias))
    last.weight.data *= gain
    last.bias.data = torch.tensor(bias).float()
    return nn.Sequential(nn.Flatten(), last)

def smooth():
    return nn.Sequential(nn.Conv2d(3, 16, 1), nn.SiLU(), nn.Conv2d(16, 16, 3))

def rows(got, wanted):
    return len(got[0])

def broken(got):
    pass
"""
CHIP = "-i 1x3x4x4 -t dpu --scale 1/64 --mean 2 --calibration images"
GOOD = f"'nets.py:scores(0, 0, 0)' {CHIP}"
RUINED = f"'nets.py:scores(1000, 1001, gain=0.01)' {CHIP} --no-tune-int8"
PIXELS = np.random.default_rng(0).integers(0, 256, (18, 4, 4, 3), np.uint8)


@pytest.fixture
def run(cli):  # noqa: F811
    Path("nets.py").write_text(NETS)
    Path("images").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(f"images/{number:02}.png")
    return cli


def measures(ran):
    return {measure["name"]: measure for measure in ran.json["int8"]["agreement"]}


@pytest.mark.parametrize("command", ["deploy", "convert"])
def test_a_ruined_net_is_not_written_unless_the_bar_is_zero(run, command):
    ran = run(f"{command} {RUINED} -o out", 1)
    assert all(x in ran.err for x in ("To blame: 1", "--tune-int8", "--min-agreement 0", "--task"))
    assert not list(Path().glob("out*"))
    assert "Not fit to ship" in run(f"{command} {RUINED} --min-agreement 0 -o out").out
    assert list(Path().glob("out*"))


def test_a_folder_is_judged_without_its_model(run):
    made = run(f"deploy {GOOD} --task embed --samples images -o out --json")
    assert made.json["tuning"] and made.json["verdict"]["status"] == "fit"
    run(f"deploy {RUINED} --min-agreement 0 -o bad")
    Path("nets.py").rename("metrics.py")
    again = run("simulate out --samples images --metric metrics.py:rows --json")
    assert measures(again)["Cosine"] == measures(made)["Cosine"]
    assert measures(again)["rows"]["value"] == 1
    assert again.json["int8"]["worst_samples"][0]["file"].endswith(".png")
    assert "Top-1" in run("simulate out --samples images --task classify").out
    assert "below 100%" in run("simulate out --samples images --min-agreement 1", 1).err
    assert "Not fit to ship" in run("simulate bad --samples images", 1).err
    assert "Not fit to ship" in run("verify bad").out
    assert "takes no --target" in run("simulate out --samples images -t nnie", 2).err
    assert "--samples" in run("simulate out", 2).err


def test_a_folder_with_a_task_s_settings_verifies_against_its_model(run):
    model = "'torch.nn:Conv1d(3, 5, 1)'"
    assert "No verdict" in run(f"deploy {model} -i 1x3x7 -t dpu --task text:blank=4 -o out").out
    run(f"verify {model} out")
    assert json.loads(Path("out/manifest.json").read_text())["task"]["settings"]["blank"] == 4


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (f"{GOOD} --min-agreement 0.9 --no-simulate-int8", 2, "does not go with"),
        (f"{GOOD} --metric nets.py:rows -t caffe", 2, "No INT8 arithmetic"),
        (f"{GOOD} --min-agreement 0.9 -t opencv", 2, "No INT8 arithmetic"),
        (f"{GOOD} --metric rows", 2, "names no function"),
        (f"{GOOD} --metric nets.py:absent", 1, "Name a function"),
        (f"{GOOD} --task pose", 2, "Choose one of"),
        (f"{GOOD} --task segment", 1, "the model gives 1x3"),
        (f"'nets.py:scores(0)' {CHIP} --min-agreement 0.9", 1, "with --task"),
        ("'nets.py:scores(0)' -i 1x48 -t dpu --metric nets.py:rows", 2, "needs --calibration"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_before_the_work(run, monkeypatch, words, status, said):
    monkeypatch.delattr("pytorch_to_caffe.api.compile.driver._Planner.in_steps")
    assert said in run(f"deploy {words} -o out", status).err


def test_a_failing_metric_is_the_user_s_fault(run):
    error = run(f"simulate {GOOD} --metric nets.py:broken --json", 1).json["error"]
    assert "two lists of tensors" in error["message"] and not error["internal"]


@pytest.mark.parametrize(("flag", "limit"), [("", 0.5), ("--no-simulate-int8", 0.2)])
def test_a_smooth_substitution_may_change_more_if_a_verdict_follows(run, flag, limit):
    ran = run(f"deploy nets.py:smooth {CHIP} --substitute smooth_as_relus {flag} -o out --json")
    links = {link["name"]: link["limit"] for link in ran.json["verification"]["links"]}
    assert links["smooth_as_relus"] == limit
