"""What ``export`` takes, and what it leaves as it was."""

import copy
import dataclasses
from collections import namedtuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from caffe_proto import read_net
from pytorch_to_caffe import runtimes
from tests.support import Net, as_module, assert_close, assert_right, saved, vary_norms

X = torch.randn(1, 3, 8, 8)


def cnn():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()
    return vary_norms(nn.Sequential(*layers, nn.Linear(144, 5)))


def run_in_caffe(result, folder, **inputs):
    runtime = runtimes.load("caffe", runtimes.Files(*saved(result, folder)))
    return runtime.run({name: x.numpy() for name, x in inputs.items()}, result.output_names)


class Nested(nn.Module):
    def forward(self, pair, scale, *, extra):
        (a, b), c = pair, extra["c"]
        return {"sum": a + b * scale, "more": [namedtuple("R", "c none")(c.relu(), None), a]}


def test_nested_and_keyword_inputs_and_outputs(tmp_path):
    a, b, c = torch.randn(2, 3), torch.randn(3), torch.randn(())
    names = {"input_names": ["a", "b", "c"], "output_names": ["x", "y", "z"]}
    result = p2c.export(Nested(), ([a * 2, b * 2], 0.5), {"extra": {"c": c * 2}}, **names)
    got = run_in_caffe(result, tmp_path, a=a, b=b, c=c)
    for name, expected in zip("xyz", [a + b / 2, c.relu(), a], strict=True):
        assert_close(got[name], expected)


def test_only_the_outputs_are_unread(tmp_path):
    def forward(x, unused):
        kept = x.chunk(3, 1)[1]
        x.sigmoid()
        return kept, kept + 1, kept, torch.ones(2)

    result = assert_right(forward, (X, X))
    assert sorted(read_net(*saved(result, tmp_path)).outputs) == sorted(set(result.output_names))
    assert len(set(result.output_names)) == 4


@pytest.mark.parametrize(
    "prepare",
    [
        nn.Module.train,
        nn.Module.half,
        nn.Module.double,
        nn.Module.bfloat16,
        lambda model: model.to(memory_format=torch.channels_last),
        nn.DataParallel,
        lambda model: torch.compile(model, backend="eager"),
        torch.jit.script,
        lambda model: torch.jit.trace(model.eval(), X),
        lambda model: torch.jit.freeze(torch.jit.script(model.eval())),
        torch.fx.symbolic_trace,
    ],
)
def test_exports_its_float32_eval_self_and_changes_nothing(prepare, tmp_path):
    plain = cnn()
    model = prepare(plain)
    plain[2].eval()
    x = X.to(next(plain.parameters()).dtype).contiguous(memory_format=torch.channels_last)
    state, modes = copy.deepcopy(plain.state_dict()), [m.training for m in plain.modules()]
    random_state = torch.get_rng_state()
    result = p2c.export(model, x, output_names=["y"])
    assert torch.equal(random_state, torch.get_rng_state())
    assert modes == [m.training for m in plain.modules()]
    torch.testing.assert_close(plain.state_dict(), state, rtol=0, atol=0, check_stride=True)
    assert_close(run_in_caffe(result, tmp_path, data=-X)["y"], plain.float().eval()(-X))


@pytest.mark.parametrize(
    "context", [torch.inference_mode, torch.enable_grad, lambda: torch.autocast("cpu")]
)
def test_under_the_callers_modes(context):
    model = cnn()
    with context():
        result = p2c.export(model, X.clone().requires_grad_(not torch.is_inference_mode_enabled()))
    result.verify("caffe", tolerance=1e-4)


def test_inputs_are_left_alone():
    x = X.clone()
    p2c.export(nn.ReLU(inplace=True), x)
    assert torch.equal(x, X)


def test_is_a_snapshot(tmp_path):
    model = cnn().eval()
    expected = model(-X)
    results = [p2c.export(model, X, output_names=["y"], optimize=on) for on in (False, True)]
    with torch.no_grad():
        for tensor in model.state_dict().values():
            tensor.zero_()
    for result in results:
        assert_close(run_in_caffe(result, tmp_path, data=-X)["y"], expected)


def test_layers_are_named_after_modules():
    block = Net(lambda m, x: F.relu(m.conv(m.conv(x)) + x), conv=nn.Conv2d(3, 3, 1))
    result = p2c.export(nn.Sequential(block), X)
    names = [layer.name for layer in result.net.layer]
    assert names == ["data", "0.conv", "0.conv_2", "0.add", "0.relu"]
    assert result.name_map == {"0.conv": "0.conv_2", "0": "0.relu"}


def test_odd_names_stay_text(tmp_path):
    model = nn.Sequential()
    for name in ('a"}\nlayer {', "data", "层 1"):
        model.add_module(name, nn.Conv2d(3, 3, 1))
    result = assert_right(model, X, name='x" input: "y')
    message = read_net(*saved(result, tmp_path)).message
    assert message.name == 'x" input: "y'
    assert [layer.name for layer in message.layer] == ["data", 'a"}_layer_{', "data_2", "层_1"]


def test_batch_size_is_free_where_samples_stay_apart():
    def forward(x):
        y = F.max_pool2d(x, 3, 2, 1) * x.mean((2, 3), keepdim=True)
        return F.interpolate(y, (5, 7), mode="bilinear").permute(0, 2, 3, 1).reshape(len(x), -1, 3)

    result = assert_right(forward, X, torch.randn(3, 3, 8, 8))
    assert not result.fixed_batch


@pytest.mark.parametrize(
    ("function", "call"),
    [
        (lambda x: x.mean(0), "torch.mean"),
        (lambda x: x.softmax(0), "torch.softmax"),
        (lambda x: x[0], "torch.select"),
        (lambda x: x[:1] + 1, "torch.slice"),
        (lambda x: x - x.mean(), "torch.mean"),
        (lambda x: x.chunk(2)[-1].unfold(2, 2, 2), "torch.chunk"),
        (lambda x: F.layer_norm(x, x.shape), "F.layer_norm"),
        (lambda x: x.flatten(1).tril(99), "torch.tril"),
        (lambda x: x.squeeze(), "torch.squeeze"),
        (lambda x: x.flatten(), "the output"),
        (lambda x: torch.cat([x, torch.ones(1, 1, 8, 8)], 1), "torch.cat"),
        (lambda x: F.instance_norm(x), "F.instance_norm"),
    ],
)
def test_says_what_fixes_the_batch_size(function, call):
    result = assert_right(function, X)
    assert result.fixed_batch
    assert result.batch_fixed_by.call == call
    assert "batch size fixed" in repr(result)


def test_weights_computed_in_forward_are_folded():
    conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 3))
    assert [layer.type for layer in assert_right(conv, X).net.layer] == ["Input", "Convolution"]


def test_printing_is_harmless(capsys):
    def forward(x):
        print(x + 1, f"{x.sum():.2f}")
        return x * 2

    assert_right(forward, torch.zeros(2))
    assert capsys.readouterr().out.startswith("tensor([1., 1.]) 0.00")


def test_names_bound_early_and_autograd_functions_are_seen():
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * x.sigmoid()

    assert_right(as_module(lambda x, relu=F.relu: Swish.apply(relu(x) - 1)), X)


def test_compiled_parts_run_eagerly():
    def forward(m, x):
        return m.inner(x) + compiled(x)

    compiled = torch.compile(lambda x: x.relu() + 1, backend="eager")
    model = Net(forward, inner=torch.compile(nn.Conv2d(3, 3, 1), backend="eager"))
    model(X)
    assert_right(model, X)


def test_a_dataclass_as_output():
    result = dataclasses.make_dataclass("Result", ["first", "rest"])
    assert len(assert_right(lambda x: result(x + 1, [x * 2]), X).outputs) == 2
