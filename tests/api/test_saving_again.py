"""Saving over an earlier folder loses nothing, and verifying one sees every change."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import transaction
from pytorch_to_caffe.cli import main
from pytorch_to_caffe.data.paths import files_of
from pytorch_to_caffe.targets import Dpu, declare
from tests.api.test_deploy_folder import FIRST_FORMAT, IMAGENET, files

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

FORK = multiprocessing.get_context("fork")
SMALL_DPU = '{"target": "DPUCZDX8G_ISA0_B512_MIN"}'


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (2, 6, 6, 3), "uint8")):
        Image.fromarray(pixels).save(folder / f"{n}.png")
    return folder


def deployed(seed, target="dpu:arch=B4096_MAX,vendor_quantizer=true", **options):
    torch.manual_seed(seed)
    x = torch.randn(1, 3, 6, 6)
    return p2c.deploy(nn.Conv2d(3, 2, 3), x, target=target, preprocess=IMAGENET, **options)


@pytest.fixture(scope="module")
def old(images):
    return deployed(0, calibration=images)


@pytest.fixture(scope="module")
def new(images):
    return deployed(1, calibration=images)


@pytest.fixture
def folder(old, tmp_path):
    old.save(tmp_path / "out")
    return tmp_path / "out"


def append(path, text="\n"):
    path.write_bytes(path.read_bytes() + text.encode())
    return path.read_bytes()


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def unlisted(folder):
    return files(folder).keys() - p2c.SavedDeployment(folder).manifest["files"]


def verified(folder):
    return p2c.SavedDeployment(folder).verify("builtin")


@pytest.mark.parametrize("name", ["host.c", "Conv2d.prototxt", "calibration/Conv2d/list.txt"])
def test_an_edited_file_is_set_aside_each_time(folder, new, name):
    for number in (1, 2):
        edited = append(folder / name, f"# edit {number}\n")
        (warning,) = [text for text in new.save(folder) if "renamed" in text]
        assert name in warning and files(folder)[f"{name}.{number}.bak"] == edited
    assert len(unlisted(folder)) == 2 and verified(folder).ok


def test_an_adapted_script_stays_until_the_deployment_needs_another(folder, new):
    edited = append(folder / "compile.sh", "echo mine\n")
    for _ in range(2):
        assert "Your edit of compile.sh was kept." in new.save(folder)
    assert files(folder)["compile.sh"] == edited and not unlisted(folder)
    assert "compile.sh was edited" in verified(folder).warnings[-1]
    deployed(0, name="Other").save(folder)
    assert files(folder)["compile.sh.1.bak"] == edited


def test_a_ruined_script_is_written_anew(folder, new):
    (folder / "compile.sh").write_text("ruined")
    new.save(folder)
    assert unlisted(folder) == {"compile.sh.1.bak"} and verified(folder).ok


def test_files_behind_a_link_are_left_alone(folder, tmp_path):
    elsewhere = (folder / "calibration").rename(tmp_path / "elsewhere")
    (folder / "calibration").symlink_to(elsewhere)
    append(elsewhere / "Conv2d" / "list.txt")
    before = files(elsewhere)
    deployed(1).save(folder)
    assert files(elsewhere) == before


def test_an_edited_manifest_cannot_have_a_file_deleted(folder, new):
    (folder / "notes.txt").write_text("mine")
    edit_manifest(folder, files=sorted(files(folder)))
    new.save(folder)
    assert unlisted(folder) == {"notes.txt.1.bak", "manifest.json.1.bak"}


def test_a_folder_without_checksums_loses_nothing(new, tmp_path):
    shutil.copytree(FIRST_FORMAT, tmp_path, dirs_exist_ok=True)
    assert "no checksums" in p2c.SavedDeployment(tmp_path, trust=True).verify().warnings[-1]
    before = files(tmp_path)
    new.save(tmp_path)
    assert set(before.values()) <= set(files(tmp_path).values()) and verified(tmp_path).ok
    assert all(name.endswith(".1.bak") for name in unlisted(tmp_path))


@pytest.mark.parametrize(
    ("target", "product"),
    [
        ("dpu", "compiled/Conv2d.xmodel"),
        ("dpu", "quantized/Conv2d/deploy.caffemodel"),
        ("nnie", "Conv2d.wk"),
        ("rknn", "Conv2d.rknn"),
        ("sophgo", "Conv2d.cvimodel"),
    ],
)
def test_what_was_compiled_from_other_weights_is_set_aside(target, product, tmp_path):
    first = deployed(0, target)
    first.save(tmp_path)
    (tmp_path / product).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / product).write_text("compiled")
    (tmp_path / "another.rknn").write_text("unrelated")
    first.save(tmp_path)
    assert unlisted(tmp_path) == {product, "another.rknn"}
    assert product in deployed(1, target).save(tmp_path)[-1]
    first.save(tmp_path)
    assert unlisted(tmp_path) == {f"{product}.1.bak", "another.rknn"}


def test_private_files_stay_private(folder, new):
    (folder / "Conv2d.caffemodel").chmod(0o600)
    (folder / "calibration").chmod(0o700)
    new.save(folder)
    assert (folder / "Conv2d.caffemodel").stat().st_mode & 0o777 == 0o600
    deployed(0, name="Other", calibration=[torch.zeros(1, 3, 6, 6)]).save(folder)
    assert (folder / "Other.caffemodel").stat().st_mode & 0o777 == 0o600
    assert (folder / "calibration").stat().st_mode & 0o777 == 0o700


def test_calibration_images_in_the_folder_are_inputs(folder):
    before = files(folder)
    with pytest.raises(p2c.SaveError, match="would replace the input"):
        deployed(1, calibration=folder / "calibration").save(folder)
    assert files(folder) == before


def test_the_copies_in_a_folder_are_not_taken_for_more_images(old, images, tmp_path):
    shutil.copytree(images, tmp_path, dirs_exist_ok=True)
    old.save(tmp_path / "out")
    assert [path.name for path in files_of(tmp_path)] == ["0.png", "1.png"]


def stopped_save(deployment, folder, number, rename):
    """Save in a child process, which gets the signal just before that rename."""

    def save():
        torch.set_num_threads(1)  # the parent's threads are gone
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        renames = itertools.count()

        def hook(event, arguments):
            if rename is None:  # while the draft is written
                is_due = event == "open" and "README" in str(arguments[0])
            else:
                is_move = event == "os.rename" and not all("drafts" in x for x in arguments[:2])
                is_due = is_move and next(renames) == rename
            if is_due:
                os.kill(os.getpid(), number)

        sys.addaudithook(hook)
        deployment.save(folder)

    child = FORK.Process(target=save)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.parametrize("rename", [None, 3, 20])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_one_whole_deployment(folder, new, number, rename, tmp_path):
    new.save(tmp_path / "new")
    expected = files(folder if rename is None else tmp_path / "new")
    assert stopped_save(new, folder, number, rename) == (1 if number == signal.SIGINT else -number)
    assert files(folder) == expected and not list(folder.glob(".*"))


@pytest.mark.parametrize("rename", [None, 3, 20])
def test_the_save_after_a_killed_one_clears_up(folder, old, new, rename):
    expected = files(folder)
    assert stopped_save(new, folder, signal.SIGKILL, rename) == -signal.SIGKILL
    old.save(folder)
    assert files(folder) == expected and not list(folder.glob(".*"))


def test_a_save_is_refused_while_another_is_under_way(folder, new):
    paths = folder / "a.prototxt", folder / "a.caffemodel"
    with transaction() as saving:
        saving.draft_folder(folder)
        saving.draft(paths[0]).write_text("the first")
        for save in (lambda: new.save(folder), lambda: new.nets[0].save(*paths)):
            with pytest.raises(p2c.SaveError, match="another save"):
                save()
    assert unlisted(folder) == {"a.prototxt"} and verified(folder).ok


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: append(folder / "host.c"), "Changed: host.c"),
        (lambda folder: append(folder / "Conv2d.calibration.prototxt"), "Changed: Conv2d.cal"),
        (lambda folder: (folder / "compile.sh").write_text(""), "Changed: compile.sh"),
        (lambda folder: (folder / "arch.json").unlink(), "Missing: arch.json"),
        (lambda folder: shutil.rmtree(folder / "calibration"), "Missing: calibration/"),
        (lambda folder: edit_manifest(folder, advice=["new"]), "Changed: manifest.json"),
    ],
)
def test_verifying_finds_each_missing_or_changed_file(folder, old, damage, cause):
    edit_manifest(folder)  # other spacing is no change
    assert verified(folder).ok
    damage(folder)
    for verify in (verified, lambda folder: old.verify("builtin", folder=folder)):
        with pytest.raises(p2c.VerificationError, match=cause):
            verify(folder)


def test_the_commands_name_a_changed_file(folder, capsys):
    append(folder / "host.c")
    assert main(["verify", str(folder)]) == 1
    assert "Changed: host.c" in capsys.readouterr().err
    assert main(["report", str(folder), "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["verification"] is None and "Changed: host.c" in document["warnings"][-1]
    assert "Changed: host.c" in document["report"]["notes"][-1]


@pytest.mark.parametrize("change", [Path.unlink, lambda p: p.write_text('{"target": "B800"}')])
@pytest.mark.parametrize("form", ["built-in", "declared", "with the path"])
def test_the_folder_keeps_its_dpu_when_the_arch_json_goes(form, change, tmp_path):
    arch, folder = tmp_path / "board.json", tmp_path / "out"
    arch.write_text(SMALL_DPU)
    target = declare("own", base=f"dpu:arch={arch}") if form == "declared" else Dpu(arch=arch)
    deployed(0, target).save(folder)
    if form == "with the path":  # as the first release wrote it
        edit_manifest(folder, target={"name": "dpu", "settings": {"arch": str(arch)}})
    change(arch)
    stored = p2c.SavedDeployment(folder)._target
    assert getattr(stored, "base", stored).arch == "DPUCZDX8G_ISA0_B512_MIN"
