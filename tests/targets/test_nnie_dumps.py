"""Dumps in the forms that HiSilicon's tools write."""

from collections import OrderedDict

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net

X = torch.randn(1, 3, 4, 5, generator=torch.Generator().manual_seed(0))


def write(path, tensor):
    values = tensor.flatten().tolist()
    if path.suffix == ".hex":
        values = [f"{round(value * 4096) & 0xFFFFFFFF:08x}" for value in values]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{value}\n" for value in values), newline="\r\n")


def verify(model, folder):
    return p2c.export(model, X, target="nnie").verify(samples=[X], dumps=folder, check=False)


@pytest.fixture
def model():
    parts = OrderedDict(
        {"a-conv": nn.Conv2d(3, 4, 1), "relu": nn.ReLU(), "head": nn.Conv2d(4, 2, 1)}
    )
    return nn.Sequential(parts)


@pytest.mark.parametrize("form", ["mapper_quant/{}_quant.linear.hex", "{}_caffe.linear.float"])
def test_named_dumps_match_or_name_the_faulty_layer(form, model, tmp_path):
    inner = tmp_path / form.format("a_conv_output0_4_4_5")
    write(inner, model[:2](X))  # under the convolution's name, although the ReLU has run
    write(tmp_path / form.format("head_output0_2_4_5"), model(X))
    right = verify(model, tmp_path)
    assert right.ok and len(right.layers) == 2 and not right.warnings
    write(inner, model[:2](X).flip(1))
    assert verify(model, tmp_path).first_divergence.module == "a-conv"


def test_the_chips_words_come_before_caffes_floats(model, tmp_path):
    write(tmp_path / "head_output0_2_4_5_caffe.linear.float", model(X))
    write(tmp_path / "head_output0_2_4_5_quant.linear.hex", -model(X))
    assert not verify(model, tmp_path).ok


@pytest.mark.parametrize(
    ("content", "reason"),
    [("0\n" * 39, "holds 39 values"), ("0\nxyz\n", "not a whole"), ("1ffffffff", "not a whole")],
)
def test_a_damaged_dump_is_named(content, reason, model, tmp_path):
    (tmp_path / "head_output0_2_4_5_quant.linear.hex").write_text(content)
    with pytest.raises(p2c.VerificationError, match=f"linear.hex.* {reason}"):
        verify(model, tmp_path)


def test_a_boards_files_go_to_the_outputs_by_size_and_order(tmp_path):
    heads = {name: nn.Conv2d(3, size, 1) for name, size in zip("abc", (2, 4, 2), strict=True)}
    model = Net(lambda m, x: (m.a(x), m.b(x), m.c(x)), **heads)
    for number, output in zip((9, 2, 10), model(X), strict=True):
        write(tmp_path / f"seg0_layer{number}_output0_inst.linear.hex", output)
    verification = verify(model, tmp_path)
    assert verification.ok and len(verification.outputs) == 3
    assert "By their order, it is seg0_layer9" in str(verification)
    (tmp_path / "seg0_layer2_output0_inst.linear.hex").unlink()
    with pytest.raises(p2c.VerificationError, match="has the 80 values of the output 'b'"):
        verify(model, tmp_path)


@pytest.mark.parametrize(
    ("shape", "sizes"), [((1, 8), "8"), ((1, 8), "8_1_1"), ((1, 2, 4), "2_4"), ((1, 8), "")]
)
def test_a_name_has_a_size_for_each_axis_but_the_batch(shape, sizes, tmp_path):
    model = Net(lambda m, x: m.fc(x.flatten(1)).reshape(shape), fc=nn.Linear(60, 8))
    result = p2c.export(model, X, target="nnie", output_names=["y"])
    path = tmp_path / "_".join(filter(None, ["y_output0", sizes, "caffe.linear.float"]))
    for sign in 1, -1:
        write(path, sign * model(X))
        verification = result.verify(samples=[X], dumps=tmp_path, check=False)
        assert verification.outputs and verification.ok == (sign == 1)


@pytest.mark.parametrize(
    "name",
    [
        "head_output0_2_4_5_caffe.linear.float",
        "mapper_quant/head_output0_2_4_5_quant.nonlinear.hex",
        "mapper_quant/other_output0_7_quant.linear.hex",
        "seg0_layer3_output0_inst.linear.hex",
        "a-conv.float",
    ],
)
def test_no_dump_is_skipped_silently(name, model, tmp_path):
    write(tmp_path / "head_output0_2_4_5_quant.linear.hex", model(X))
    write(tmp_path / name, -model(X))
    assert f"not compared: {name}." in str(verify(model, tmp_path))


def test_the_simulation_also_names_the_dumps_that_it_skips(model, tmp_path):
    write(tmp_path / "head_output0_2_4_5_quant.linear.hex", model(X))
    write(tmp_path / "other_output0_7_quant.linear.hex", X)
    simulation = p2c.export(model, X, target="nnie").simulate_int8([X])
    assert "not compared: other_output0_7" in str(simulation.compare_dumps(tmp_path, X))
