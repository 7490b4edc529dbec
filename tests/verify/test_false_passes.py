"""A verification that saw no evidence does not pass."""

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli import main
from tests.support import as_module

X = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0))
BOTH = pytest.mark.parametrize("function", [p2c.export, p2c.deploy])


def two_layers(activation=nn.ReLU):
    return nn.Sequential(nn.Conv2d(3, 32, 3), activation(), nn.Conv2d(32, 32, 3, bias=False))


@BOTH
@pytest.mark.parametrize("layer", [0, 2], ids=["every value", "one channel"])
def test_a_diverged_weight_is_named(function, layer):
    model = two_layers(nn.Identity)
    model[layer].weight.data[0, 0, 0, 0] = float("nan")
    with pytest.raises(p2c.VerificationError, match=f"a weight of F.conv2d in '{layer}' is NaN"):
        function(model, X).verify("builtin")


def test_an_output_of_only_nan_is_no_match_but_some_nan_may_be():
    with pytest.raises(p2c.VerificationError, match="only NaN"):
        p2c.export(as_module(lambda x: (-1 - x.abs()).log()), X).verify("builtin")
    assert p2c.export(as_module(torch.log), X).verify("builtin")


@BOTH
def test_dumps_without_an_output_are_no_match(function, tmp_path):
    model = two_layers()
    np.save(tmp_path / "1.npy", model[:2](X).detach().numpy())
    np.save(tmp_path / "0.npy", model[:2](X).detach().numpy())
    with pytest.raises(p2c.VerificationError, match=r"no output was compared|gives no blob '2'"):
        function(model, X, target="dpu").verify(samples=[X], dumps=tmp_path, check=False)


@BOTH
def test_a_substitution_is_judged_on_the_calibration_data(function):
    options = {"substitute": "relu6_as_relu", "calibration": torch.randn(12, 3, 8, 8) * 100}
    result = function(two_layers(nn.ReLU6), X, **options)
    assert result.verify("builtin", max_change=0.2, samples=2)
    assert not result.verify("builtin", max_change=0.2, check=False)


def test_a_misspelt_change_is_refused():
    with pytest.raises(p2c.ExportError, match="Did you mean 'tune_int8'"):
        p2c.export(two_layers(), X).verify(max_change={"tune_in8": 1e-9})


def test_the_command_does_not_call_a_far_off_net_verified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("data.npy", np.full((2, 4), 8.4, np.float32))  # the change is 0.4
    line = "convert torch.nn:ReLU6 -i 1x4 --substitute relu6_as_relu --calibration data.npy -o net"
    assert main(line.split()) == 1 and "Verified" not in capsys.readouterr().out
    assert main([*line.split(), "--max-change", "0.5"]) == 0
    assert "as changed on purpose" in capsys.readouterr().out
