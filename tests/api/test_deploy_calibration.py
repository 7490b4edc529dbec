"""What keeps a deployment's calibration data from being written is refused before the work."""

import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net

X = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
VENDORS_WAY = "dpu:vendor_quantizer=true"
PIXELS = p2c.Preprocess(1 / 255)
CUSTOM = {nn.Tanh: lambda module, x: p2c.custom_layer("Mine", x)}


def conv():
    return nn.Conv2d(3, 3, 1)


def test_tensors_for_the_dpu_need_h5py_before_the_model_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    model = Net(lambda m, x: pytest.fail("the model ran"))
    with pytest.raises(p2c.ExportError, match=r"needs h5py. Run: pip install .*\[hdf5\]"):
        p2c.deploy(model, X, target=VENDORS_WAY, calibration=[X])
    assert p2c.export(conv(), X, target="dpu", calibration=[X]).verify()


def test_images_for_the_dpu_need_h5py_only_for_later_nets(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "h5py", None)
    Image.fromarray(np.full((8, 8, 3), 99, np.uint8)).save(tmp_path / "a.png")
    options = {"target": VENDORS_WAY, "preprocess": PIXELS, "calibration": [tmp_path / "a.png"]}
    p2c.deploy(conv(), X, **options).save(tmp_path / "out")
    with pytest.raises(p2c.ExportError, match="needs h5py"):
        p2c.deploy(nn.Sequential(conv(), nn.Sigmoid(), conv()), X, **options)


def test_nnie_needs_pillow_only_for_an_image_input(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "PIL", None)
    p2c.deploy(conv(), X, target="nnie", calibration=[X]).save(tmp_path / "out")
    with pytest.raises(p2c.ExportError, match=r"\[images\]"):
        p2c.deploy(conv(), X, target="nnie", calibration=[X], preprocess=PIXELS)


@pytest.mark.parametrize("target", [VENDORS_WAY, "nnie", "rknn", "sophgo"])
def test_a_custom_layer_is_calibrated_unless_it_feeds_a_later_net(target, tmp_path):
    options = {"target": target, "calibration": [X], "converters": CUSTOM}
    p2c.deploy(nn.Sequential(conv(), nn.Tanh(), conv()), X, **options).save(tmp_path / "out")
    assert list(tmp_path.glob("out/calibration/*/*"))
    split = Net(lambda m, x: m.b(m.a(x).round()), a=nn.Sequential(conv(), nn.Tanh()), b=conv())
    with pytest.raises(p2c.ExportError, match="after the custom layer Mine"):
        p2c.deploy(split, X, **options)
