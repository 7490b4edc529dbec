"""The files that a deployment's folder holds for Xilinx's and HiSilicon's tools."""

import os
import subprocess
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_prototxt
from pytorch_to_caffe.data.loading import load_samples
from pytorch_to_caffe.targets.bundle import BundledNet, Normalization
from tests.support import Net

RGB = np.random.default_rng(0).integers(0, 256, (3, 3, 8, 10), dtype=np.uint8)
IMAGENET = Normalization((123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375), "RGB")
TARGETS = {
    "dpu": p2c.targets.Dpu("B2304_MAX_BG2", vendor_quantizer=True),
    "nnie": p2c.targets.Nnie(),
}


def bundled(stem, model, example, target):
    result = p2c.export(model, example, target="caffe" if target == "dpu" else target)
    return BundledNet(stem, result._net, result._graph)


def image_net(target, folder=None):
    """A first net, with images if there is a folder for them."""
    x = torch.zeros(1, 3, 8, 10)
    net = bundled("first", nn.Conv2d(3, 2, 1), x, target)
    net = replace(net, normalization=TARGETS[target].bundler().normalization(IMAGENET))
    if folder is None:
        return net
    folder.mkdir()
    for number, planes in enumerate(RGB):
        Image.fromarray(np.dstack(planes)).save(folder / f"my photo {number}.png")
    return replace(net, images=load_samples(folder, [x], p2c.Preprocess(1 / 255)))


TENSORS = [np.random.default_rng(n).normal(size=(2, 1, n, 2, 3)).astype("f4") for n in (4, 2)]


def later_net(target):
    model = Net(lambda m, x, y: m.conv(x) + y, conv=nn.Conv2d(4, 2, 1))
    net = bundled("second", model, tuple(torch.tensor(x[0]) for x in TENSORS), target)
    return replace(net, tensors=lambda: TENSORS)


def write(target, nets, tmp_path):
    """Write the files, and move the folder as a deployment does."""
    (tmp_path / "draft").mkdir()
    notes = TARGETS[target].bundler().write(nets, tmp_path / "draft")
    return (tmp_path / "draft").rename(tmp_path / "my net"), notes


def as_bgr(folder, paths):
    return np.stack([Image.open(folder / path) for path in paths])[..., ::-1].transpose(0, 3, 1, 2)


def commands(folder, programs, *arguments, does="test -f compile.sh"):
    """Run the script from another folder, with programs that print how they were called."""
    for name in programs:
        (folder.parent / name).write_text(f'#!/bin/sh\necho "{name} $*"; {does}\n')
        (folder.parent / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder.parent}:{os.defpath}"}
    script = [folder / "compile.sh", *arguments]
    return subprocess.check_output(script, cwd=folder.parent, env=environment, text=True)


def test_the_dpus_input_uses_all_of_its_steps():
    stated = TARGETS["dpu"].bundler().normalization(IMAGENET)
    assert (stated.mean, stated.order) == (IMAGENET.mean[::-1], "BGR")
    assert (255 - min(stated.mean)) * stated.scale[0] * 2**6 == pytest.approx(127, abs=1e-3)


def test_dpu_calibrates_on_images_and_then_on_tensors(tmp_path):
    first = image_net("dpu", tmp_path / "photos")
    folder, notes = write("dpu", [first, later_net("dpu")], tmp_path)
    assert not notes.warnings
    source = read_prototxt(folder / "first.calibration.prototxt").layer[0]
    paths = (folder / source.image_data_param.source).read_text().split()[::2]
    np.testing.assert_array_equal(as_bgr(folder, paths), RGB[:, ::-1])
    assert source.transform_param.mean_value == pytest.approx(first.normalization.mean)
    assert source.transform_param.scale == pytest.approx(first.normalization.scale[0])
    layers = read_prototxt(folder / "second.calibration.prototxt").layer
    sources = {layer.top[0]: layer.hdf5_data_param for layer in layers if layer.type == "HDF5Data"}
    for dataset, expected in zip(sorted(sources), TENSORS, strict=True):
        paths = (folder / sources[dataset].source).read_text().split()
        for path, batch in zip(paths, expected, strict=True):
            with h5py.File(folder / path) as file:
                np.testing.assert_array_equal(file[dataset], batch)


def test_the_dpus_script_quantizes_and_compiles_each_net(tmp_path):
    folder, _ = write("dpu", [image_net("dpu", tmp_path / "photos"), later_net("dpu")], tmp_path)
    programs = ["vai_q_caffe", "vai_c_caffe"]
    lines = commands(folder, programs).splitlines()
    assert [line.split()[0] for line in lines] == programs * 2
    assert "-calib_iter 3 " in lines[0] and "-calib_iter 2 " in lines[2]
    assert f"--arch {folder}/arch.json " in lines[1]
    assert "B2304" in (folder / "arch.json").read_text()
    (tmp_path / "board.json").touch()
    assert f"--arch {tmp_path}/board.json " in commands(folder, programs, "board.json")


def entries(path):
    return [tuple(line[1:].split("] ")) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("data", ["images", "tensors"])
def test_nnie_normalises_images_itself(data, tmp_path):
    net = image_net("nnie", tmp_path / "photos")
    mean, scale = np.reshape(net.normalization.mean, (3, 1, 1)), net.normalization.scale[0]
    fed = (RGB[:, ::-1] - mean) * scale
    if data == "tensors":
        net = replace(net, images=None, tensors=lambda: [fed[:, None]])
    folder, notes = write("nnie", [net], tmp_path)
    cfg = dict(entries(folder / "first.cfg"))
    assert not notes.warnings
    assert [cfg[key] for key in ("image_type", "norm_type", "RGB_order")] == ["1", "5", "BGR"]
    pixels = as_bgr(folder, (folder / cfg["image_list"]).read_text().split())
    means = np.loadtxt(folder / cfg["mean_file"])[:, None, None]
    np.testing.assert_allclose((pixels - means) * float(cfg["data_scale"]), fed, atol=1e-6)


def test_nnie_gets_a_list_of_tensors_for_each_input(tmp_path):
    folder, _ = write("nnie", [later_net("nnie")], tmp_path)
    cfg = entries(folder / "second.cfg")
    listings = [value for key, value in cfg if key == "image_list"]
    for listing, expected in zip(listings, TENSORS, strict=True):
        np.testing.assert_allclose(np.loadtxt(folder / listing), expected.reshape(2, -1), atol=1e-6)
    assert cfg.count(("image_type", "0")) == cfg.count(("norm_type", "0")) == 2


@pytest.mark.parametrize(("flags", "level"), [([], "1"), (["--dumps"], "3")])
def test_the_mapper_runs_each_net_in_its_own_directory(flags, level, tmp_path):
    nets = [image_net("nnie", tmp_path / "photos"), later_net("nnie")]
    folder, _ = write("nnie", nets, tmp_path)
    commands(folder, ["mapper"], *flags, "./mapper", does='mkdir mapper_quant; cp "$1" seen.cfg')
    for stem in "first", "second":
        place = folder / "mapper" / stem
        cfg = dict(entries(place / "seen.cfg"))
        assert cfg["log_level"] == level and (place / cfg["image_list"]).is_file()
        assert (place / cfg["instruction_name"]).resolve() == folder / stem
    images = (folder / "calibration/first/list.txt").read_text().split()
    assert all((folder / "mapper/first" / path).is_file() for path in images)


def test_the_batch_and_the_scale_stay_in_the_mappers_range(tmp_path):
    net = bundled("first", nn.Conv2d(1, 1, 1), torch.zeros(300, 1, 2, 2), "nnie")
    folder, notes = write("nnie", [net], tmp_path)
    assert dict(entries(folder / "first.cfg"))["batch_num"] == "256"
    assert "in parts of at most 256" in notes.readme[-1]
    stated = TARGETS["nnie"].bundler().normalization(Normalization((0,), (1 / 4095,), "BGR"))
    assert stated.scale[0] > 1 / 4096


def test_a_16_bit_layer_sets_the_mappers_mode(tmp_path):
    plain, marked = image_net("nnie"), later_net("nnie")
    marked.net.message.layer[-1].name += "_hp"
    folder, _ = write("nnie", [plain, marked], tmp_path)
    modes = [dict(entries(folder / f"{stem}.cfg"))["compile_mode"] for stem in ("first", "second")]
    assert modes == ["0", "2"]


@pytest.mark.parametrize("target", TARGETS)
def test_missing_calibration_data_is_named(target, tmp_path):
    nets = [image_net(target), replace(later_net(target), tensors=None)]
    folder, notes = write(target, nets, tmp_path)
    (warning,) = notes.warnings
    assert "no calibration data for first, second" in warning
    assert (folder / "compile.sh").exists()
