import argparse
import collections
import datetime
import pickle
import re
import sys
import tarfile
import types
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from torch.ao import quantization
from torch.package import PackageExporter

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli.loading import LoadError, load_model, load_weights
from pytorch_to_caffe.cli.loading.files import read_weights
from tests.support import assert_close, vary_norms

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch calls half of these formats old

X = torch.linspace(-1, 1, 108).reshape(1, 3, 6, 6)


def tiny(width=4):
    return vary_norms(
        nn.Sequential(nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), nn.ReLU()).eval()
    )


def save_package(model, path):
    with PackageExporter(str(path)) as package:
        package.extern("torch.**")
        package.save_text("notes", "about.txt", "not a pickle")
        package.save_pickle("my.models", "tiny", model)


def save_program(model, path):
    with path.open("wb") as file:
        torch.export.save(torch.export.export(model, (X,)), file)


def save_legacy(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)


SAVE_MODEL = {
    "traced": lambda model, path: torch.jit.trace(model, X).save(str(path)),
    "scripted": lambda model, path: torch.jit.script(model).save(str(path)),
    "pt2": save_program,
    "package": save_package,
    "whole": torch.save,
    "whole legacy": save_legacy,
    "whole nested": lambda model, path: torch.save({"model": model, "ema": None}, path),
    "whole parallel": lambda model, path: torch.save(nn.DataParallel(model), path),
    "plain pickle": lambda model, path: path.write_bytes(pickle.dumps(model)),
}
SAVE_STATE = {"zip": torch.save, "legacy": save_legacy, "safetensors": save_file}


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.bin"


def failure(load, *args, **kwargs):
    with pytest.raises(LoadError) as caught:
        load(*args, **kwargs)
    return re.sub(r"\S*saved\.bin", "FILE", str(caught.value))  # its folder has the test's name


def load_whole(model, path, **options):
    weights = load_weights(model, path, **options)
    weights.require(model.state_dict())
    return weights


def assert_loaded(original, path, **options):
    model = tiny()
    weights = load_whole(model, path, **options)
    assert torch.equal(model(X), original(X))
    return weights


@pytest.mark.parametrize("kind", SAVE_MODEL)
def test_saved_model(kind, path):
    model = tiny()
    SAVE_MODEL[kind](model, path)
    assert "--trust" in failure(load_model, str(path))
    if kind.startswith("whole"):
        assert_loaded(model, path)
    else:
        assert "--trust" in failure(load_whole, tiny(), path)

    loaded = load_model(str(path), trust=True).module
    assert_close(loaded(X).detach().numpy(), model(X))
    assert p2c.export(loaded, X).verify().ok
    assert_loaded(model, path, trust=True)

    path.write_bytes(path.read_bytes()[:-40])
    assert "truncated" in failure(load_model, str(path), trust=True)


def test_exported_program_keeps_module_paths_and_exports_from_python(path):
    save_program(tiny(), path)
    paths = p2c.export(load_model(str(path), trust=True).module, X).name_map.keys()
    # Older releases of PyTorch cannot always rebuild the modules of a loaded program.
    assert {"0", "1", "2"} <= paths or (torch.__version__ < "2.13" and paths == {""})
    with path.open("rb") as file:
        module = torch.export.load(file).module()
    modes = [part.training for part in module.modules()]
    assert p2c.export(module, X).verify().ok
    assert [part.training for part in module.modules()] == modes


@pytest.mark.parametrize("model", [nn.BatchNorm2d(3), nn.Dropout()])
def test_exported_program_in_training_mode(model, path):
    save_program(model, path)
    assert "model.eval()" in failure(load_model, str(path), trust=True)


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [torch.save, save_legacy, SAVE_MODEL["plain pickle"]])
def test_no_code_runs_without_trust(save, path):
    marker = path.with_name("marker")
    save({"state_dict": tiny().state_dict(), "extra": Toucher(marker)}, path)
    if save is SAVE_MODEL["plain pickle"]:
        assert "--trust" in failure(load_whole, tiny(), path)
    else:
        load_whole(tiny(), path)
    assert "--trust" in failure(load_model, str(path))
    assert not marker.exists()
    load_weights(tiny(), path, trust=True)
    assert marker.exists()


def test_several_models_need_a_key(path):
    torch.save({"small": tiny(2), "large": tiny(8)}, path)
    assert "'small', 'large'. Choose one with --model-key" in failure(
        load_model, str(path), trust=True
    )
    assert load_model(str(path), "large", trust=True).module(X).shape[1] == 8
    assert "'small', 'large'" in failure(load_model, str(path), "huge", trust=True)


def test_pickled_class_that_is_gone(path, monkeypatch):
    with monkeypatch.context() as patch:
        gone = type("Gone", (nn.Module,), {"__module__": __name__})
        patch.setattr(sys.modules[__name__], "Gone", gone, raising=False)
        torch.save(gone(), path)
    message = failure(load_model, str(path), trust=True)
    assert "Gone" in message and "PYTHONPATH" in message


def zip_of(*names):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(f"model/{name}", "x")

    return write


def write_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("sys_info"))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no saved model"),
        (lambda path: path.mkdir(), "Cannot read"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("<html>"), "no format"),
        (lambda path: path.write_text("version https://git-lfs.github.com"), "git lfs pull"),
        (lambda path: torch.save(tiny().state_dict(), path), "a state dict, but no model"),
        (lambda path: torch.save([1], path), "a list, but no model"),
        (write_tar, "old tar format"),
        (zip_of("constants.pkl", "code/__torch__/torch/backends/_nnapi/prepare.py"), "NNAPI"),
        (zip_of("data/aotinductor/model/model.so"), "AOTInductor"),
        (zip_of("photo.jpg"), "no format"),
    ],
)
def test_files_that_hold_no_model(write, cause, path):
    write(path)
    assert cause in failure(load_model, str(path))


def test_callables(tmp_path):
    assert load_model("torch.nn:Conv2d(3, 5, kernel_size=(1, 2))").module.weight.shape == (
        5,
        3,
        1,
        2,
    )
    (tmp_path / "loading_neighbour.py").write_text("WIDTH = 7")
    (tmp_path / "json.py").write_text(
        "from torch import nn\n"
        "from loading_neighbour import WIDTH\n"
        "def make(outputs=2): return nn.Linear(WIDTH, outputs)\n"
        "ready = make(9)\n"
    )
    for name, outputs in [("make", 2), ("make(outputs=4)", 4), ("ready", 9)]:
        assert load_model(f"{tmp_path}/json.py:{name}").module.weight.shape == (outputs, 7)
    assert hasattr(sys.modules["json"], "dumps")


def test_a_callable_draws_the_same_weights_each_time():
    first, second = (load_model("torch.nn:Linear(2, 2)").module for _ in range(2))
    assert torch.equal(first.weight, second.weight)


@pytest.mark.parametrize(
    ("reference", "source", "cause"),
    [
        ("no_such_package:make", "", "No module named 'no_such_package'"),
        ("torch.nn:Nothing", "", "no attribute 'Nothing'"),
        ("torch.nn:Linear", "", "required positional"),
        ("torch.nn:Linear(size, 2)", "", "literals"),
        ("torch.nn:Linear(1, 2", "", "literals"),
        ("torch.nn:Linear(1)(2)", "", "literals"),
        ("torch:zeros(1)", "", "returned a Tensor"),
        ("absent.py:make", "", "Cannot read absent.py"),
        ("net.py", "", "file.py:callable"),
        ("net.py:make", "def make(:", "SyntaxError"),
        ("net.py:make", "raise SystemExit(0)", "__main__"),
    ],
)
def test_bad_callables(reference, source, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(source)
    assert cause in failure(load_model, reference)


@pytest.mark.parametrize("prefix", ["", "module.", "model._orig_mod."])
@pytest.mark.parametrize("kind", SAVE_STATE)
def test_state_dicts(kind, prefix, path):
    model = tiny()
    SAVE_STATE[kind](model.state_dict(prefix=prefix), path)
    assert assert_loaded(model, path).prefix == prefix


@pytest.mark.parametrize("kind", SAVE_STATE)
def test_truncated_state_dicts(kind, path):
    SAVE_STATE[kind](tiny().state_dict(), path)
    whole = path.read_bytes()
    for size in range(40, len(whole), 29):
        path.write_bytes(whole[:size])
        assert "truncated" in failure(load_whole, tiny(), path)


def test_a_changed_byte_is_noticed(path):
    model = tiny()
    torch.save(model.state_dict(), path)
    weight = model[0].weight.detach().numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weight, bytes([weight[0] ^ 1]) + weight[1:]))
    assert "CRC" in failure(load_whole, tiny(), path)


@pytest.mark.parametrize("key", ["state_dict", "model", "net", "model_state_dict", "my_own"])
def test_nested_state_dicts(key, path):
    model = tiny()
    others = {"epoch": 3, "loss": torch.ones(1), "optimizer": {"state": {0: {"step": X}}}}
    torch.save({**others, key: model.state_dict(prefix="module.")}, path)
    weights = assert_loaded(model, path)
    assert (weights.key, weights.warnings) == (key, [])


@pytest.mark.parametrize(
    "checkpoint",
    [
        lambda last, ema: {"model": last, "ema": ema},  # YOLOv5
        lambda last, ema: {"model": ema, "ema": None},  # the same, stripped
        lambda last, ema: {"model": state(last), "ema": {"module": state(ema), "updates": 9}},
        lambda last, ema: {"state_dict": state(last), "state_dict_ema": state(ema)},  # timm
        lambda last, ema: {"params": state(last), "params_ema": without_counts(state(ema))},
        lambda last, ema: {"model": state(last), "model_ema": state(ema, "module.", "n_averaged")},
        lambda last, ema: state(last) | state(ema, "ema.", "ema.decay"),
        lambda last, ema: {"ema": state(last, "online_model.") | state(ema, "ema_model.", "step")},
        lambda last, ema: {  # MMEngine swaps them
            "state_dict": state(ema),
            "ema_state_dict": state(last, "module.", "steps"),
        },
    ],
)
def test_the_moving_average_is_preferred(checkpoint, path):
    average = tiny()
    torch.save(checkpoint(tiny(), average), path)
    assert_loaded(average, path)


def state(model, prefix="", *counters):
    return model.state_dict(prefix=prefix) | dict.fromkeys(counters, torch.tensor(9))


def without_counts(weights):
    return {key: value for key, value in weights.items() if "num_batches" not in key}


def test_choice_among_state_dicts(path):
    model, average = tiny(), tiny()
    torch.save({"ema": {"module": average.state_dict()}, "model": model.state_dict()}, path)
    assert "'model' fit too" in assert_loaded(average, path).warnings[0]
    assert not assert_loaded(model, path, key="model").warnings


@pytest.mark.parametrize("extra", [{}, {"args": argparse.Namespace()}])
@pytest.mark.parametrize("version", ["2.6.0", "2.9.1+cpu"])
def test_before_pytorch_2_10_every_pickle_needs_trust(version, extra, path, monkeypatch):
    model = tiny()
    torch.save({"model": model.state_dict(), **extra}, path)
    monkeypatch.setattr(torch, "__version__", version)
    assert re.search("reads none safely.*--trust.*2.10", failure(load_whole, tiny(), path))
    assert_loaded(model, path, trust=True)
    save_file(model.state_dict(), path)
    assert_loaded(model, path)


@pytest.mark.parametrize("engine", ["qnnpack", "fbgemm"])
def test_frozen_observers_stay_frozen(engine, path):
    def prepared():
        model = nn.Sequential(quantization.QuantStub(), nn.Conv2d(3, 4, 3))
        model.qconfig = quantization.get_default_qat_qconfig(engine)
        return quantization.prepare_qat(model)

    trained, frozen = prepared(), prepared().apply(quantization.disable_observer).eval()
    trained(X)
    torch.save(trained.state_dict(), path)
    load_whole(frozen, path)
    trained.apply(quantization.disable_observer).eval()
    assert torch.equal(frozen(9 * X), trained(9 * X))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [True, False])
def test_objects_beside_the_weights_need_no_trust(zipped, protocol, path):
    model, loop = tiny(), {}
    loop["again"] = loop
    extras = {
        "args": argparse.Namespace(folder=path, rate=np.float32(0.1), act=torch.relu),
        "best": np.mean([0.2, 0.5]),
        "history": collections.defaultdict(list, loss=collections.deque([1, 2])),
        "others": [np.arange(3), {1, 2}, datetime.date(2020, 1, 2), loop, Exception("x"), b"\xff"],
    }
    content = {**extras, "model": model.state_dict(keep_vars=True)}
    torch.save(content, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert not assert_loaded(model, path).warnings


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("base", [object, dict, list, nn.Identity])
def test_objects_of_an_absent_trainer_do_not_block_the_weights(base, trust, path, monkeypatch):
    model, average = tiny(), tiny()
    with monkeypatch.context() as patch:
        home = types.ModuleType("absent_trainer")
        home.Log = type("Log", (base,), {"__module__": home.__name__})
        patch.setitem(sys.modules, home.__name__, home)
        log = home.Log()
        log.epoch = 3
        torch.save({"log": log, "model": model.state_dict(), "ema": average}, path)
    assert_loaded(model, path, trust=trust, key="model")
    assert_loaded(average, path, trust=trust)


def test_inert_reading_gives_what_torch_does(path):
    base, marked = torch.randn(4, 6), torch.randn(2)
    marked.note = "kept by PyTorch"
    tensors = {
        "view": base[1:, ::2].t(),
        "half": base.bfloat16(),
        "scalar": torch.tensor(3),
        "empty": torch.ones(0, 2),
        "untyped": torch.tensor([7, 9], dtype=torch.uint16),
        "marked": marked,
        "int8": torch.quantize_per_channel(
            base, torch.ones(4) / 9, torch.zeros(4).long(), 0, torch.qint8
        ),
    }
    torch.save({**tensors, "args": argparse.Namespace()}, path)
    read = read_weights(path, trust=False)
    for key, tensor in tensors.items():
        assert read[key].dtype == tensor.dtype and torch.equal(read[key], tensor)


class Scaled(torch.Tensor):
    pass


def test_a_weight_that_is_an_object_needs_trust(path):
    state = tiny().state_dict()
    torch.save({**state, "0.bias": state["0.bias"].as_subclass(Scaled)}, path)
    assert re.search("0.bias as a pickled .*Scaled.*--trust", failure(load_whole, tiny(), path))


@pytest.mark.parametrize("own", ["model.", ""])
@pytest.mark.parametrize("key", ["state_dict.avg", "avg", "avg.", "avg.module"])
def test_choice_by_prefix(key, own, path):
    model, average = tiny(), tiny()
    state = average.state_dict(prefix="avg.module.") | model.state_dict(prefix=own)
    torch.save({"state_dict": state}, path)
    assert "'state_dict.avg.module' fit too" in assert_loaded(model, path).warnings[0]
    assert not assert_loaded(average, path, key=key).warnings
    assert "'state_dict.avg.module'" in failure(load_whole, tiny(), path, key="av")


def test_keys_that_do_not_fit(path):
    model = tiny()
    state = model.state_dict()
    torch.save({key: value for key, value in state.items() if key != "0.bias"}, path)
    assert "missing keys: 0.bias" in failure(load_whole, tiny(), path, allow_surplus=True)
    torch.save({**state, "aux.weight": X}, path)
    assert "surplus keys, which the model lacks: aux.weight" in failure(load_whole, tiny(), path)
    assert "aux.weight" in assert_loaded(model, path, allow_surplus=True).warnings[0]
    assert "0.bias ([4] in the file, [5] in the model)" in failure(load_whole, tiny(5), path)
    torch.save({**state, "1.running_mean": torch.zeros(9)}, path)
    assert "1.running_mean" in failure(load_whole, tiny(), path)
    torch.save({"epoch": 3}, path)
    assert "no state dict" in failure(load_whole, tiny(), path)


def test_keys_that_may_be_absent(path):
    def tied():
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        model[1].weight = model[0].weight
        return model

    original, copy = tied(), tied()
    save_model(original, str(path))
    load_weights(copy, path)
    assert torch.equal(copy[1].weight, original[1].weight)

    model = tiny()
    torch.save({k: v for k, v in model.state_dict().items() if "num_batches" not in k}, path)
    assert_loaded(model, path)


def test_modules_get_their_saved_version_or_else_their_own(path):
    class Versioned(nn.Linear):
        _version = 5

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.loaded = metadata["version"]
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    model = Versioned(2, 2)
    save_file(model.state_dict(), path)
    load_weights(model, path)
    assert model.loaded == 5
    torch.save(nn.DataParallel(nn.Linear(2, 2)).state_dict(), path)
    load_weights(model, path)
    assert model.loaded == 1


def test_safetensors_is_optional(path, monkeypatch):
    save_file(tiny().state_dict(), path)
    monkeypatch.setitem(sys.modules, "safetensors.torch", None)
    assert "pytorch_to_caffe[safetensors]" in failure(load_whole, tiny(), path)
