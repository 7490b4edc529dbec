"""The calls, names and text that scripts for the older exporters rely on."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net
from tests.support import Net, as_module, vary_norms

X = torch.randn(1, 3, 8, 8)


def small_cnn():
    layers = (
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 4, 1),
    )
    return vary_norms(nn.Sequential(*layers, nn.Flatten(), nn.Dropout(), nn.Linear(36, 2)))


def names_and_tops():
    return [(layer.name, *layer.top) for layer in p2c.log.cnet.net.layer]


def test_names_files_and_map(tmp_path):
    model, paths = small_cnn(), (tmp_path / "a.prototxt", tmp_path / "a.caffemodel")
    result = p2c.trans_net(model, X, "net")
    p2c.save_prototxt(str(paths[0]))
    p2c.save_caffemodel(str(paths[1]))
    assert names_and_tops() == [
        ("net_conv_1", "conv_blob1"),
        ("net_batch_norm_1", "batch_norm_blob1"),
        ("net_bn_scale_1", "bn_scale_blob1"),
        ("net_relu_1", "relu_blob1"),
        ("net_max_pool_1", "max_pool_blob1"),
        ("net_conv_2", "conv_blob2"),
        ("net_flatten_1", "view_blob1"),
        ("net_dropout_1", "dropout_blob1"),
        ("net_fc_1", "fc_blob1"),
    ]
    assert type(p2c.torch_to_caffe_names) is dict
    assert list(p2c.torch_to_caffe_names) == list("01234567")
    assert p2c.torch_to_caffe_names["1"] == "net_bn_scale_1"
    assert p2c.layer_names[model[4]] == "4"
    dims = "".join(f"input_dim: {size}\n" for size in X.shape)
    assert paths[0].read_text().startswith(f'name: "net"\ninput: "blob1"\n{dims}layer {{\n')
    result.verify("caffe", files=paths, tolerance=1e-4)


def iadd(x):
    y = x * 2
    y += x
    y -= x / 3
    return y


@pytest.mark.parametrize(
    ("function", "layer", "blob"),
    [
        (nn.ConvTranspose2d(3, 2, 2), "conv_transpose_1", "conv_transpose_blob1"),
        (lambda x: x.split(1, 1)[2] + 1, "split_1", "split_blob3"),
        (nn.AdaptiveAvgPool2d(1), "ave_pool_1", "ave_pool_blob1"),
        (nn.MaxPool2d(3, 2, 1), "max_pool_1", "max_pool_blob1"),
        (lambda x: torch.max(x, -x), "max_1", "max_blob1"),
        (lambda x: torch.cat([x, x], 1), "cat_1", "cat_blob1"),
        (nn.PReLU(), "prelu_1", "prelu_blob1"),
        (nn.LeakyReLU(inplace=True), "leaky_relu_1", "leaky_relu_blob1"),
        (nn.Threshold(0.1, 2), "threshold_1", "threshold_blob1"),
        (nn.Softmax(1), "softmax_1", "softmax_blob1"),
        (nn.InstanceNorm2d(3), "instance_norm_1", "instance_norm_blob1"),
        (nn.Upsample(scale_factor=2), "upsample_1", "upsample_blob1"),
        (lambda x: x.view(1, 3, -1).squeeze(0), "squeeze_1", "view_blob2"),
        (lambda x: x.mean((2, 3)), "mean_1", "mean_blob1"),
        (lambda x: 1 - x, "sub_1", "sub_blob1"),
        (iadd, "iadd_1", "add_blob1"),
        (iadd, "isub_1", "sub_blob1"),
        (iadd, "div_1", "div_blob1"),
        (F.gelu, "gelu_1", "gelu_blob1"),
    ],
)
def test_kinds(function, layer, blob):
    p2c.trans_net(as_module(function), X, "n")
    assert f"n_{layer}" in [names[0] for names in names_and_tops()]
    assert blob in [top for names in names_and_tops() for top in names[1:]]


def test_helpers_use_up_no_number():
    model = nn.Sequential(
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReLU6(), nn.Conv2d(3, 2, 1), nn.ReLU()
    )
    p2c.trans_net(model, X, "n")
    assert names_and_tops()[-2:] == [("n_conv_1", "conv_blob1"), ("n_relu_1", "relu_blob1")]


def test_a_module_called_twice_maps_to_its_last_layer():
    p2c.trans_net(Net(lambda m, x: m.act(m.act(x) - 1), act=nn.ReLU()), X, "n")
    assert p2c.torch_to_caffe_names["act"] == "n_relu_2"


def test_each_call_starts_afresh_in_the_same_dicts():
    names, modules = p2c.torch_to_caffe_names, p2c.layer_names
    p2c.trans_net(small_cnn(), X)
    p2c.trans_net(nn.Sequential(nn.Tanh()), X)
    assert names == {"0": "TransferedPytorchModel_tanh_1"}
    assert list(modules.values()) == ["", "0"]


def test_edits_are_saved(tmp_path):
    p2c.trans_net(small_cnn(), X, "net")
    net = p2c.log.cnet.net
    net.layer[0].name = "first"
    net.layer[0].blobs[1].data[0] = 7
    net.layer[3].relu_param.negative_slope = 0.5
    net.layer.add(name="prob", type="Softmax", bottom=["fc_blob1"], top=["prob"])
    p2c.save_prototxt(tmp_path / "p")
    p2c.save_caffemodel(tmp_path / "m")
    saved = read_net(tmp_path / "p", tmp_path / "m")
    assert saved.outputs == ["prob"]
    assert saved.message.layer[3].relu_param.negative_slope == 0.5
    assert saved.weights["first"][0].shape == (4, 3, 3, 3)
    assert saved.weights["first"][1][0] == 7
    assert "blobs" not in (tmp_path / "p").read_text()


def test_other_ranks_and_targets_get_an_input_layer():
    for x, target in [(X[0], "caffe"), (X, "dpu")]:
        first = p2c.trans_net(nn.ReLU(), x, target=target).net.layer[0]
        assert (first.type, first.top) == ("Input", ["blob1"])


def test_a_failed_export_leaves_nothing_stale_to_save(tmp_path):
    p2c.trans_net(small_cnn(), X)
    with pytest.raises(p2c.ExportError, match="Unknown option 'optimise'"):
        p2c.trans_net(small_cnn(), X, optimise=True)
    with pytest.raises(p2c.ExportError, match="Call trans_net first"):
        p2c.save_prototxt(tmp_path / "p")
    assert not p2c.torch_to_caffe_names


def test_import_patches_nothing_and_export_is_silent():
    script = """
import sys, torch, torch.nn.functional as F
before = dict(vars(F)), dict(vars(torch.Tensor))
from pytorch_to_caffe import pytorch_to_caffe
assert before == (vars(F), vars(torch.Tensor))
assert not pytorch_to_caffe.log.cnet.net.layer
pytorch_to_caffe.trans_net(torch.nn.Sequential(torch.nn.ReLU()), torch.ones(2), "n")
assert pytorch_to_caffe.torch_to_caffe_names == {"0": "n_relu_1"}
assert not {"rich", "cv2"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_rp_is_in_place_during_the_pass_only():
    seen = []

    def look(x):
        seen.extend([F.conv2d, vars(torch.Tensor)["__add__"]])
        return x + 1

    p2c.trans_net(as_module(look), X)
    assert all(isinstance(wrapper, p2c.Rp) for wrapper in seen)
    assert F.conv2d is seen[0].raw is torch.conv2d
    assert p2c.Rp(abs, lambda raw, number: raw(number) + 1)(-2) == 3
