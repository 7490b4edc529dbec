"""A folder's code runs only with trust, and nothing that is saved names this machine's folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.api.folder.checksums import with_checksums
from pytorch_to_caffe.cli import main
from pytorch_to_caffe.diagnostics.paths import without_paths
from tests.api.test_deploy_folder import FIRST_FORMAT, files
from tests.support import assert_close

SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.first, self.last = nn.Conv2d(3, 32, 3), nn.Conv2d(32, 32, 3)

    def forward(self, x):
        return self.last(self.first(x).relu()).sigmoid()
"""
DEPLOY = "deploy model.py:Net -i 1x3x8x8 -t dpu -o out"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (place := tmp_path / "my project").mkdir()
    (place / "model.py").write_text(SOURCE)
    monkeypatch.chdir(place)

    def run(line, *more):
        status = main([*line.split(), *map(str, more), "--json"])
        return status, json.loads(capsys.readouterr().out)

    return run


def tamper(folder, name, edit):
    """Edit a file and make the checksums fit."""
    path, manifest = Path(folder, name), Path(folder, "manifest.json")
    path.write_text(edit(path.read_text()))
    document = json.loads(manifest.read_text())
    manifest.unlink()
    manifest.write_text(json.dumps(with_checksums(document, Path(folder))))


def marking(text):
    return text + "\nopen('marker', 'w').close()\n"


@pytest.mark.parametrize("line", ["verify out", "report out", "verify model.py:Net out"])
def test_a_folder_is_checked_without_its_code_until_it_is_trusted(command, line):
    command(DEPLOY)
    tamper("out", "host.py", marking)
    status, document = command(line)
    assert status == 0 and document["verification"]["ok"] and not Path("marker").exists()
    assert "--trust" in " ".join(document["warnings"])
    assert command(line, "--trust")[0] == 0 and Path("marker").exists()


def test_python_does_not_execute_a_folder_either(command):
    model, x = nn.Sequential(nn.Conv2d(3, 32, 3), nn.Sigmoid()), torch.randn(1, 3, 8, 8)
    deployment = p2c.deploy(model, x, target="dpu")
    deployment.save("out")
    tamper("out", "host.py", marking)
    saved = p2c.SavedDeployment("out")
    assert saved.verify()
    assert_close(saved.run(-x.numpy())[0], model(-x))
    with pytest.raises(p2c.VerificationError, match="trust=True"):
        deployment.verify(folder="out")
    assert not Path("marker").exists()
    assert deployment.verify(folder="out", trust=True) and Path("marker").exists()


def test_a_folder_with_no_stored_plan_needs_trust_only_to_run(command):
    shutil.copytree(FIRST_FORMAT, "out")
    Path("out/host.py").write_text(marking(Path("out/host.py").read_text()))
    status, document = command("verify out")
    assert status == 1 and "--trust" in document["error"]["message"]
    status, document = command("report out")
    assert status == 0 and document["report"]["layers"] and "--trust" in document["warnings"][-1]
    assert not Path("marker").exists()
    assert command("verify out --trust")[0] == 0
    Path("out/compile.sh").unlink()
    assert "Missing: compile.sh" in command("verify out")[1]["error"]["message"]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text.replace("1.0f", "1.5f"), "mismatch is in host.c"),
        (lambda text: text[: len(text) // 2], "does not compile"),
        (lambda text: text.replace("return HOST_OK", "return *(volatile int *)0"), "does not run"),
    ],
)
def test_with_trust_the_c_is_run_too(command, edit, said):
    command(DEPLOY)
    tamper("out", "host.c", edit)
    status, document = command("verify out --trust")
    assert status == 1 and said in json.dumps(document)


def test_a_tuned_folder_is_verified_against_its_model_without_tuning_again(command):
    np.save("data.npy", (torch.rand(48, 3, 8, 8) + 3).numpy())
    assert command(f"{DEPLOY} --tune-int8 --calibration data.npy")[0] == 0
    Path("data.npy").unlink()
    status, document = command("verify model.py:Net out")
    names = [link["name"] for link in document["verification"]["links"]]
    assert status == 0 and names == ["float graph", "tune_int8", "files"]
    assert command("verify model.py:Net(1) out")[0] == 1
    assert "another model's" in command("verify model.py:Net out -i 1x3x9x9")[1]["error"]["message"]


def test_no_saved_file_names_a_local_folder(command):
    here = Path.cwd()
    Path("arch.json").write_text('{"target": "DPUCZDX8G_ISA0_B4096_MAX"}')
    Path("model.py").write_text(SOURCE.replace("return", "x.sum().item()\n        return"))
    np.save("data.npy", torch.randn(12, 3, 8, 8).numpy())
    model = f"{here}/model.py:Net", "-t", f"dpu:arch={here}/arch.json", "--keep-branches"
    assert command("deploy -i 1x3x8x8 -o out", *model, "--calibration", here / "data.npy")[0] == 0
    for ending in ("html", "json", "csv", "txt"):
        assert command(f"report -i 1x3x8x8 -t caffe -o out/r.{ending}", model[0], model[3])[0] == 0
    assert "model.py" in Path("out/manifest.json").read_text()
    local = [here.parent.name.encode(), str(Path(torch.__file__).parents[1]).encode()]
    assert [
        name for name, data in files(Path("out")).items() if any(x in data for x in local)
    ] == []
    assert command("verify out")[0] == 0


def test_only_paths_of_this_machine_are_shortened(tmp_path):
    linear = nn.modules.linear.__file__
    assert without_paths(f"at {linear}:12: x") == "at torch/nn/modules/linear.py:12: x"
    assert without_paths([f"dpu:arch={tmp_path}/a b/arch.json"]) == ["dpu:arch=arch.json"]
    for text in ("net/conv1 is 1/255", "/model/conv1/Conv", "a / b"):
        assert without_paths(text) == text
