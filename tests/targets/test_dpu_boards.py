"""The ways to name a DPU: a board's stock image, a name, or a fingerprint."""

import json
import subprocess

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.targets import find_target
from pytorch_to_caffe.targets.dpu.architecture import ISA1, find_architecture
from pytorch_to_caffe.targets.dpu.boards import BOARDS


def saved(target, folder):
    p2c.deploy(nn.Conv2d(3, 2, 1), torch.randn(1, 3, 4, 4), target=target).save(folder)
    return folder


@pytest.mark.parametrize(
    ("settings", "fingerprint", "mhz"),
    [  # as `xdputil query` prints them on these images
        ("board=zcu102,vitis_ai=2.0", "0x1000020f6014407", 281),
        ("board=ZCU104,vitis_ai=1.3", "0x1000020f6014407", 300),
        ("board=kv260,vitis_ai=2.0,mhz=275", "0x1000020f6014407", 275),
        ("board=ultra96,vitis_ai=1.4", "0x1000020f6014405", 200),
    ],
)
def test_a_board_gets_the_fingerprint_of_its_image(settings, fingerprint, mhz, tmp_path):
    folder = saved(f"dpu:{settings}", tmp_path / "out")
    assert json.loads((folder / "arch.json").read_text()) == {"fingerprint": fingerprint}
    stored = json.loads((folder / "manifest.json").read_text())["target"]["settings"]
    assert stored["mhz"] == mhz and p2c.targets.Dpu(**stored) == find_target(f"dpu:{settings}")


@pytest.mark.parametrize("target", ["dpu", "dpu:arch=B4096", "dpu:vitis_ai=2.0", "dpu:board=kv260"])
def test_the_script_never_guesses_the_board(target, tmp_path):
    folder = saved(target, tmp_path / "out")
    run = subprocess.run([folder / "compile.sh"], capture_output=True, text=True)
    assert run.returncode == 2 and "Give the board's arch.json" in run.stderr
    assert not (folder / "arch.json").exists() and not (folder / "quantized").exists()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("board=zcu9", "Unknown board 'zcu9'"),
        ("board=kv260,vitis_ai=1.3", "no stock image of Vitis AI 1.3"),
        ("board=kv260,vitis_ai=2.0,arch=B512", "not both"),
        ("vitis_ai=4", "Unknown vitis_ai '4'"),
        ("mhz=0", "the DPU's clock"),
        ("arch=B512_MAX_BG2", "Unknown DPU size"),
        ("arch=B2304_MAX_EM", "Unknown DPU size"),
        ("arch=B4096_MIN,vitis_ai=3.0", "Vitis AI 3.0 cannot compile for"),
        ("vitis_ai=2.5,vendor_quantizer=true", "no quantizer for Caffe"),
    ],
)
def test_bad_settings_are_explained(settings, problem):
    with pytest.raises(p2c.ExportError, match=problem):
        find_target(f"dpu:{settings}")


def test_each_stock_image_suits_the_compiler_of_its_release():
    for images in BOARDS.values():
        for release, image in images.items():
            assert release in find_architecture(hex(image.fingerprint)).isa.releases


@pytest.mark.parametrize(
    ("arch", "parallel"),
    [
        ("0x101000016010407", (16, 8)),
        ("0x101000056010203", (12, 4)),
        ("DPUCZDX8G_ISA1_B800", (10, 4)),
    ],
)
def test_the_newer_builds_are_known(arch, parallel):
    build = find_architecture(arch)
    assert (build.channel_parallel, build.pixel_parallel) == parallel and build.isa is ISA1
    assert build.depthwise and build.average_pool and build.relu6 and build.leaky_relu
