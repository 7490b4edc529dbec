"""``tune_int8``, and the parts that it is made of."""

import copy
import math

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import THE_MODEL
from pytorch_to_caffe.ir import Blob, NetStep, Node, Plan, Weight, ops
from pytorch_to_caffe.quantize import fit, layerwise
from pytorch_to_caffe.quantize.calibration import weight_grids
from pytorch_to_caffe.quantize.equalize import equalize
from pytorch_to_caffe.quantize.linear import Linear, places_in, planes
from pytorch_to_caffe.quantize.statistics import measure_channels
from pytorch_to_caffe.quantize.transfers import Nets
from tests.quantize.test_int8 import DATA, TEST, classifier, figures, noise
from tests.support import Net, saved


def uneven():
    """The same function, with channels whose ranges lie a hundredfold apart."""
    model, factors = classifier(), torch.logspace(-1, 1, 8)
    with torch.no_grad():
        model[1].weight *= factors
        model[1].bias *= factors
        model[4].weight /= factors[:, None, None, None]
    return model


def tuned(model, target="dpu", **options):
    options = {"calibration": DATA, "tune_int8": True} | options
    return p2c.export(model, DATA[0][:1], target=target, **options)


def snr(result):
    return figures(result.simulate_int8(DATA, samples=[TEST]))["Signal to noise"]


@pytest.mark.parametrize(("target", "gain"), [("dpu", 12), ("nnie", 1)])
def test_tuning_wins_back_what_uneven_channels_lose(target, gain, tmp_path):
    model = uneven()
    before = copy.deepcopy(model.state_dict())
    result = tuned(model, target)
    assert snr(result) > snr(tuned(model, target, tune_int8=False)) + gain
    assert result.tuning.applied and "tuned for INT8" in result.warnings[0]
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())

    scheme = result._target.int8()
    for node in result._graph.nodes:  # the vendor's rounding leaves the weights as they are
        for ours, grid in zip(node.op.weights, weight_grids(node.op, scheme), strict=True):
            theirs = grid.round(ours.tensor) if grid else ours.tensor
            torch.testing.assert_close(theirs, ours.tensor, rtol=1e-4, atol=0)

    for limit, ok in ((0.1, True), (1e-4, False)):
        options = {"samples": [TEST[:2]], "max_change": {"tune_int8": limit}, "check": False}
        assert result.verify("builtin", **options).ok == ok

    first = saved(result, tmp_path)[1].read_bytes()
    torch.manual_seed(5)
    with torch.inference_mode():
        assert saved(tuned(model, target), tmp_path)[1].read_bytes() == first


def test_a_net_that_tuning_makes_worse_stays_untuned(tmp_path, monkeypatch):
    def spoilt(layer, *_):
        return layer.with_values(layer.matrix * 1.2, layer.bias)

    monkeypatch.setattr(layerwise, "fit_layer", spoilt)
    result = tuned(classifier())
    assert not result.tuning.applied and "did no better" in result.warnings[0]
    plain = saved(tuned(classifier(), tune_int8=False), tmp_path)[1].read_bytes()
    assert saved(result, tmp_path)[1].read_bytes() == plain
    assert result.verify("builtin").ok


def branching():
    def forward(m, x):
        x = m.stem(x).relu()
        x = (x + m.branch(x)).relu()
        both = torch.cat([m.up(nn.functional.avg_pool2d(x, 2)), m.norm(x)], 1)
        capped = nn.functional.relu6(m.capped(both) * 20)
        return m.head(m.after(capped).relu().flatten(1)), m.side(both)

    torch.manual_seed(0)
    parts = {"stem": nn.Conv2d(3, 4, 3, padding=1), "branch": nn.Conv2d(4, 4, 3, 1, 1, groups=4)}
    parts |= {"up": nn.ConvTranspose2d(4, 2, 4, 2, 1), "norm": nn.BatchNorm2d(4)}
    parts |= {"capped": nn.Conv2d(6, 4, 1), "after": nn.Conv2d(4, 2, 3, 2, bias=False)}
    return Net(forward, head=nn.Linear(18, 3), side=nn.Conv2d(6, 1, 1), **parts).eval()


def test_equalising_keeps_the_outputs_on_any_input():
    result = p2c.export(branching(), DATA[0], target="dpu")
    graph, scheme = result._graph.clone(), result._target.int8()
    scheme.prepare(graph)
    plan = Plan.of(NetStep("", graph, (), ()))
    channels = measure_channels(plan, [[x] for x in DATA])
    factors = equalize(Nets(plan, channels), scheme.observers(graph), channels, scheme)
    assert {"stem", "up", "after"} <= {
        b.name for b, f in factors.items() if (f - 1).abs().max() > 0.01
    }
    assert "capped" not in {blob.name for blob in factors}
    for got, wanted in zip(graph.run(TEST * 10), result._graph.run(TEST * 10), strict=True):
        torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"target": "nnie"}])
def test_a_net_of_many_kinds_of_layer_gains(options):
    model = branching()
    with torch.no_grad():  # one channel takes most of the range, and matters little
        model.up.weight[:, 0] *= 100
        model.capped.weight[:, 0] /= 100
        model.side.weight[:, 0] /= 100
    result = tuned(model, **options)
    assert result.tuning.tuned_db > result.tuning.untuned_db + 3


def test_memory_and_very_wide_layers_have_limits(monkeypatch):
    monkeypatch.setattr(layerwise, "_LIVE_BYTES", 40_000)
    monkeypatch.setattr(fit, "_MOST_COLUMNS", 30)
    few, many = (tuned(uneven(), calibration=[noise(n, 3, 8, 8)]).tuning for n in (30, 300))
    assert few.applied and many.applied
    assert few.fitted_on == many.fitted_on < 25


WINDOWS = [ops.Window(), ops.Window((2, 1), (1, 2), (1, 2), 2), ops.Window((3, 2), (3, 0), (2, 1))]


@pytest.mark.parametrize("kind", [ops.Convolution, ops.Deconvolution])
@pytest.mark.parametrize("window", WINDOWS)
def test_a_layer_is_its_matrix_times_its_columns(kind, window):
    x, op = noise(2, 4, 7, 6), kind(Weight(noise(4, 4 // window.groups, 2, 3)), None, window)
    layer, wanted = Linear.of(Node.of(op, [Blob(tuple(x.shape))], THE_MODEL)), op.run(x)
    columns = layer.columns_at(x, torch.arange(places_in(wanted.shape)))
    got = layer.matrix @ columns.unflatten(0, (window.groups, -1))
    torch.testing.assert_close(got.flatten(0, 1), planes(wanted))
    assert layer.with_values(layer.matrix, None).weight.tensor.equal(op.weight.tensor)


def test_the_proposed_layers_are_the_few_that_need_16_bits():
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Conv2d(3, 3, 1) for _ in range(4)))
    with torch.no_grad():  # the third layer's input is a small signal on a large offset
        model[1].bias += 4
        model[2].bias -= 4 * model[2].weight.sum((1, 2, 3))
    simulation = tuned(model, "nnie", tune_int8=False).simulate_int8()
    assert simulation.high_precision == ["2"] and "Mark as 16-bit: 2" in str(simulation)

    marked = tuned(model, p2c.targets.Nnie(high_precision=["2"]), tune_int8=False)
    assert [layer.name for layer in marked.net.layer][-2:] == ["2_hp", "3"]
    assert marked.simulate_int8().layers["1"].bits == 16
    assert snr(marked) > figures(simulation)["Signal to noise"] + 2
    with pytest.raises(p2c.ExportError, match="no layer 'conv9'"):
        tuned(model, p2c.targets.Nnie(high_precision=["conv9"]))

    with torch.no_grad():  # an offset that tuning cannot make up for
        model[1].bias += 20
        model[2].bias -= 20 * model[2].weight.sum((1, 2, 3))
    assert tuned(model, "nnie").tuning.high_precision == ["2"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "caffe"}, "tune_int8 needs a chip"),
        ({"calibration": None}, "tune_int8 needs calibration="),
        ({"calibration": [DATA[0][:1]]}, "too few"),
        ({"calibration": [x * math.inf for x in DATA]}, "NaN or an infinity"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(p2c.ExportError, match=words):
        tuned(classifier(), **options)


@pytest.mark.parametrize("target", ["dpu", "nnie"])
def test_blank_samples_and_dead_layers_give_finite_weights(target):
    dead = classifier()
    dead[1].bias.data.fill_(-100)
    for model, data in ((classifier(), [torch.zeros(6, 3, 8, 8)]), (dead, DATA)):
        graph = tuned(model, target, calibration=data)._graph
        assert all(weight.is_finite for node in graph.nodes for weight in node.op.weights)
