"""``simulate_int8``, as a user calls it."""

import json
import math
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.quantize.scheme import Simulator
from pytorch_to_caffe.targets.dpu.int8_steps import (
    Steps,
    WeightSteps,
    closest_position,
    widest_position,
)
from pytorch_to_caffe.targets.nnie.int8 import Levels
from tests.support import Net, vary_norms


def classifier():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3, groups=8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)]
    return vary_norms(nn.Sequential(*layers)).eval()


def noise(*shape, seed=1):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


DATA = list(noise(6, 4, 3, 8, 8))
TEST = noise(40, 3, 8, 8, seed=2)


def simulated(model=None, target="dpu", example=DATA[0][:1], **arguments):
    result = p2c.export(model or classifier(), example, target=target)
    return result, result.simulate_int8(DATA, **arguments)


def figures(simulation):
    return {measure.name: measure.value for measure in simulation.agreement}


@pytest.mark.parametrize("target", ["dpu", "nnie"])
def test_the_figures_are_those_of_its_own_runs(target):
    def largest_error(got, wanted):
        return (got[0] - wanted[0]).abs().amax(1).mean()

    _, simulation = simulated(target=target, samples=[TEST], metric=largest_error)
    (got,), wanted = simulation.run(TEST), classifier()(TEST).detach()
    assert got.shape == wanted.shape
    assert figures(simulation) == pytest.approx(
        {
            "Top-1 agreement": (got.argmax(1) == wanted.argmax(1)).float().mean().item(),
            "Signal to noise": 20 * math.log10(wanted.norm() / (got - wanted).norm()),
            "largest_error": largest_error([got], [wanted]).item(),
        },
        rel=1e-3,
    )
    assert 15 < figures(simulation)["Signal to noise"] < 50
    assert ("estimate" in str(simulation)) == simulation.is_estimate == (target == "nnie")
    document = json.loads(json.dumps(simulation.to_dict(), allow_nan=False))
    assert sum(layer["blame"] or 0 for layer in document["layers"]) == pytest.approx(1)


def test_held_out_samples_do_not_calibrate_their_own_test():
    data = [*DATA[:3], DATA[3] * 50, *DATA[4:]]  # the one that is held out
    result = p2c.export(classifier(), DATA[0], target="nnie")
    simulation = result.simulate_int8(data)
    assert (simulation.calibrated_on, simulation.tested_on) == (24, 4)
    assert figures(simulation)["Signal to noise"] < 3
    wanted = classifier()(data[3])
    assert (simulation.run(data[3])[0] - wanted).norm() < 0.1 * wanted.norm()


def test_the_example_s_batch_and_unfolded_norms_change_nothing():
    (expected,) = simulated()[1].run(TEST[:7])
    result = p2c.export(classifier(), DATA[0][:3], target="dpu", optimize=False)
    with torch.inference_mode(), torch.autocast("cpu"):
        (got,) = result.simulate_int8(DATA).run(TEST[:7])
    assert got.equal(expected)


def test_a_map_is_compared_per_pixel():
    _, simulation = simulated(classifier()[:2], samples=[TEST])
    same = simulation.run(TEST)[0].argmax(1) == classifier()[:2](TEST).argmax(1)
    assert figures(simulation)["Per-pixel agreement"] == pytest.approx(same.float().mean().item())


def test_the_blame_falls_on_channels_that_lie_far_apart():
    model = classifier()
    with torch.no_grad():
        model[4].weight[0] *= 60
        model[7].weight[:, :4] /= 60
    result, simulation = simulated(model)
    row = simulation.layers["4"]
    assert row.blame > 0.6 and "weights' channels lie far apart" in row.cause
    assert simulation.layers["0"].snr_db > row.snr_db
    assert row.cause in str(simulation)
    report = result.report(simulation=simulation)
    assert {layer.name: layer.int8 for layer in report.layers}["4"] == row
    assert report.agreement == simulation.agreement
    with pytest.raises(p2c.ExportError, match="own simulate_int8"):
        simulated()[0].report(simulation=simulation)


def test_the_blame_falls_on_a_concat_of_unlike_ranges():
    torch.manual_seed(0)
    parts = {"a": nn.Conv2d(3, 4, 1), "b": nn.Conv2d(3, 4, 1), "c": nn.Conv2d(8, 4, 1)}
    parts["c"].weight.data[:, :4] = 0
    model = Net(lambda m, x: m.c(torch.cat([m.a(x) * 40, m.b(x)], 1)), **parts)
    row = simulated(model)[1].layers["cat"]
    assert row.blame > 0.9 and "unlike ranges" in row.cause


def test_an_adjusted_position_is_a_warning():
    model = nn.Sequential(nn.Conv2d(3, 2, 1))
    model[0].bias.data.fill_(1e-7)
    (warning,) = simulated(model)[1].warnings
    assert "position of the bias of 0 from 30" in warning


def test_small_weights_without_a_bias_keep_their_position():
    """With no bias in the files, the quantizer would lower it, to suit a shift of 16 bits."""
    model = nn.Sequential(nn.Conv2d(3, 2, 1, bias=False))
    model[0].weight.data.fill_(0.01)
    result, simulation = simulated(model)
    assert result.net.layer[1].convolution_param.bias_term
    assert simulation.layers["data"].position + 13 > 16 and not simulation.warnings


def test_a_layer_that_only_gives_its_bias_has_a_weight():
    """The real quantizer loses the bias of a layer whose weights are all zero."""
    model = nn.Sequential(nn.Conv2d(3, 2, 1))
    model[0].weight.data.zero_()
    result, simulation = simulated(model)
    assert np.abs(result._net.weights["0"][0]).max() == 2.0**-64
    assert result.verify(tolerance=0) and not simulation.warnings


def test_images_reach_the_net_as_whole_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 128, (4, 8, 8, 3), np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    preprocess = p2c.Preprocess(1 / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    options = {"target": "dpu", "preprocess": preprocess, "calibration": tmp_path.glob("*.png")}
    simulation = p2c.export(classifier(), DATA[0][:1], **options).simulate_int8()
    assert (simulation.layers["data"].position, simulation.layers["data"].snr_db) == (0, math.inf)


def test_the_quick_search_finds_the_position_with_the_least_error():
    for seed in range(200):
        x = noise(50 + seed * 20, seed=seed) ** (1 + seed % 4) * 1.1 ** (seed % 31)
        positions = range(widest_position(x), widest_position(x) + 5)
        least = min(positions, key=lambda p: (WeightSteps(p).round(x) - x).double().square().sum())
        assert closest_position(x) == least
    assert Steps(32767).round(x).count_nonzero() == 0


def test_nnie_s_grid():
    grid, smallest = Levels(1.02), 2 ** (-127 / 16)
    x = torch.tensor([1, -1, 1.04, 0.5, 0.49, 0, smallest * 0.51, smallest * 0.49, -smallest])
    expected = [1, -1, 1, 0.5, 0.5, 0, smallest, 0, -(2 ** (-126 / 16))]
    assert grid.round(x).tolist() == pytest.approx(expected, rel=1e-6)
    sweep = torch.logspace(-4, 1, 20000)
    assert len(grid.round(torch.cat([sweep, -sweep])).unique()) == 256
    assert (Levels(10.1, wide=True).round(sweep) / sweep - 1).abs().max() < 2 ** (1 / 256) - 0.9999


def test_dumps_tell_rounding_from_a_fault(tmp_path):
    x, model = TEST[:1], classifier()
    (_, whole), (_, stem) = simulated(), simulated(model[:4])
    np.save(tmp_path / "3.npy", stem.run(x)[0].numpy())
    np.save(tmp_path / "7.npy", whole.run(x)[0].numpy())
    comparison = whole.compare_dumps(tmp_path, x)
    assert comparison.ok and [row.simulation_db for row in comparison.blobs] == [math.inf] * 2
    assert all(row.float_db < 50 for row in comparison.blobs)

    wrong = stem.run(x)[0].flip(1)
    np.save(tmp_path / "3.npy", wrong.numpy())
    np.save(tmp_path / "7.npy", model[4:](wrong).detach().numpy())
    comparison = whole.compare_dumps(tmp_path, x)
    assert comparison.faults == ["3"] and "does not explain 3" in str(comparison)
    assert not json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["ok"]


def test_a_vendor_s_simulator_takes_the_scheme_s_place():
    seen = []

    class Doubling(Simulator):
        @contextmanager
        def calibrated(self, net, batches):
            seen.append([batch["data"].shape for batch in batches])
            yield lambda blobs: {net.outputs[0]: np.maximum(blobs["data"], 0) * 1.1}

    class Chip(p2c.targets.Nnie):
        def int8(self):
            return Doubling()

    _, simulation = simulated(nn.ReLU(), Chip(), DATA[0][:2], samples=[TEST[:5]])
    assert seen == [[(2, 3, 8, 8)] * 12]
    assert figures(simulation)["Signal to noise"] == pytest.approx(20)
    assert simulation.run(TEST[:3])[0].shape == TEST[:3].shape
    assert simulation.layers == {} and "20.0 dB" in str(simulation)


@pytest.mark.parametrize(
    ("target", "arguments", "words"),
    [
        ("caffe", {"data": DATA}, "no INT8 arithmetic"),
        ("dpu", {}, "needs calibration="),
        ("dpu", {"data": [DATA[0] * math.nan]}, "NaN"),
        ("dpu", {"data": [DATA[0][:, :2]]}, "shapes"),
        ("dpu", {"data": DATA, "metric": "top1"}, "function"),
        ("dpu", {"data": DATA, "metric": lambda got, wanted: got}, "one number"),
    ],
)
def test_bad_arguments_are_named(target, arguments, words):
    with pytest.raises(p2c.ExportError, match=words):
        p2c.export(classifier(), DATA[0], target=target).simulate_int8(**arguments)
