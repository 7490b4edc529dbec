"""The layers of the DPU and NNIE, and what they refuse. Runtimes that CI has judge the values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import load_schema, read_net, read_prototxt
from pytorch_to_caffe import runtimes
from tests.support import Net, as_module, assert_right, layer_types, refusal, saved, vary_norms
from tests.targets.wrong_forms import off_the_chip

X = torch.randn(1, 4, 8, 8)


@pytest.mark.parametrize("target", ["dpu", "nnie"])
@pytest.mark.parametrize("pool", [nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(3), nn.AvgPool2d(3, 2, 1)])
def test_floor_pooling_needs_no_crop_and_no_rounding_field(pool, target):
    result = p2c.export(pool, X, target=target)
    assert sorted(layer_types(result)) == ["Convolution", "Pooling"]
    assert "_mode" not in str(result.net)
    assert not off_the_chip(result)
    result.verify("caffe", tolerance=1e-4)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        *[
            (nn.AdaptiveAvgPool2d(1), (1, 2, *size))
            for size in [(56, 56), (13, 13), (19, 23), (7, 40)]
        ],
        (nn.AdaptiveMaxPool2d(1), (1, 2, 19, 70)),
        (nn.AvgPool2d(12), (1, 2, 25, 36)),
        (nn.AvgPool2d((1, 3), 1, (0, 1)), X.shape),
        (nn.MaxPool2d(13, 1, 6), (1, 2, 20, 20)),
        (nn.Conv2d(4, 6, 3, groups=2), X.shape),
        (nn.Conv2d(4, 8, 3, groups=4), X.shape),
        (nn.Conv2d(512, 8, 9, groups=2), (1, 512, 9, 9)),
        (nn.ConvTranspose2d(4, 6, 2, 2, groups=2), X.shape),
        (nn.ZeroPad2d((1, 2, 3, 3)), X.shape),
        (lambda x: x.chunk(2, 1)[1] * 0.5 - x[:, :2], X.shape),
        (lambda x: F.channel_shuffle(x + x, 2), X.shape),
    ],
)
def test_rewrites_keep_layers_on_the_dpu(model, shape):
    x = torch.randn(shape) + 1
    result = p2c.export(as_module(model), x, target="dpu")
    assert not off_the_chip(result)
    for layer in result.net.layer:
        assert layer.convolution_param.group in (1, layer.convolution_param.num_output)
        assert not layer.eltwise_param.coeff
    result.verify("caffe", tolerance=1e-4)


@pytest.mark.parametrize(
    ("model", "types"),
    [
        (nn.Upsample(scale_factor=2), ["DeephiResize"]),
        (nn.Upsample((32, 32), mode="bilinear"), ["DeephiResize"]),
        (nn.PixelShuffle(2), ["GSTiling"]),
        (nn.Sequential(nn.Conv2d(4, 8, 1), nn.PixelShuffle(2)), ["Convolution", "GSTiling"]),
        (nn.Sequential(nn.Conv2d(4, 8, 1), nn.ReLU6()), ["Convolution", "ReLU6"]),
    ],
)
def test_uses_xilinxs_layers(model, types, tmp_path):
    result = assert_right(model, X, target="dpu")
    assert layer_types(result) == types
    assert not off_the_chip(result)
    read_net(*saved(result, tmp_path), load_schema("xilinx"))


def test_gs_tiling_reads_channels_in_xilinxs_order(tmp_path):
    result = p2c.export(nn.PixelShuffle(2), torch.randn(1, 8, 1, 1), target="dpu")
    blobs = runtimes.load("builtin", runtimes.Files(*saved(result, tmp_path))).run(
        {"data": np.arange(8.0).reshape(1, 8, 1, 1)}, result.net.layer[-1].bottom
    )
    # Channel (dy * 2 + dx) * 2 + c must hold what PyTorch keeps in c * 4 + dy * 2 + dx.
    assert next(iter(blobs.values())).flatten().tolist() == [0, 4, 1, 5, 2, 6, 3, 7]


def test_the_caffemodel_holds_whole_layers(tmp_path):
    layers = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), as_module(lambda x: x.permute(0, 2, 3, 1))
    model = vary_norms(nn.Sequential(*layers))
    _, caffemodel = saved(p2c.trans_net(model, X, target="dpu"), tmp_path)
    *_, norm, scale, permute = (
        load_schema("xilinx").NetParameter.FromString(caffemodel.read_bytes()).layer
    )
    assert (len(norm.blobs), len(scale.blobs), scale.bottom) == (3, 2, norm.top)
    assert permute.permute_param.order == [0, 2, 3, 1]


def test_segments_give_each_broken_limit():
    layers = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 17, padding=8), nn.ReLU(), nn.Conv2d(4, 4, 1)
    result = assert_right(nn.Sequential(*layers, nn.ReLU(), nn.Softmax(1)), X, target="dpu")
    split = [(segment.device, segment.layers) for segment in result.segments]
    assert split == [
        ("accelerator", ["0"]),
        ("cpu", ["1", "2"]),
        ("accelerator", ["3", "4"]),
        ("cpu", ["5"]),
    ]
    assert result.segments[1].reasons["1"] == "kernel 17 is over 16"
    assert p2c.export(nn.ReLU(), X).segments == []


@pytest.mark.parametrize(
    ("name", "activation", "equivalent"),
    [
        ("relu6_as_relu", nn.ReLU6(), nn.ReLU()),
        ("dpu_leaky_slope", nn.LeakyReLU(0.3), nn.LeakyReLU(26 / 256)),
    ],
)
def test_substitutions_happen_only_by_name(name, activation, equivalent):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), activation)
    assert assert_right(model, 20 * X, target="dpu").substitutions == []
    result = p2c.export(model, 20 * X, target="dpu", substitute=[name])
    assert [(made.name, made.origin.module) for made in result.substitutions] == [(name, "1")]
    assert not off_the_chip(result)
    with pytest.raises(p2c.MismatchError, match=name):
        result.verify()
    model[1] = equivalent
    assert result.verify("caffe", layers=False)


@pytest.mark.parametrize(
    ("target", "function", "x", "reason"),
    [
        (
            "dpu",
            F.hardswish,
            X,
            "hardswish needs a product of two activations, which the DPU",
        ),
        ("dpu", nn.LocalResponseNorm(3), X, "a product of two activations and a power"),
        ("dpu", torch.sigmoid, X, "the DPU has no sigmoid"),
        ("dpu", nn.Upsample((8, 301), mode="bicubic"), X, "interpolate needs a resampling"),
        ("dpu", nn.GRU(8, 2), X[0], "a recurrent cell"),
        ("nnie", lambda x: x.view(1, 2, 2, 8, 8), X, "more than 4 axes"),
        ("nnie", lambda x: [x + n for n in range(17)], X, "16 outputs"),
        ("nnie", lambda *xs: sum(xs), (X,) * 17, "at most 16 inputs"),
        ("nnie", nn.Conv2d(1, 1, (1, 256)), torch.randn(1, 1, 1, 300), "a kernel over 255"),
        ("nnie", nn.Conv2d(1, 1, 1, padding=256), X[:, :1], "a padding over 255"),
        ("nnie", torch.relu, torch.randn(1, 1, 1, 4097), "maps wider than 4096"),
        ("nnie", lambda x: x.abs() ** 0.3, X, "the exponent 0.3"),
        *(
            (target, *case)
            for target in ("dpu", "nnie")
            for case in [
                (torch.round, X, "needs float32"),
                (lambda x: x.sum(0), torch.randn(2, 3, 4, 4), "the batch axis"),
                (lambda x: x.flatten(0, 1), torch.randn(2, 3, 4, 4), "the batch axis"),
                (lambda x: x + X, X, "varies along more than the channels"),
                (lambda x: x + torch.inf, X, "an infinite value"),
                (lambda x: x @ x, X, "a matrix product of two activations"),
                (nn.MaxPool2d(2, return_indices=True), X, "the positions of a pool's maxima"),
                (nn.Conv3d(1, 1, 1), X[None], "inputs of rank"),
                (lambda x: F.conv3d(x[:, None], X[None, :, :2]), X, "over three axes"),
            ]
        ),
    ],
)
def test_refuses(target, function, x, reason):
    assert reason in str(refusal(function, x, target=target))


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3)])
def test_nnie_gets_only_its_one_permute(order):
    result = p2c.export(
        as_module(lambda x: x.permute(order)), torch.randn(2, 3, 4, 5), target="nnie"
    )
    for layer in result.net.layer:
        assert layer.permute_param.order in ([], [0, 2, 3, 1])
        assert layer.reshape_param.shape.dim[:1] in ([], [0])
    result.verify("opencv", tolerance=1e-4)


@pytest.mark.parametrize("convert", [p2c.export, p2c.trans_net])
def test_nnie_names(convert):
    parts = {f"{start}_{'x' * 40}_cpu": nn.BatchNorm2d(4) for start in "abc"}
    model = Net(lambda m, x: sum(part(x) for part in m.children()), **parts, tail_report=nn.ReLU())
    result = convert(model, X, target="nnie")
    layers = [layer.name for layer in result.net.layer]
    assert len(set(layers)) == len(layers)
    for name in [*layers, *(top for layer in result.net.layer for top in layer.top)]:
        assert len(name) <= 31 and not name.endswith(("_cpu", "_report"))
    assert set(result.name_map.values()) <= set(layers)
    result.verify("caffe", tolerance=1e-4)
    with pytest.raises(p2c.ExportError, match="at most 31"):
        convert(model, X, target="nnie", output_names=["y" * 32])
    with pytest.raises(p2c.ExportError, match="Use no ending _reshape"):
        p2c.export(nn.ReLU(), X, target="sophgo", output_names=["y_reshape"])


def test_calibration_prototxt(tmp_path):
    result = p2c.export(nn.Conv2d(3, 2, 3), torch.randn(1, 3, 6, 8), target="dpu")
    path = tmp_path / "calibration.prototxt"
    result.save_calibration(path, "list.txt", root_folder="images", mean=[104, 117, 123], scale=0.5)
    source, _, conv = read_prototxt(path, load_schema("xilinx")).layer
    assert (source.type, source.top[0], conv.bottom) == ("ImageData", "data", ["data"])
    images = source.image_data_param
    assert (images.source, images.root_folder, images.new_height, images.new_width) == (
        "list.txt",
        "images/",
        6,
        8,
    )
    assert (source.transform_param.mean_value, source.transform_param.scale) == (
        [104, 117, 123],
        0.5,
    )
    with pytest.raises(p2c.ExportError, match="1 or 3 channels"):
        p2c.export(nn.ReLU(), X, target="dpu").save_calibration(path, "list.txt")
