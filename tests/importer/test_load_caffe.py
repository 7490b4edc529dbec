"""Prototxts as people write them. Real Caffe makes their weights and judges, or OpenCV for SSD."""

import numpy as np
import pytest
import torch

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli import main
from sweeps import caffe_files
from sweeps.caffe_files import TOLERANCE, against_caffe, against_opencv, in_real_caffe
from sweeps.programs import Program


def layer(kind, bottoms, tops, settings="", name=None):
    ends = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    return f'layer {{ name: "{name or tops}" type: "{kind}" {" ".join(ends)} {settings} }}\n'


def conv(bottom, top, outputs=4, more="", kernel="kernel_size: 3 pad: 1", kind="Convolution"):
    return layer(
        kind, bottom, top, f"{more} convolution_param {{ num_output: {outputs} {kernel} }}"
    )


HEADER = 'input: "data" input_dim: 2 input_dim: 4 input_dim: 9 input_dim: 8\n'
SHARED = 'param { name: "w" } param { name: "b" }'
BODY = conv("data", "conv1/3x3") + layer("ReLU", "conv1/3x3", "conv1/3x3", name="relu1")
BODY += layer("InnerProduct", "conv1/3x3", "fc", "inner_product_param { num_output: 5 }")
ALONE = {
    "Pooling": [
        "pool: MAX kernel_size: 3 stride: 2",
        "pool: AVE kernel_h: 3 kernel_w: 2 stride: 3 pad: 1",
        "pool: AVE kernel_size: 3 stride: 2 pad: 2",
        "pool: MAX global_pooling: true",
    ],
    "LRN": ["local_size: 3 alpha: 0.5 k: 2", "local_size: 3 norm_region: WITHIN_CHANNEL"],
    "MVN": ["across_channels: true", "normalize_variance: false"],
    "Scale": ["bias_term: true", "axis: 2 num_axes: -1"],
    "Bias": ["axis: -1"],
    "Power": ["power: 2 scale: 0.5 shift: 1"],
    "Exp": ["base: 2 scale: 0.3"],
    "ELU": ["alpha: 0.4"],
    "PReLU": ["channel_shared: true", ""],
    "Softmax": ["axis: 2"],
    "Reduction": ["operation: SUMSQ axis: 2 coeff: 3"],
    "Reshape": ["shape { dim: 0 dim: -1 dim: 3 } axis: 1 num_axes: 2"],
    "Flatten": ["axis: 1 end_axis: 2"],
    "Tile": ["axis: 3 tiles: 2"],
    "SPP": ["pyramid_height: 2"],
    "Threshold": ["threshold: 0.2"],
    "Dropout": ["dropout_ratio: 0.3"],
}
NETS = {
    "each layer": HEADER
    + "".join(
        layer(kind, "data", f"{kind}{n}", f"{kind.lower()}_param {{ {settings} }}")
        for kind, forms in ALONE.items()
        for n, settings in enumerate(forms)
    ),
    "in place": 'input: "data" input_shape { dim: 1 dim: 3 dim: 6 dim: 6 }\n'
    + conv("data", "x")
    + layer("BatchNorm", "x", "x", name="bn")
    + layer("Scale", "x", "x", "scale_param { bias_term: true }", name="scale")
    + layer("ReLU", "x", "x", "relu_param { negative_slope: 0.1 }", name="relu")
    + conv("x", "up", kernel="kernel_size: 4 stride: 2 group: 2", kind="Deconvolution")
    + layer("Crop", "up x", "crop", "crop_param { axis: 2 offset: 3 }")
    + layer("Eltwise", "crop x", "sum", "eltwise_param { coeff: 1 coeff: -2 }")
    + layer("Slice", "sum", "a b", "slice_param { slice_point: 1 }", name="slice")
    + layer("Concat", "b a", "out"),
    "shared weights": HEADER + conv("data", "a", more=SHARED) + conv("a", "b", more=SHARED),
    "phases": HEADER
    + layer("Power", "data", "x", "include { phase: TRAIN } power_param { scale: 9 }")
    + layer("Power", "data", "x", "exclude { phase: TRAIN } power_param { shift: 2 }")
    + layer("TanH", "x", "x", 'include { stage: "late" }', name="tanh")
    + conv("x", "y"),
    "V1": HEADER
    + """
    layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 1 blobs_lr: 2
             convolution_param { num_output: 6 kernel_size: 3 group: 2 } }
    layers { name: "relu" type: RELU bottom: "conv" top: "conv" }
    layers { name: "fc" type: INNER_PRODUCT bottom: "conv" top: "fc"
             inner_product_param { num_output: 3 } }
    layers { name: "prob" type: SOFTMAX bottom: "fc" top: "prob" }
    """,
    "V0": HEADER
    + """
    layers { layer { name: "conv" type: "conv" num_output: 6 kernelsize: 3 }
             bottom: "data" top: "conv" }
    layers { layer { name: "pool" type: "pool" pool: AVE kernelsize: 2 stride: 2 }
             bottom: "conv" top: "pool" }
    """,
}


@pytest.fixture
def files(tmp_path):
    """Give a function that writes a prototxt, and has real Caffe make weights for ``like``."""

    def write(text, like=None):
        (prototxt := tmp_path / "net.prototxt").write_text(like or text)
        in_real_caffe(prototxt, tmp_path)
        prototxt.write_text(text)
        return prototxt, tmp_path / "net.caffemodel"

    return write


@pytest.mark.parametrize("name", NETS)
def test_it_computes_what_caffe_does_and_exports_again(name, tmp_path):
    (prototxt := tmp_path / "net.prototxt").write_text(NETS[name])
    assert against_caffe(prototxt, tmp_path) < TOLERANCE
    model = p2c.load_caffe(prototxt, tmp_path / "net.caffemodel")
    p2c.export(model, torch.randn(model.input_shapes["data"])).verify("caffe")


def test_the_lowest_float_of_a_mask_is_read(files):
    lowest = "power_param { scale: 0 shift: -3.4028235e+38 }"
    model = p2c.load_caffe(*files(HEADER + layer("Power", "data", "mask", lowest)))
    assert (model(torch.randn(2, 4, 9, 8)) == torch.finfo().min).all()


def test_a_training_prototxt_loses_its_data_and_its_losses(files):
    data = 'transform_param { crop_size: 9 mean_value: 104 } data_param { source: "lmdb" }'
    text = layer("Data", "", "data label", f"include {{ phase: TRAIN }} {data}", name="data")
    text += BODY + layer("SoftmaxWithLoss", "fc label", "loss") + layer("Accuracy", "fc label", "a")
    paths = files(text, like=HEADER.replace("8", "9") + BODY)
    model, blobs = p2c.load_caffe(*paths), np.load(paths[0].with_name("blobs.npz"))
    assert model.input_shapes == {"data": (1, 4, 9, 9)}
    assert model.transformations == {"data": "mean_value 104"}
    np.testing.assert_allclose(model(torch.tensor(blobs["data"])).detach(), blobs["fc"], atol=1e-4)


def test_it_can_be_trained_and_its_parts_have_the_layers_names(files):
    model = p2c.load_caffe(*files(NETS["shared weights"] + BODY.replace('"data"', '"b"')))
    assert list(dict(model.named_children())) == ["a", "b", "conv1/3x3", "relu1", "fc"]
    assert model.a.weight is model.b.weight
    x, optimizer, losses = torch.randn(2, 4, 9, 8), torch.optim.Adam(model.train().parameters()), []
    for _ in range(30):
        optimizer.zero_grad()
        losses.append(model(x).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 5


@pytest.mark.parametrize("code", ["CENTER_SIZE", "CORNER"])
def test_ssd_gives_opencvs_detections(code, files):
    start = HEADER.replace("dim: 2", "dim: 1") + conv(
        "data", "x", kernel="kernel_size: 3 stride: 2"
    )
    heads = conv("norm", "loc", 16) + conv("norm", "conf", 12)
    text = start + layer("Normalize", "x", "norm", "norm_param { across_spatial: false "
                         "channel_shared: false }") + heads  # fmt: skip
    for name in "loc", "conf":
        text += layer("Permute", name, f"{name}_p", "permute_param { order: [0, 2, 3, 1] }")
        text += layer("Flatten", f"{name}_p", f"{name}_f")
    sizes = "min_size: 2 max_size: 4 aspect_ratio: 2 flip: true variance: [0.1, 0.1, 0.2, 0.2]"
    text += layer("PriorBox", "x data", "priors", f"prior_box_param {{ {sizes} clip: false }}")
    text += layer("Reshape", "conf_f", "rows", "reshape_param { shape { dim: [0, -1, 3] } }")
    text += layer("Softmax", "rows", "shares", "softmax_param { axis: 2 }")
    text += layer("Flatten", "shares", "scores")
    settings = f"num_classes: 3 background_label_id: 0 share_location: true code_type: {code}"
    settings += (
        " keep_top_k: 20 confidence_threshold: 0.3 nms_param { nms_threshold: 0.2 top_k: 30 }"
    )
    text += layer(
        "DetectionOutput", "loc_f scores priors", "out", f"detection_output_param {{ {settings} }}"
    )
    paths = files(text, like=start + layer("Scale", "x", "norm") + heads)
    assert against_opencv(*paths) < TOLERANCE
    deployment = p2c.deploy(p2c.load_caffe(*paths), torch.randn(1, 4, 9, 8), target="dpu")
    assert isinstance(deployment.task, p2c.tasks.Detect) and deployment.verify()


@pytest.mark.parametrize("target", ["caffe", "opencv", "dpu", "nnie", "rknn", "sophgo", "mnn"])
def test_our_own_exports_load_back(target):
    loaded = 0
    for program in map(Program, range(0, 120, 2)):
        try:
            result = p2c.export(program, inputs := program.inputs(), target=target)
        except p2c.ExportError:
            continue
        for x, y in zip(caffe_files.loaded_back(result, inputs), result.run(*inputs), strict=True):
            torch.testing.assert_close(
                x.reshape(y.shape), y, rtol=1e-3, atol=1e-3, msg=str(program)
            )
        loaded += 1
    assert loaded >= 10


def test_unknown_layers_are_all_listed(tmp_path):
    text = HEADER + layer("ROIPooling", "data", "a") + layer("Python", "a", "b")
    text += layer("ReLU", "b", "c", "relu_param { ceiling: 6 }")
    (tmp_path / "net.prototxt").write_text(text)
    with pytest.raises(p2c.ExportError) as caught:
        p2c.load_caffe(tmp_path / "net.prototxt")
    assert len(caught.value.blockers) == 3
    assert all(word in str(caught.value) for word in ("ROIPooling 'a'", "Python 'b'", "ceiling"))


@pytest.mark.parametrize(
    ("spoil_text", "kept", "cause"),
    [
        (lambda text: text[:-4], 1, "not a whole prototxt"),
        (lambda text: text, 0.5, "net.caffemodel"),
        (lambda text: text, 0, "net.caffemodel"),
        (lambda text: text.replace("num_output: 5", "num_output: 6"), 1, "another net"),
        (lambda text: text.replace('name: "fc"', 'name: "fc8"'), 1, "'fc8': there are no weights"),
        (lambda text: text.replace("dim: 8", "dim: 7"), 1, "'fc' of .* cannot take its input"),
        (lambda text: text.replace('bottom: "data"', 'bottom: "x"'), 1, "nothing writes"),
    ],
)
def test_a_cut_or_mismatched_file_gets_its_cause(spoil_text, kept, cause, files):
    prototxt, caffemodel = files(spoil_text(HEADER + BODY), like=HEADER + BODY)
    caffemodel.write_bytes(caffemodel.read_bytes()[: int(kept * caffemodel.stat().st_size)])
    with pytest.raises(p2c.ExportError, match=cause):
        p2c.load_caffe(prototxt, caffemodel)


def test_every_command_takes_the_files(files, tmp_path):
    prototxt, caffemodel = map(str, files(HEADER + BODY))
    np.save(data := str(tmp_path / "data.npy"), np.random.default_rng(0).normal(size=(60, 4, 9, 8)))
    model, out = [prototxt, "-w", caffemodel, "-t", "dpu"], str(tmp_path / "out")
    for command, *more in (
        ["check"],
        ["report"],
        ["convert", "-o", out],
        ["simulate", "--calibration", data],
        ["deploy", "--calibration", data, "-o", out],
    ):
        assert main([command, *model, *more]) == 0, command
    assert p2c.SavedDeployment(out).inputs == {"data": (2, 4, 9, 8)}
    assert main(["verify", prototxt, out, "-w", caffemodel]) == 0
