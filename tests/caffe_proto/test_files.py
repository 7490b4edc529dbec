"""Writing is all or nothing, and reading refuses damage."""

import copy
import hashlib
import itertools
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import FormatError, load_schema, read_net, transaction
from tests.support import saved

SCRIPT = """
import sys, torch, pytorch_to_caffe as p2c
from sweeps.programs import Program
torch.manual_seed(0)
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    model = nn.Sequential(nn.Conv2d(2, 3, 1), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    return model, *saved(p2c.export(model, torch.randn(1, 2, 2, 2)), tmp_path_factory.mktemp("net"))


def test_the_streamed_bytes_are_protobufs_own(files):
    model, prototxt, caffemodel = files
    message = load_schema().NetParameter.FromString(caffemodel.read_bytes())
    assert [layer.type for layer in message.layer] == [
        "Input",
        "Convolution",
        "ReLU",
        "InnerProduct",
    ]
    assert np.array_equal(message.layer[3].blobs[0].data, model[3].weight.detach().flatten())
    assert np.array_equal(read_net(prototxt, caffemodel).weights["0"][0], model[0].weight.detach())


def test_every_cut_of_a_caffemodel_is_refused(files, tmp_path):
    _, prototxt, caffemodel = files
    whole = caffemodel.read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(FormatError, match="cut"):
            read_net(prototxt, tmp_path / "cut")


@given(which=st.integers(0, 1), place=st.floats(0, 0.999), byte=st.integers(0, 255))
def test_a_changed_byte_is_read_or_refused(files, which, place, byte):
    paths = list(files[1:])
    data = bytearray(paths[which].read_bytes())
    data[int(place * len(data))] = byte
    paths[which] = paths[which].with_suffix(".damaged")
    paths[which].write_bytes(data)
    try:
        assert len(read_net(*paths).message.layer) > 0
    except FormatError as error:
        assert ".damaged" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no layers"),
        (b'layer { name: "a"', "not a whole prototxt"),
        (b"layer { colour: 1 }", "colour"),
        (b'layer { name: "a" type: "ReLU" bottom: "x" }', "nothing writes"),
        (b"\xff\xfe", "not UTF-8"),
    ],
)
def test_damaged_prototxt(files, text, message, tmp_path):
    (tmp_path / "p").write_bytes(text)
    with pytest.raises(FormatError, match=message):
        read_net(tmp_path / "p", files[2])


@pytest.mark.parametrize("on_limit", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_an_interrupted_save_leaves_earlier_files_whole(on_limit, tmp_path):
    paths = tmp_path / "p", tmp_path / "m"
    for path in paths:
        path.write_text("earlier")
    script = f"""{SCRIPT}
import resource, signal
result = p2c.export(torch.nn.Linear(300, 300), torch.ones(1, 300))
signal.signal(signal.SIGXFSZ, signal.{on_limit})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
result.save(*sys.argv[1:])
"""
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert [path.read_text() for path in paths] == ["earlier"] * 2
    if on_limit == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "SaveError: Cannot write" in done.stderr
        assert set(tmp_path.iterdir()) == set(paths)


def test_the_same_model_gives_the_same_bytes(tmp_path, monkeypatch):
    script = f"""{SCRIPT}
for seed in range(1, 12):
    program = Program(seed)
    stem = f"{{sys.argv[1]}}/{{seed}}"
    p2c.export(program, program.inputs()).save(stem + ".p", stem + ".m")
"""
    digests = []
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
        digests.append(
            {path: hashlib.sha256(path.read_bytes()).digest() for path in tmp_path.iterdir()}
        )
    assert digests[0] == digests[1] and len(digests[0]) == 22


def three_convolutions(export):
    model, x = nn.Sequential(*(nn.Conv2d(2, 2, 1) for _ in range(3))), torch.randn(1, 2, 3, 3)
    result = export(model, x, optimize=False, output_names=["y"])
    return result, result.net if export is p2c.export else p2c.log.cnet.net


def rename(net):
    net.layer[-1].name = "other"


def swap(net):
    net.layer[-1].name, net.layer[-2].name = net.layer[-2].name, net.layer[-1].name


def rename_with_blobs(net):
    net.layer[-2].name = net.layer[-2].top[0] = net.layer[-1].bottom[0] = "other"


def replace_by_copies(net):
    copies = [copy.deepcopy(layer) for layer in net.layer]
    del net.layer[:]
    net.layer.extend(copies)


def insert_and_take_a_name(net):
    last = net.layer[-1]
    net.layer.insert(len(net.layer) - 1, type(last)(name=last.name, type="Dropout"))
    net.layer[-2].bottom[:] = net.layer[-2].top[:] = last.bottom
    last.name = "other"


@pytest.mark.parametrize("export", [p2c.export, p2c.trans_net])
@pytest.mark.parametrize(
    "edits",
    [
        [rename],
        [swap],
        [rename_with_blobs],
        [insert_and_take_a_name],
        [replace_by_copies],
        [replace_by_copies, rename],
        [swap, replace_by_copies, swap],
    ],
)
def test_a_layer_keeps_its_weights_through_edits(export, edits, tmp_path):
    result, net = three_convolutions(export)
    before = read_net(*saved(result, tmp_path))
    for edit in edits:
        edit(net)
    after = read_net(*saved(result, tmp_path))
    assert np.array_equal(weights_in_order(after), weights_in_order(before))


def weights_in_order(net):
    return [net.weights[layer.name][0] for layer in net.message.layer if "Conv" in layer.type]


def duplicate(net):
    net.layer[-1].name = net.layer[-2].name


def add_convolution(net):
    net.layer.add(name="new", type="Convolution", bottom=["y"], top=["z"])


@pytest.mark.parametrize(
    ("export", "edits", "message"),
    [
        (p2c.export, [duplicate], "2 layers are named"),
        (p2c.trans_net, [duplicate], "2 layers are named"),
        (p2c.export, [replace_by_copies, swap], "may own the weights of either"),
        (p2c.export, [add_convolution], "'new' has no weights"),
    ],
)
def test_an_edit_that_would_lose_weights_is_refused(export, edits, message, tmp_path):
    result, net = three_convolutions(export)
    for edit in edits:
        edit(net)
    with pytest.raises(p2c.ExportError, match=message):
        saved(result, tmp_path)
    assert not list(tmp_path.iterdir())


def test_deleting_the_owner_of_shared_weights_is_refused(tmp_path):
    conv = nn.Conv2d(32, 32, 3, padding=1)
    result = p2c.export(nn.Sequential(*[conv, nn.Tanh()] * 8), torch.randn(1, 32, 3, 3))
    del result.net.layer[1]
    with pytest.raises(p2c.ExportError, match="has no weights"):
        saved(result, tmp_path)


def replace_all(paths):
    with transaction() as saving:
        for path in paths:
            saving.draft(path).write_bytes(b"new")


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
def test_a_failure_between_renames_brings_the_earlier_files_back(
    error, failing, tmp_path, monkeypatch
):
    paths, turns = [tmp_path / name for name in "abc"], itertools.count()
    for path in paths[1:]:
        path.write_text("earlier")

    def or_fail(rename):
        def move(*args):
            assert len({path.read_text() for path in paths if path.exists()}) <= 1
            if next(turns) == failing:
                raise error
            return rename(*args)

        return move

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, or_fail(getattr(Path, name)))
    with pytest.raises(error):
        replace_all(paths)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        paths[1:], "earlier"
    )


def test_ctrl_c_waits_for_the_last_rename(tmp_path, monkeypatch):
    paths, replace = [tmp_path / name for name in "ab"], Path.replace
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Path, "replace", lambda *a: (replace(*a), signal.raise_signal(2)))
    with pytest.raises(KeyboardInterrupt):
        replace_all(paths)
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "new")
