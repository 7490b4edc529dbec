import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from PIL import Image

import pytorch_to_caffe as p2c
from caffe_proto import read_net, read_prototxt, write_net
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.cli import catalog, main
from pytorch_to_caffe.cli.loading import load_model
from pytorch_to_caffe.cli.style import flag_style
from pytorch_to_caffe.diagnostics import Setting
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from tests.support import assert_close, vary_norms

MODELS = r"""
import os
import torch
from torch import nn
import pytorch_to_caffe as p2c
from pytorch_to_caffe.runtimes.real_caffe import CAFFE

class Tiny(nn.Module):
    def __init__(self, act="ReLU"):
        super().__init__()
        self.conv, self.norm, self.act = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), getattr(nn, act)()
        self.mix, self.head = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 2, 1)

    def forward(self, x):
        return self.head(self.mix(self.act(self.norm(self.conv(x * 9)))))

class Pair(Tiny):
    def forward(self, x):
        early = self.conv(x)
        late = self.mix(early)
        return late, early.tanh()

class Gated(Tiny):
    def forward(self, x):
        return {"scores": super().forward(x).sigmoid()}

class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 4)

    def forward(self, ids, unused=None, gain=None):
        return self.embed(ids) * gain

class Branching(Tiny):
    def forward(self, x):
        y = self.conv(x)
        return y.relu() if y.abs().sum() > 0 else y

class Noisy(Tiny):
    def forward(self, x):
        print("from Python")
        os.write(1, b"from native code\n")
        return super().forward(x)

class Interrupted(Tiny):
    def forward(self, x):
        if "p2c_test_ran" in os.environ:
            raise KeyboardInterrupt
        os.environ["p2c_test_ran"] = "once"
        return super().forward(x)

def odd_names():
    model = nn.Sequential()
    model.add_module("[red]a[/x]:smile:\x1b[2J", nn.Conv2d(3, 2, 1))
    return model

class Own(nn.Module):
    def forward(self, x):
        return x + 1

def custom():
    p2c.converter(Own)(lambda module, x: p2c.custom_layer("Own", x, params={"step": 1}))
    return nn.Sequential(Own())
"""
TINY = "models.py:Tiny -i 1x3x6x6"


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    Path("models.py").write_text(MODELS)

    def run(line, status=0):
        ran = Ran(main(shlex.split(line)), *capfd.readouterr())
        assert ran.status == status, ran
        assert "Traceback" not in ran.err or "--traceback" in line
        return ran

    return run


def folder():
    return {path.name: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def checkpoint():
    model = vary_norms(load_model("models.py:Tiny").module).eval()
    torch.save({"epoch": 1, "state_dict": model.state_dict(prefix="module.")}, "tiny.pth")
    return model


def in_real_caffe(stem, output, **inputs):
    files = runtimes.Files(Path(f"{stem}.prototxt"), Path(f"{stem}.caffemodel"))
    return runtimes.load("caffe", files).run(inputs, [output])[output]


def test_checkpoint_to_verified_files_and_a_report(cli):
    model = checkpoint()
    out = cli(f"convert {TINY} -w tiny.pth -o net.v1 --report map.html --output-name y").out
    for part in ["data 1x3x6x6", "y 1x2x4x4", "any size", "'module.'", "(builtin", "map.html"]:
        assert part in out
    assert "<html" in Path("map.html").read_text(encoding="utf-8")
    x = torch.randn(3, 3, 6, 6)
    assert_close(in_real_caffe("net.v1", "y", data=x.numpy()), model(x))


def test_preprocessing(cli):
    model = checkpoint()
    flags = "--scale 1/255 --mean 0.4,0.5,0.6 --std 0.25 --bgr"
    cli(f"convert {TINY} -w tiny.pth -o net --input-name pixels {flags} --runtime caffe")
    pixels = torch.rand(1, 3, 6, 6) * 255
    x = (pixels.flip(1) / 255 - torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)) / 0.25
    assert_close(in_real_caffe("net", "head", pixels=pixels.numpy()), model(x))


def test_classic_names_give_the_bytes_of_trans_net(cli):
    p2c.trans_net(checkpoint(), torch.randn(1, 3, 6, 6)).save("a.prototxt", "a.caffemodel")
    cli(f"convert {TINY} -w tiny.pth -o b.prototxt --classic-names")
    files = folder()
    assert files["a.prototxt"] == files["b.prototxt"]
    assert files["a.caffemodel"] == files["b.caffemodel"]


def test_named_and_typed_inputs_with_own_samples(cli):
    np.savez("real.npz", gain=np.ones((3, 5, 1)), ids=np.arange(15).reshape(3, 5))
    inputs = "-i gain=1,5,1 -i 'tokens=[1, 5]:int64:0..49'"
    net = cli(f"convert models.py:Text {inputs} -o net --json").json["net"]
    assert [blob["name"] for blob in net["inputs"]] == ["tokens", "gain"]
    ran = cli("verify models.py:Text net -i gain=1,5,1 -i ids=1,5:int64 --samples real.npz --json")
    assert ran.json["verification"]["samples"] == 3


@pytest.mark.filterwarnings("ignore")
def test_saved_model_with_keywords(cli):
    model, ids = load_model("models.py:Text").module, torch.tensor([[1, 2]])
    torch.export.save(torch.export.export(model, (ids,), {"gain": torch.ones(1, 2, 1)}), "text.pt2")
    cli("convert text.pt2 -i ids=1x2:int64 -i gain=1x2x1 -o net --trust")
    assert "fails on the input" in cli("check text.pt2 -i 1x3:int64 -i gain=1x2x1 --trust", 1).err


@pytest.mark.filterwarnings("ignore")
def test_torchscript_says_why_an_input_is_wrong(cli):
    torch.jit.trace(checkpoint(), torch.ones(1, 3, 6, 6)).save("tiny.pt")
    assert "3 channels" in cli("check tiny.pt --trust --trust -i 1x5x6x6", 1).err


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("models.py:Tiny -i 1x5x6x6", 1, "fails on the input 1x5x6x6:float32, in module 'conv'"),
        (f"{TINY} -i 1x3", 1, "Give each of its inputs in --input"),
        ("tiny.pth -i 1x3x6x6", 1, "state dict, but no model"),
        ("models.py:Text -i 1x3 -w tiny.pth", 1, "missing keys: embed.weight"),
        ("models.py:Branching -i 1x3x6x6", 1, "--keep-branches"),
        (f"{TINY} --stop-at nowhere", 1, "--stop-at names 'nowhere'"),
        (f"{TINY} --tolerance 0", 1, "does not match"),
        (f"{TINY} --samples absent.npy", 1, "Cannot read absent.npy"),
        ("models.py:custom -i 1x3", 1, "--no-verify"),
        ("models.py:Interrupted -i 1x3x6x6", 130, "Interrupted"),
        (f"{TINY} --report absent/map.csv", 1, "absent/map.csv: its folder does not exist"),
        (f"{TINY} --report map.pdf", 2, ".html"),
        (f"{TINY} -o ./", 2, "Give a stem"),
        (f"{TINY} --target tpu", 2, "invalid choice"),
        (f"{TINY} --weights-key model", 2, "--weights-key needs --weights"),
        (f"{TINY} --mean nan", 2, "not a number"),
        (f"{TINY} --substitute magic", 2, "Unknown substitution"),
        (f"{TINY} --runtime magic", 2, "invalid choice"),
        (f"{TINY} -t dpu:size=3", 2, "Choose one of: arch"),
        (f"{TINY} -t dpu:arch=B7", 2, "B7"),
        ("models.py:Tiny", 2, "--input"),
    ],
)
def test_a_failure_names_its_cause_and_changes_no_file(cli, monkeypatch, words, status, cause):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    checkpoint()
    Path("net.prototxt").write_text("earlier")
    before = folder()
    ran = cli(f"convert -o net --report map.csv --json {words}", status)
    assert cause in ran.err
    assert cause in ran.json["error"]["message"] and not ran.json["ok"]
    assert folder() == before


def test_a_full_disk_is_told_by_the_real_names(cli, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pytorch_to_caffe.backend.files.write_net", fail)
    assert "net.prototxt, net.caffemodel: No space left" in cli(f"convert {TINY} -o net", 1).err
    assert list(folder()) == ["models.py"]


def test_traceback_on_request(cli):
    assert "models.py" in cli("check models.py:Tiny -i 1x5x6x6 --traceback", 1).err


def test_check(cli):
    branching = "check models.py:Branching -i 1x3x6x6"
    (blocker,) = cli(f"{branching} --json", 1).json["error"]["blockers"]
    assert "models.py:" in blocker["location"] and "--stop-at" in blocker["remedy"]
    option = next(remedy for remedy in blocker["remedies"] if remedy["kind"] == "set_option")
    assert (blocker["code"], option["option"], option["value"]) == ("branch", "keep_branches", True)
    assert "frozen" in cli(f"{branching} --keep-branches").out
    assert "conv 1x4x4x4" in cli(f"{branching} --stop-at conv").out
    assert "--stop-at norm" in cli("""check 'models.py:Tiny("Tanh")' -i 1,3,6,6 -t dpu""", 1).err
    assert "CPU 1     conv2d: " in cli("check 'torch.nn:Conv2d(3, 4, 17)' -i 1,3,20,20 -t dpu").out
    assert list(folder()) == ["models.py"]


def test_a_substitution_is_held_to_its_own_limit(cli):
    model = """'models.py:Tiny(act="ReLU6")' -i 1x3x6x6 --substitute relu6_as_relu"""
    for limit in ("0.001", "relu6_as_relu=0.001"):
        ran = cli(f"convert {model} -o net --max-change {limit}", 1)
        assert "--max-change" in ran.err and "limit 1.0e-03, which fails" in ran.out
    assert list(folder()) == ["models.py"]
    verification = cli(f"convert {model} -o net --max-change 1 --json").json["verification"]
    assert verification["error"] > 1e-3 and Path("net.caffemodel").exists()
    assert [link["measure"] for link in verification["links"]] == ["error", "change", "error"]
    cli(f"convert {TINY} --substitute relu6_as_relu --tolerance 0 -o net", 1)  # none was made


@pytest.mark.parametrize("words", ["convert --help", "convert m:f -i 1 -o n -t tpu", "chek"])
def test_help_and_mistakes_are_answered_without_pytorch(words):
    command = [sys.executable, "-X", "importtime", "-m", "pytorch_to_caffe", *words.split()]
    ran = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "argparse" in imported and not {"torch", "numpy"} & imported
    assert ran.returncode == (0 if "--help" in words else 2)


def test_custom_layers_are_written_unverified(cli):
    assert "Verified  no" in cli("convert models.py:custom -i 1x3 -o net --no-verify").out
    assert "layer type Own" in cli("verify models.py:custom net -i 1x3", 1).err


def test_opencv_judges_its_own_target(cli):
    assert (
        cli(f"convert {TINY} -t opencv -o net --json").json["verification"]["runtime"] == "opencv"
    )


def test_calibration_prototxt(cli):
    flags = "--calibration-list images.txt --calibration-mean 104,117,123 --calibration-batch 4"
    cli(f"convert {TINY} -t dpu -o net {flags}")
    source = read_prototxt("net.calibration.prototxt").layer[0]
    assert (source.image_data_param.source, source.image_data_param.batch_size) == ("images.txt", 4)
    assert source.transform_param.mean_value == [104, 117, 123]


@pytest.mark.parametrize(
    ("flags", "layer"),
    [
        ("", "mix"),
        ("--no-optimize --input-name in --output-name out", "mix"),
        ("--classic-names --name n", "n_conv_2"),
        ("--classic-names --name n --optimize", "n_conv_2"),
    ],
)
def test_verify_names_a_damaged_layer_however_the_files_were_made(cli, flags, layer):
    cli(f"convert {TINY} -o net {flags}")
    assert not cli(f"verify {TINY} net --json").json["warnings"]
    net = read_net("net.prototxt", "net.caffemodel")
    net.weights[layer][0] = net.weights[layer][0] * 2
    write_net(net, caffemodel="damaged.caffemodel")
    out = cli(f"verify {TINY} net.prototxt damaged.caffemodel --layers", 1).out
    assert f"layer '{layer}', in module 'mix'" in out and "Cosine" in out


def test_verify_finds_the_names_of_outputs(cli):
    cli("convert models.py:Pair -i 1x3x6x6 -o net --output-name b --output-name a")
    outputs = cli("verify models.py:Pair net -i 1x3x6x6 --json").json["net"]["outputs"]
    assert [blob["name"] for blob in outputs] == ["b", "a"]


def test_verify_refuses_absent_and_damaged_files(cli):
    assert "Cannot read net.prototxt" in cli(f"verify {TINY} net", 1).err
    cli(f"convert {TINY} -o net")
    Path("net.caffemodel").write_bytes(Path("net.caffemodel").read_bytes()[:200])
    assert "net.caffemodel" in cli(f"verify {TINY} net", 1).err


def test_dumps_with_infinities_are_valid_json(cli):
    cli(f"convert {TINY} -o net")
    np.save("x.npy", np.ones((1, 3, 6, 6)))
    Path("dumps").mkdir()
    np.save("dumps/mix.npy", np.full((1, 4, 4, 4), np.inf))
    assert "--samples" in cli(f"verify {TINY} net --dumps dumps", 1).err
    document = cli(f"verify {TINY} net --dumps dumps --samples x.npy --json", 1).json
    first = document["verification"]["first_divergence"]
    assert (first["blob"], first["error"]) == ("mix", None)


def test_a_refusal_is_short_and_the_json_complete(cli):
    Path("deep.py").write_text(
        "from torch import nn\nnet = nn.Sequential(*(nn.Tanh() for _ in range(40)))"
    )
    ran = cli("check deep.py:net -i 1x3x4x4 -t dpu --json", 1)
    assert len(ran.json["error"]["blockers"]) == 40 and len(ran.err.splitlines()) < 15


def test_report(cli):
    Path("times.csv").write_text("layer,ms\nconv,1.5\nhead,2.25\n")
    assert "3.75" in cli(f"report {TINY} --timings times.csv --depth 1").out
    assert "head" in cli(f"report {TINY} --format csv --by module --no-verify").out
    assert "head" in str(cli(f"report {TINY} --json").json["report"])
    cli(f"report {TINY} -o map.json")
    assert json.loads(Path("map.json").read_text())
    cli(f"report {TINY} -o map.csv --timings absent.csv", 1)
    assert not Path("map.csv").exists()


def test_names_stay_text(cli):
    ran = cli("convert models.py:odd_names -i 1x3x6x6 -o net --layers --name '[bold]\a'")
    failed = cli("check models.py:odd_names -i 1x5x6x6", 1)
    for text in (ran.out, failed.err):
        assert r"[red]a[/x]:smile:\x1b[2J" in text and "\x1b" not in text
    assert r"[bold]\x07" in ran.out


def test_progress_shows_on_a_terminal_only(cli, monkeypatch):
    assert cli(f"convert {TINY} -o net").err == ""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    ran = cli(f"convert {TINY} -o net --json")
    assert "Verifying" in ran.err and ran.json["ok"]


def test_ops(cli, monkeypatch):
    rows = [catalog.Support("relu", True, ""), catalog.Support("nonzero", False, "[no] shape")]
    monkeypatch.setattr(catalog, "support", {"dpu": rows}.get)
    monkeypatch.setattr(catalog, "markdown_table", lambda: "| [table] |\n")
    out = cli("ops --target dpu").out
    assert "[no] shape" in out and "dpu supports 1 of 2" in out
    assert cli("ops -t dpu --json").json["operators"][0]["operator"] == "relu"
    assert cli("ops --markdown").out == "| [table] |\n"


def test_install_caffe_finds_the_installed_one(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTORCH_TO_CAFFE_CACHE", str(tmp_path))
    CAFFE.home.mkdir()
    (CAFFE.home / "ready").touch()
    assert cli("install caffe --json").json["folder"] == str(CAFFE.home)


def test_stdout_of_the_process_is_one_json_document(cli):
    words = "-m pytorch_to_caffe convert models:Noisy -i 1x3x6x6 -o net --json"
    ran = subprocess.run([sys.executable, *words.split()], capture_output=True, text=True)
    assert json.loads(ran.stdout)["files"]["caffemodel"] == "net.caffemodel"
    assert "from Python" in ran.stderr and "from native code" in ran.stderr


@pytest.mark.parametrize(
    "words",
    [
        f"report {TINY} --timings kept.csv -o kept.csv",
        f"report {TINY} --timings kept.csv -o link.csv",
        f"report {TINY} --timings link.csv -o hard.csv",
        f"report {TINY} -o models.py --format csv",
        "report models:Tiny -i 1x3x6x6 -o ./models.py --format csv",
        "report models.py:Tiny -i x=kept.csv:float32 -o kept.csv",
        f"report {TINY} --dumps folder -o folder/conv.txt",
        f"report {TINY} --samples folder -o folder/below/a.png --format html",
        f"convert {TINY} -o net --calibration-list folder/conv.txt --report folder/conv.txt",
        f"convert {TINY} -o kept -w kept.caffemodel",
        "convert net.prototxt -w kept.caffemodel -o kept",
    ],
)
def test_no_output_replaces_an_input(cli, words):
    Path("folder/below").mkdir(parents=True)
    for name in ("kept.csv", "kept.caffemodel", "folder/conv.txt", "folder/below/a.png"):
        Path(name).write_text("layer,ms\nconv,1\n")
    Path("link.csv").symlink_to("kept.csv")
    Path("hard.csv").hardlink_to("kept.csv")
    before = folder()
    assert "would replace the input" in cli(words, 1).err
    assert folder() == before


def test_a_fault_of_ours_is_not_blamed_on_the_model(cli, monkeypatch):
    def export(model, args, **_):
        with model.conv.register_forward_pre_hook(lambda *_: {}["oops"]):
            model(*args)

    monkeypatch.setattr("pytorch_to_caffe.cli.job.export", export)
    error = cli(f"check {TINY} --json", 1).json["error"]
    assert error["internal"] and "no fault of the model: KeyError" in error["message"]


@pytest.mark.parametrize(
    ("setting", "typed"),
    [
        (Setting("stop_at", ["a.0", "it's"]), """--stop-at a.0 --stop-at 'it'"'"'s'"""),
        (Setting("stop_at", [...]), "--stop-at MODULE"),
        (Setting("optimize", False), "--no-optimize"),
        (Setting("mean", [1, 2.5]), "--mean 1,2.5"),
        (Setting("converters"), "converters"),
    ],
)
def test_a_setting_is_shown_as_it_is_typed(setting, typed):
    assert flag_style(setting) == typed


def test_a_module_named_like_an_option_stays_as_it_is(cli):
    assert "'keep_branches=True'" in cli(f"check {TINY} --stop-at keep_branches=True", 1).err


def test_images(cli):
    model = checkpoint()
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    Path("my photos").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(f"my photos/{number}.PNG")
    words = "convert models.py:Tiny -w tiny.pth -i 'my photos/0.PNG' --samples 'my photos' -o net"
    raw = pixels.transpose(0, 3, 1, 2).astype(np.float32)
    for flag, fed in [("", raw), ("--preprocess-outside", raw / 255)]:
        document = cli(f"{words} --scale 1/255 {flag} --json").json
        assert document["verification"]["samples"] == 3
        assert_close(in_real_caffe("net", "head", data=fed), model(torch.tensor(raw) / 255))
    ran = cli("check models.py:Tiny -i 'my photos:2x3x4x4' --json").json
    assert ran["net"]["inputs"][0]["shape"] == [2, 3, 4, 4] and "--" in ran["warnings"][0]
    words = "convert models.py:Tiny -i 1x3x6x6 -t dpu -o net --calibration-list 'my photos'"
    assert "set --scale to 1/255" in cli(words, 1).err
    cli(f"{words} --scale 1/255")
    source = read_prototxt("net.calibration.prototxt").layer[0].image_data_param.source
    assert len(Path(source).read_text().splitlines()) >= 3
    assert "--crop is larger than --resize" in cli(f"check {TINY} --crop 9 --resize 8", 2).err


@pytest.mark.parametrize("head", [{}, {"head.weight": torch.ones(7, 4, 1, 1)}])
def test_weights_that_are_not_read_may_be_absent_or_of_another_shape(cli, head):
    model = checkpoint()
    body = {key: value for key, value in model.state_dict().items() if "head" not in key}
    torch.save(body | head, "body.pth")
    assert "head.bias" in cli(f"convert {TINY} -w body.pth -o net", 1).err
    assert "does not read them: " in cli(f"convert {TINY} -w body.pth -o net --stop-at mix").out
    x = torch.randn(1, 3, 6, 6)
    expected = model.mix(model.act(model.norm(model.conv(x * 9))))
    assert_close(in_real_caffe("net", "mix", data=x.numpy()), expected)


def test_deploy_and_then_verify_and_report_the_folder(cli):
    model = checkpoint()
    gated = "models.py:Gated -w tiny.pth"
    ran = cli(f"deploy {gated} -i 1x3x6x6 -t dpu:arch=B2304 --scale 1/255 -o out")
    assert "1 net and" in ran.out and "Wrote     out" in ran.out
    pixels = torch.rand(1, 3, 6, 6) * 255
    (got,) = p2c.SavedDeployment("out").run(pixels.numpy())
    assert_close(got, model(pixels / 255).sigmoid())

    assert cli("verify out --json").json["deployment"]["outputs"][0]["name"] == "scores"
    assert cli(f"verify {gated} out --json").json["verification"]["samples"] == 2
    cli("verify models.py:Gated out/manifest.json", 1)  # other weights
    assert "host" in cli("report out --by step --no-verify").out
    assert "takes no --target" in cli("verify out -t nnie", 2).err
    before = folder()
    assert "replace the input" in cli("report out -o out/manifest.json", 1).err
    assert "replace the input" in cli(f"deploy {gated} -i out/reference.npz -o out", 1).err
    cli(f"deploy {gated} -i 1x3x6x6 -t dpu -o out --tolerance 0", 1)
    assert folder() == before


def test_int8_is_simulated_tuned_and_held_to_a_threshold(cli):
    np.save("data.npy", np.random.default_rng(0).normal(size=(48, 3, 6, 6)))
    chip = "'torch.nn:Conv2d(3, 40, 3)' -i 1x3x6x6 -t dpu --calibration data.npy"
    share = cli(f"simulate {chip} --json").json["int8"]["agreement"][0]["value"]
    assert 0.5 < share < 1
    assert "--tune-int8" in cli(f"convert {chip} -o net --min-agreement 100%", 1).err
    assert "below" in cli(f"deploy {chip} -o out --min-agreement 1", 1).err
    assert sorted(folder()) == ["data.npy", "models.py"]
    assert "Per-pixel agreement" in cli(f"deploy {chip} -o out --min-agreement {share - 0.1}").out
    document = cli(f"convert {chip} -o net --tune-int8 --report map.json --json").json
    assert document["tuning"]["fitted_on"] > 1 and document["int8"]["layers"]
    assert json.loads(Path("map.json").read_text())["agreement"]
    assert cli(f"convert {chip} -o net --no-simulate-int8 --json").json["int8"] is None
    gated = "models.py:Gated -i 1x3x6x6 -t dpu --calibration data.npy"
    assert "Signal to noise" in cli(f"simulate {gated}").out


def test_dumps_against_the_simulation(cli):
    np.save("data.npy", np.random.default_rng(0).normal(size=(12, 3, 6, 6)))
    x, model = torch.randn(1, 3, 6, 6), load_model("models.py:Tiny").module
    np.save("x.npy", x)
    data = list(torch.tensor(np.load("data.npy")).float().split(1))
    (right,) = p2c.export(model, x, target="dpu").simulate_int8(data).run(x)
    Path("dumps").mkdir()
    words = f"simulate {TINY} -t dpu --calibration data.npy --dumps dumps --samples x.npy"
    np.save("dumps/head.npy", right)
    assert "Rounding explains" in cli(words).out
    np.save("dumps/head.npy", -right)
    assert "does not explain" in cli(words, 1).err
