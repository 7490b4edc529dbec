"""``make nnie`` and ``make rknn`` against stand-ins. The built-in runner computes the nets."""

import json
import re
import subprocess

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net
from tests.xmodel_reader import nets_of

from .chips import STAND_INS, assert_each_failure_is_clean, on_chip
from .support import SANITIZED, STRICT, assert_same, at_size, deployed, make, pixels_of, results

SIZE = 22, 26  # no row fills its stride
NUMBERS, PIXELS, YVU, VECTOR = 0, 1, 2, 4
CHIPS = {
    "nnie": ("nnie", "wk", ["nnie", "mpi", "securec", "VoiceEngine", "upvqe", "dnvqe"], ""),
    "rknn": ("rknn", "rknn", ["rknnrt"], ""),
    "rknn:chip=rv1106": ("rknn", "rknn", ["rknnmrt"], "-DBOARD_RKNN_NATIVE"),
}


def two_nets():
    def forward(m, x):
        a, b = F.relu(m.a(x)) / 4, m.b(x) / 4
        x = F.relu(m.c(a.sort(3).values) + m.d(b.sort(2).values))
        return m.e(x), m.fc(x.flatten(1))

    sizes = {"a": (3, 8, 3, 2), "b": (3, 8, 3, 2), "c": (8, 8, 3), "d": (8, 8, 3), "e": (8, 3, 3)}
    layers = {name: nn.Conv2d(*size) for name, size in sizes.items()}
    return Net(forward, fc=nn.Linear(8 * 8 * 10, 5), **layers).eval()


def normalization(folder, stem):
    """Read the mean and the scale from the files that the vendor's compiler gets."""
    if (folder / f"{stem}.mean.txt").exists():
        scale = re.search(r"\[data_scale\] (.*)", (folder / f"{stem}.cfg").read_text())[1]
        return np.loadtxt(folder / f"{stem}.mean.txt"), float(scale)
    for path in folder.glob("device.json"):
        if config := json.loads(path.read_text())["nets"][stem]:
            return np.array(config["mean_values"][0]), 1 / np.array(config["std_values"][0])
    return None


def compiled(folder, ending, image_type=PIXELS, run_mode=0):
    """Write the stand-in's file for each net, with the outputs reversed. Give the chip."""
    forward = p2c.SavedDeployment(folder).forward()

    def net(stem, step):
        inputs, outputs, stated = step["inputs"], step["outputs"][::-1], normalization(folder, stem)
        lines, shapes = [f"{stem} {run_mode} {len(inputs)} {len(outputs)}"], []
        for port in *inputs, *outputs:
            _, *shape = port["shape"]
            kind = image_type if stated and port in inputs else NUMBERS
            kind, shape = (VECTOR, [1, 1, *shape]) if len(shape) == 1 else (kind, shape)
            lines.append(" ".join(map(str, [port["blob"], kind, *shape])))
            shapes.append((shape[1] * 3 // 2, shape[2]) if kind == YVU else port["shape"])
        (folder / f"{stem}.{ending}").write_text("\n".join([*lines, "end\0"]))

        def compute(x, *others):
            if x.ndim == 2 and stated:
                x = cv2.cvtColor(x.astype("u1"), cv2.COLOR_YUV2BGR_NV21).transpose(2, 0, 1)[None]
            if stated:
                x = (x - stated[0][:, None, None]) * np.reshape(stated[1], (-1, 1, 1))
            fed = {p["blob"]: y.astype("f4") for p, y in zip(inputs, [x, *others], strict=True)}
            found = forward(stem, fed)
            return [found[port["blob"]] for port in outputs]

        return shapes[: len(inputs)], compute

    return on_chip({stem: net(stem, step) for stem, step in nets_of(folder).items()})


def build(folder, target, prefix="", flags=SANITIZED):
    name, _, libraries, defines = CHIPS[target]
    stand_in = "-c", STAND_INS / f"{name}.c", "-o", folder / "stand_in.o"
    subprocess.run([f"{prefix}gcc", *flags.split(), *defines.split(), *stand_in], check=True)
    for library in libraries:
        subprocess.run(["ar", "rcs", f"lib{library}.a", "stand_in.o"], cwd=folder, check=True)
    settings = f"CC={prefix}gcc", f"INCLUDES=-I{STAND_INS}", "LDFLAGS=-L."
    return make(folder, name, *settings, flags=flags)


@pytest.fixture(scope="module", params=CHIPS)
def board(request, images, tmp_path_factory):
    torch.manual_seed(0)
    folder, target = tmp_path_factory.mktemp("board"), request.param
    deployment = deployed(two_nets(), images, folder, (1, 3, *SIZE), target=target)
    assert [len(net.outputs) for net in deployment.nets] == [2, 2]
    build(folder, target).rename(folder / "checked")
    return folder, target, deployment, at_size(images, folder / "frames", SIZE)


def assert_right(lines, deployment, frames, tolerance):
    for line, frame in zip(lines, frames, strict=True):
        wanted = [x.flatten().tolist() for x in deployment.run(pixels_of(frame))]
        assert_same(list(line["outputs"].values()), wanted, tolerance)


def test_the_program_computes_the_model(board):
    folder, target, deployment, frames = board
    chip = compiled(folder, CHIPS[target][1])
    tolerance = 0.03 if "rv1106" in target else 0.002  # the buffers hold steps of 1/64 or 1/4096
    assert_right(results(folder / "checked", *frames, run=chip), deployment, frames, tolerance)
    assert chip(folder / "checked", "--self-test")[0] == 0


def test_a_failing_runtime_leaks_nothing(board):
    folder, target, _, frames = board
    assert_each_failure_is_clean(compiled(folder, CHIPS[target][1]), folder / "checked", frames[0])


def test_files_that_do_not_fit_are_named(board):
    folder, target, _, frames = board
    chip = compiled(folder, ending := CHIPS[target][1])
    last = max(folder.glob(f"*.{ending}"))
    text = last.read_text()
    for spoilt, cause in (text.replace(" 5\n", " 6\n"), "another size"), (text.upper(), "has no"):
        last.write_text(spoilt)
        status, printed, errors = chip(folder / "checked", frames[0])
        assert status == 1 and not printed and last.name in errors and cause in errors


@pytest.mark.parametrize("machine", ["aarch64-linux-gnu", "arm-linux-gnueabihf"])
def test_it_builds_for_arm(board, machine):
    folder, target, *_ = board
    header = build(folder, target, f"{machine}-", STRICT).read_bytes()
    assert header[18] == (183 if machine.startswith("aarch64") else 40)  # ELF's machine


@pytest.mark.parametrize("board", ["nnie"], indirect=True)
def test_nnie_takes_yvu_itself(board):
    folder, _, deployment, frames = board
    lines = results(folder / "checked", *frames, run=compiled(folder, "wk", YVU))
    assert_right(lines, deployment, frames, 0.03)  # the chroma has half the size


@pytest.mark.parametrize("board", ["nnie"], indirect=True)
def test_a_file_for_the_simulator_is_refused(board):
    folder, _, _, frames = board
    assert "is_simulation 0" in compiled(folder, "wk", run_mode=1)(folder / "checked", frames[0])[2]
