"""A net whose values were changed on purpose is judged link by link."""

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net, write_net
from tests.support import Net, saved

X = 10 * torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(1))


def substituted(**options):
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU6(), nn.Conv2d(4, 2, 1))
    return model, p2c.export(model, X, target="dpu", substitute=["relu6_as_relu"], **options)


def failing(verification):
    return [link.name for link in verification.links if not link.ok]


@pytest.mark.parametrize("preprocess", [None, p2c.Preprocess(scale=0.5, mean=3)])
def test_each_link_has_its_own_figure(preprocess):
    model, result = substituted(preprocess=preprocess)
    before, after = model(-X), model[2](model[0](-X).relu())
    verification = result.verify(samples=[-X], max_change=5)
    exact, change, files = verification.links
    assert [link.name for link in verification.links] == ["float graph", "relu6_as_relu", "files"]
    assert change.value == pytest.approx(((after - before).norm() / before.norm()).item(), 1e-3)
    assert max(exact.value, files.value) < 1e-5 and verification.error > 0.01


@pytest.mark.parametrize("max_change", [None, 0.01, {"relu6_as_relu": 0.01}, {"tune_int8": 5}])
def test_a_change_past_its_limit_is_a_mismatch(max_change):
    with pytest.raises(p2c.MismatchError, match="relu6_as_relu: change 0") as caught:
        substituted()[1].verify(max_change=max_change)
    assert failing(caught.value.verification) == ["relu6_as_relu"]
    assert caught.value.verification.first_divergence.module == "1"


def test_an_allowed_change_hides_no_damage_to_the_files(tmp_path):
    _, result = substituted()
    paths = saved(result, tmp_path)
    net = read_net(*paths)
    net.weights["2"][0] *= 1.01
    write_net(net, *paths)
    verification = result.verify("caffe", files=paths, max_change=5, check=False)
    assert not verification.ok and failing(verification) == ["files"]
    assert verification.first_divergence.module == "2"


def test_an_allowed_change_hides_no_fault_before_it():
    model, result = substituted()
    model[2].weight.data *= 1.01
    verification = result.verify(max_change={"relu6_as_relu": 5}, check=False)
    assert not verification.ok and failing(verification) == ["float graph"]


def test_a_change_that_moves_nothing_needs_no_allowance():
    assert substituted()[1].verify(samples=[X / 100]).links == []


@pytest.mark.parametrize(("step", "ok"), [(0.25, True), (40.0, False)])
def test_a_chip_drops_fake_quantization_unasked_if_the_change_is_modest(step, ok):
    def rounded(m, x):
        return torch.fake_quantize_per_tensor_affine(m.conv(x), step, 0, -128, 127)

    result = p2c.export(Net(rounded, conv=nn.Conv2d(4, 4, 1)), X, target="dpu")
    verification = result.verify(check=False)
    assert (verification.ok, verification.links[1].name) == (ok, "drop_fake_quantization")
