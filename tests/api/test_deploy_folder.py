"""A deployment's folder: what it holds, how it is written, and how it is checked."""

import json
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net, write_net
from pytorch_to_caffe.data.loading import load_samples
from pytorch_to_caffe.targets.bundle import Bundler, Notes
from tests.api.test_deploy import Excited, Toy, X, conv, devices
from tests.support import assert_close, layer_types

IMAGENET = p2c.Preprocess(1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
IMAGE = torch.randn(1, 3, 12, 12)
VALUE = {"name": "a", "shape": [1]}
FIRST_FORMAT = Path(__file__).parents[1] / "fixtures" / "deployment_1"


@pytest.fixture(scope="module")
def deployment():
    torch.manual_seed(0)
    return p2c.deploy(Excited(), X, target="dpu")


@pytest.fixture
def folder(deployment, tmp_path):
    deployment.save(tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def images(tmp_path):
    (tmp_path / "photos").mkdir()
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (3, 12, 12, 3), "uint8")):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{n}.png")
    return tmp_path / "photos"


def files(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def spoil(folder, stem, layer):
    paths = folder / f"{stem}.prototxt", folder / f"{stem}.caffemodel"
    net = read_net(*paths)
    net.weights[layer] = [-array for array in net.weights[layer]]
    write_net(net, *paths)


@dataclass(frozen=True)
class Bundling(Toy):
    """Its files state a mean per channel and one scale, for BGR. It keeps what it is handed."""

    seen: list = field(default_factory=list, compare=False, init=False)
    layer_types = Toy.layer_types | {"Scale"}

    def bundler(self):
        seen = self.seen

        class Own(Bundler):
            chip_normalizes, most_tensors = True, 2

            def normalization(self, wanted):
                return replace(wanted.in_order("BGR"), scale=(1 / 64,) * 3)

            def write(self, nets, folder):
                seen.extend(
                    (net, net.tensors and list(map(np.array, net.tensors()))) for net in nets
                )
                (folder / "vendor").mkdir()
                (folder / "vendor" / "list.txt").touch()
                return Notes(["Run the vendor's tool."], ["It lacks something."])

        return Own()


def test_the_manifest_describes_every_step_and_file(deployment, folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["format_version"] == 1 and manifest["target"]["settings"]["board"] is None
    assert sorted(manifest["files"]) == sorted(files(folder))
    assert [step["device"] for step in manifest["steps"]] == devices(deployment)
    known = {value["name"] for value in manifest["inputs"]}
    for step in manifest["steps"]:
        assert known >= {value["name"] for value in step["inputs"]}
        known |= {value["name"] for value in step["outputs"]}
        if step["device"] == "chip":
            net = read_net(folder / step["prototxt"], folder / step["caffemodel"])
            assert net.inputs == {port["blob"]: tuple(port["shape"]) for port in step["inputs"]}
            assert set(net.outputs) == {port["blob"] for port in step["outputs"]}
    assert known >= {value["name"] for value in manifest["outputs"]}


def test_the_files_verify_in_real_caffe_with_the_model_and_without(deployment, folder):
    before = files(folder)
    assert deployment.verify("caffe", samples=1, folder=folder).error < 1e-5
    assert p2c.SavedDeployment(folder).verify("builtin").error < 1e-5
    assert files(folder) == before


def test_a_wrong_weight_is_found_with_its_layer(deployment, folder):
    spoil(folder, "Excited_2", "after")
    assert (
        deployment.verify("builtin", folder=folder, check=False).first_divergence.layer == "after"
    )
    with pytest.raises(p2c.MismatchError):
        p2c.SavedDeployment(folder).verify("builtin")


def test_a_substitution_is_a_link_of_its_own(tmp_path):
    model = nn.Sequential(conv(), nn.SiLU(), conv(), nn.Sigmoid())
    changed = p2c.deploy(model, X, target="dpu", substitute="smooth_as_relus", calibration=[X])
    assert not changed.verify("builtin", check=False).ok
    links = changed.verify("builtin", max_change=0.1).links
    assert [link.name for link in links] == ["float graph", "smooth_as_relus", "files"]
    changed.save(tmp_path)
    assert "after smooth_as_relus" in p2c.SavedDeployment(tmp_path).verify("builtin").warnings[-1]


def test_the_report_joins_the_steps_and_comes_back_from_the_folder(deployment, folder):
    report = deployment.report(verification=deployment.verify("builtin"))
    written = {top for layer in report.layers for top in layer.tops}
    assert written >= {bottom for layer in report.layers for bottom in layer.bottoms}
    assert {layer.step for layer in report.layers[1:]} == {step.name for step in report.steps}
    assert report.layers[-1].error is not None
    saved = p2c.SavedDeployment(folder)
    assert saved.report().render("json") == deployment.report().render("json")
    assert saved.report(timings={"after": 2.0}).total.time_ms == 2.0


def test_a_folder_of_format_1_still_opens():
    saved = p2c.SavedDeployment(FIRST_FORMAT, trust=True)
    assert saved.verify("builtin").error < 1e-5
    assert [step.device for step in saved.report().steps] == ["host", "chip", "host", "chip"]
    with np.load(FIRST_FORMAT / "reference.npz") as reference:
        assert_close(saved.run(reference["input_0"])[0], torch.tensor(reference["output_0"]))
    assert saved.report(verification=saved.verify("caffe")).layers[-1].error < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"format": "other"}, "another program"),
        ({"steps": [{"name": 1}]}, r"steps\[0\]\.name is 1"),
        (
            {"steps": [{"name": "a", "device": "chip", "inputs": [], "outputs": [VALUE]}]},
            "blob",
        ),
        ({"files": ["../precious"]}, "no file inside the folder"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(tmp_path, change, message):
    manifest = json.loads((FIRST_FORMAT / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | change))
    with pytest.raises(p2c.ExportError, match=message):
        p2c.SavedDeployment(tmp_path)


@pytest.mark.parametrize("name", ["manifest.json", "host.py", "reference.npz", "report.json"])
def test_a_missing_or_cut_file_is_named(tmp_path, name):
    shutil.copytree(FIRST_FORMAT, tmp_path, dirs_exist_ok=True)
    for damage in (lambda path: path.write_bytes(path.read_bytes()[:99]), Path.unlink):
        damage(tmp_path / name)
        with pytest.raises(p2c.ExportError, match=name):
            p2c.SavedDeployment(tmp_path, trust=True).verify("builtin")


def test_saving_again_replaces_the_deployment_and_keeps_the_users_files(folder):
    (folder / "notes.txt").write_text("mine")
    p2c.deploy(conv(), X, target="nnie").save(folder)
    assert {*files(folder)} == {*p2c.SavedDeployment(folder).manifest["files"], "notes.txt"}


def test_a_file_of_the_users_is_never_replaced(deployment, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for place in (tmp_path, tmp_path / "README.md"):
        with pytest.raises(p2c.SaveError, match=r"README\.md"):
            deployment.save(place)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
    assert files(tmp_path) == {"README.md": b"mine"}


@pytest.mark.parametrize("failing", [2, 20])
def test_a_failure_leaves_the_earlier_folder_whole(folder, monkeypatch, failing):
    before, rename, calls = files(folder), Path.replace, []

    def faulty(path, place):
        calls.extend([path] * (folder in (*path.parents, *place.parents)))
        if len(calls) == min(failing, len(before) + 2) and path is calls[-1]:
            raise OSError(28, "No space left on device")
        return rename(path, place)

    other = p2c.deploy(conv(), X, target="nnie")
    monkeypatch.setattr(Path, "replace", faulty)
    with pytest.raises(p2c.SaveError, match="No space"):
        other.save(folder)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("name", "stem"), [("../a b", "a_b"), ("模型", "net"), ("host", "net_host")]
)
def test_any_name_gives_plain_file_names(name, stem):
    assert [net.name for net in p2c.deploy(conv(), X, target="nnie", name=name).nets] == [stem]


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("order", [{}, {"bgr": True}, {"model_order": "BGR"}], ids=str)
def test_the_vendor_normalises_and_the_rest_folds_away(images, tmp_path, inside, order):
    preprocess, target = replace(IMAGENET, **order), Bundling()
    model = nn.Sequential(conv(3, 8), nn.Sigmoid(), conv())
    data = images if inside else p2c.Photographs(images, preprocess)
    options = {"calibration": data, "preprocess": preprocess if inside else None}
    deployment = p2c.deploy(model, IMAGE, target=target, **options)
    converts = ["host"] * (not inside or not order)  # the chip takes pixels in BGR
    assert devices(deployment) == [*converts, "host", "chip", "host", "chip"]
    assert layer_types(deployment.nets[0]) == ["Convolution"]
    samples = load_samples(images, [IMAGE], preprocess)
    (seen,) = samples[0]
    assert_close(
        deployment.run(samples.pixels(0)[None] if inside else seen)[0].numpy(), model(seen)
    )

    assert deployment.save(tmp_path / "out") == ["It lacks something."]
    (first, (fed,)), (second, (handed,)) = target.seen
    assert first.images.paths == samples.spread(2).paths and not second.images
    bgr = np.asarray(Image.open(samples.paths[0]))[..., ::-1]
    stated = (bgr - first.normalization.mean) * first.normalization.scale
    assert_close(fed[0, 0], stated.transpose(2, 0, 1))
    assert len(handed) == 2
    assert_close(handed[0], model[:2](seen))
    readme = (tmp_path / "out" / "README.md").read_text()
    assert "Run the vendor's tool." in readme and "It lacks something." in readme


def test_an_image_that_the_host_reads_is_not_the_vendors_to_normalise():
    model = nn.Sequential(nn.Sigmoid(), conv(3, 8))
    deployment = p2c.deploy(model, IMAGE, target=Bundling(), preprocess=IMAGENET)
    assert not any(step.done_by_chip for step in deployment._plan.steps[:-1])
    assert devices(deployment) == ["host", "host", "chip"]
    assert_close(deployment.run(IMAGENET.pixels_for(IMAGE))[0].numpy(), model(IMAGE))


def test_a_declared_target_comes_back_from_the_folder(tmp_path):
    target = p2c.targets.declare("mine", base="nnie", without=["ELU", "Exp"], limits={"kernel": 3})
    deployment = p2c.deploy(nn.Sequential(conv(), nn.ELU(), conv()), X, target=target)
    assert devices(deployment) == ["chip", "host", "chip"]
    deployment.save(tmp_path)
    saved = p2c.SavedDeployment(tmp_path)
    assert saved.verify("builtin") and saved._target.declaration == target.declaration


def test_tuning_and_simulation_span_all_steps(tmp_path):
    model = nn.Sequential(conv(3, 8), nn.SiLU(), conv(), nn.Sigmoid())
    options = {
        "target": "dpu",
        "preprocess": IMAGENET,
        "calibration": list(torch.randn(12, 2, 3, 12, 12)),
    }
    deployment = p2c.deploy(model, IMAGE, **options, tune_int8=True)
    assert deployment.tuning.applied and deployment.tuning.tuned_db > 25
    assert [link.name for link in deployment.verify("builtin").links][1] == "tune_int8"
    simulation = deployment.simulate_int8()
    (got,), expected = simulation.run(IMAGENET.pixels_for(IMAGE)), model(IMAGE)
    assert 1e-4 < (got - expected).abs().max() < 0.03
    layers = deployment.report(simulation=simulation).layers
    assert {row.step for row in layers if row.int8} >= {net.name for net in deployment.nets}
    assert sum(row.int8.blame or 0 for row in layers if row.int8) == pytest.approx(1)
    deployment.save(tmp_path, simulation=simulation)
    saved = p2c.SavedDeployment(tmp_path)
    assert saved.verify("builtin") and saved.report().layers == layers
