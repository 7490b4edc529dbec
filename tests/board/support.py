"""Builds and runs a folder's ``app``, as a user does, with warnings as errors and sanitizers."""

import json
import runpy
import subprocess

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net

STRICT = "-O0 -Wall -Wextra -Wpedantic -Wshadow -Werror"
SANITIZED = f"{STRICT} -fsanitize=address,undefined -fno-sanitize-recover=all"
OLD_DPU, NEW_DPU = "dpu:board=kv260,vitis_ai=2.0", "dpu:board=kv260,vitis_ai=3.5"
IMAGENET = 1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photographs(folder):
    """Save six photographs of different sizes as PPM files."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in "astronaut", "chelsea", "coffee":
        image = Image.fromarray(getattr(skimage.data, name)())
        image.resize((image.width // 8 * 2, image.height // 8 * 2)).save(folder / f"{name}_a.ppm")
        image.crop((100, 40, 190, 240)).save(folder / f"{name}_b.ppm")
    return sorted(folder.iterdir())


def gated(head=lambda x: x.mean((2, 3)), channels=7):
    """A net with a sigmoid in its middle, which the older DPU leaves to the host."""

    def forward(m, x):
        x = m.second(F.relu(m.first(x)))
        return head(m.third(x * x.sigmoid()))

    return Net(
        forward,
        first=nn.Conv2d(3, 16, 3, 2, 1),
        second=nn.Conv2d(16, 16, 3, 1, 1),
        third=nn.Conv2d(16, channels, 3, 2, 1),
    ).eval()


def deployed(model, images, folder, shape=(1, 3, 24, 32), preprocess=None, **options):
    """Deploy and save. These nets are not trained, so no agreement is asked for."""
    preprocess = preprocess or p2c.Preprocess(*IMAGENET)
    example = preprocess.seen(torch.randint(0, 256, shape).float())
    options = {"target": OLD_DPU, "calibration": images, "preprocess": preprocess, **options}
    deployment = p2c.deploy(model, example, **options)
    deployment.save(folder, min_agreement=0)
    return deployment


def make(folder, *arguments, flags=SANITIZED):
    command = ["make", "-C", folder, f"CFLAGS={flags}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "app"


def run(*command, given=b"", **more):
    done = subprocess.run(command, input=given, capture_output=True, timeout=120, **more)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def results(*command, run=run, **more):
    status, printed, errors = run(*command, **more)
    assert status == 0, errors
    return list(map(json.loads, printed.splitlines()))


def host_of(folder):
    return runpy.run_path(str(folder / "host.py"))


def pixels_of(path):
    """Give an image as ``run`` takes it."""
    return np.asarray(Image.open(path), np.float32).transpose(2, 0, 1)[None]


def at_size(images, folder, size=(24, 32)):
    """Save the images at the input's size, so that both sides see the very same pixels."""
    folder.mkdir(exist_ok=True)
    for path in images:
        Image.open(path).resize(size[::-1]).save(folder / path.name)
    return sorted(folder.iterdir())


def assert_same(got, wanted, tolerance=1e-4):
    """Compare JSON values. Only numbers may differ a little."""
    wanted = wanted.tolist() if hasattr(wanted, "tolist") else wanted
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys()
        got, wanted = [got[key] for key in wanted], list(wanted.values())
    if isinstance(wanted, list):
        for one, other in zip(got, wanted, strict=True):
            assert_same(one, other, tolerance)
    elif isinstance(wanted, str):
        assert got == wanted
    else:
        assert got == pytest.approx(wanted, rel=tolerance, abs=tolerance)
