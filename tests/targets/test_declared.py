"""A target of the user's own: declaring it, and keeping to the declaration."""

import pickle
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.backend.emit import file_layers
from pytorch_to_caffe.cli.probing.nets import PROBES, Probe
from pytorch_to_caffe.targets import Dpu, declare, find_target
from pytorch_to_caffe.targets.fitting import fit_to_target
from pytorch_to_caffe.targets.forms import FORMS
from sweeps.declared import outcome
from tests.support import Net, assert_close, layer_types, refusal, vary_norms

X = torch.randn(1, 4, 6, 10, generator=torch.Generator().manual_seed(0))


def block():
    def forward(m, x):
        y = m.act(m.norm(m.conv(x)))
        y = y * F.adaptive_avg_pool2d(y, 1).sigmoid() - F.leaky_relu(x, 0.2).abs()
        return F.avg_pool2d(y[:, 1:], 3, 2, ceil_mode=True) * 3 + 1

    conv = nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)
    return vary_norms(Net(forward, conv=conv, norm=nn.BatchNorm2d(4), act=nn.PReLU(4)))


def forms_in(graph):
    return {name for name, form in FORMS.items() if any(map(form.is_in, graph.nodes))}


@pytest.mark.parametrize("optimize", [True, False])
def test_the_exporter_goes_around_what_the_tool_lacks(optimize):
    layers = ["Convolution", "Pooling", "Eltwise", "ReLU", "Sigmoid", "Reshape", "Concat", "Slice"]
    forms = [
        *("Convolution.no_bias", "Convolution.groups", "Convolution.dilation", "ReLU.slope"),
        *("Pooling.global", "Pooling.average_overhang", "Eltwise.subtraction"),
    ]
    target = declare("plain", layers=layers, without=forms)
    result = p2c.export(block(), X, target=target, optimize=optimize)
    assert set(layer_types(result)) <= set(layers) and not forms_in(result._graph) & set(forms)
    result.verify("caffe", tolerance=1e-5)


def test_what_has_no_way_around_is_refused_or_left_to_the_host():
    target = declare("small", without=["Eltwise.product"], limits={"Convolution": {"kernel": 3}})
    model = Net(lambda m, x: m.b(m.a(x) * x), a=nn.Conv2d(4, 4, 1), b=nn.Conv2d(4, 2, 5))
    reasons = [blocker.reason for blocker in refusal(model, X, target=target).blockers]
    assert "PROD" in reasons[0] and "kernel of Convolution is 3, and this needs 5" in reasons[1]
    model.a = nn.Sequential(nn.Conv2d(4, 64, 3, padding=1), nn.Conv2d(64, 4, 3, padding=1))
    deployment = p2c.deploy(model, X, target=target)
    assert [step.device for step in deployment.steps] == ["chip", "host"]
    deployment.verify("caffe")


def test_a_base_keeps_its_traits_and_gains_layers():
    target = declare("mine", base="dpu:arch=B512", extra_layers=["Upsample", "Sigmoid"])
    assert target.base == Dpu("B512") and target.input_ranks == (4,) and target.name == "mine"
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Upsample(scale_factor=2), nn.Sigmoid())
    result = p2c.export(model, X, target=target)
    assert layer_types(result) == ["Convolution", "Upsample", "Sigmoid"] and result.segments
    result.verify()


@pytest.mark.parametrize("base", p2c.targets.TARGETS)
def test_a_declared_target_can_go_to_another_process(base):
    target = declare("mine", base=base, without=["ReLU.slope"], extra_layers=["Upsample"])
    copy = pickle.loads(pickle.dumps(target))
    model = nn.Sequential(nn.Conv2d(4, 4, 1), nn.LeakyReLU(0.3), nn.Upsample(scale_factor=2))
    nets = [str(p2c.export(model, X, target=each).net) for each in (target, copy)]
    assert copy == target and nets[0] == nets[1] and "negative_slope" not in nets[1]


def test_toml_with_limits_and_a_schema(tmp_path):
    path = tmp_path / "My Chip.TOML"
    text = """# ours\r
arithmetic = "INT8"\r
extra_layers = ["Permute"]\r
limits = { name_length = 16, Pooling.kernel = 2 }\r
schema.LayerParameter.permute_param = "PermuteParameter = 154"\r
"""
    path.write_text(text, encoding="utf-8-sig")
    result = p2c.export(Net(lambda _, x: x.permute(0, 2, 3, 1)), X, target=path)
    assert (result.target, layer_types(result)) == ("My Chip", ["Permute"])
    assert result.net.layer[1].DESCRIPTOR.fields_by_name["permute_param"].number == 154
    assert "kernel of Pooling is 2" in str(refusal(nn.MaxPool2d(3, 1), X, target=str(path)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layers = [", "not TOML"),
        ("layer = []", "Did you mean 'layers'"),
        ('layers = "ReLU"', "layers is 'ReLU': should be a valid list"),
        ('without = ["relu"]', "Did you mean 'ReLU'"),
        ('without = ["Eltwise.coeff"]', "'Eltwise.coefficients'"),
        ('without = ["Input"]', "declares its inputs"),
        ('base = "tpu"', "Unknown target 'tpu'"),
        ('base = "chip.toml"', "built-in"),
        ('arithmetic = "int4"', "Unknown arithmetic"),
        ("name = 3", "name is 3: should be a valid string"),
        ("limits.kernel = 2.5", "limits.kernel is 2.5: should be a valid integer"),
        ("limits.kernels = 2", "Did you mean 'kernel'"),
        ("limits.Conv.kernel = 2", "Unknown layer type 'Conv'"),
        ("schema = 1", "schema is 1: should be a valid dictionary"),
        ('schema.LayerParameter.a = "float"', "TYPE = NUMBER"),
        ('schema.LayerParameter.a = "float = 1"', "schema is wrong"),
        ('schema.LayerParameter.a = "Absent = 999"', "Absent"),
    ],
)
def test_a_wrong_declaration_is_refused(text, cause, tmp_path):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(p2c.ExportError, match=cause):
        find_target(tmp_path / "chip.toml")


@pytest.mark.parametrize("base", p2c.targets.TARGETS)
def test_no_written_layer_has_what_the_target_lacks(base):
    avoided = []
    for probe_name, build in PROBES.items():
        name, probe = probe_name.partition("/")[0], Probe(build)
        if name.partition(".")[0] not in find_target(base).layer_types:
            continue
        (answer,) = probe.graph.run(probe.input)
        if fit_to_target(probe.graph, declare("mine", base=base, without=[name])).blockers:
            continue
        nodes = [layer.node for layer in file_layers(probe.graph, False, None)]
        assert name not in {node.op.type for node in nodes}
        assert name not in FORMS or not any(map(FORMS[name].is_in, nodes))
        assert_close(probe.graph.run(probe.input)[0].reshape(answer.shape), answer)
        avoided.append(name)
    assert len(avoided) > 20


@pytest.mark.parametrize(
    ("lacking", "text"),
    [
        ("Silence", '"Silence"'),
        ("Parameter", '"Parameter"'),
        ("Eltwise.coefficients", "coeff"),
        ("Convolution.no_bias", "bias_term: false"),
        ("Convolution.groups", "group:"),
    ],
)
def test_a_large_product_needs_no_part_that_is_lacking(lacking, text):
    model, pair = Net(lambda _, a, b: a @ b), (torch.randn(2, 40, 24), torch.randn(2, 24, 40))
    assert text in str(p2c.export(model, pair, target=declare("all")).net)
    result = p2c.export(model, pair, target=declare("mine", without=[lacking]))
    assert text not in str(result.net) and result.verify("caffe")


@pytest.mark.parametrize("base", ["opencv", "rknn", "sophgo"])
def test_a_base_loses_its_ceil_mode(base):
    pool = nn.MaxPool2d(3, 2)
    assert "ceil_mode" in str(p2c.export(pool, X, target=declare("all", base=base)).net)
    result = p2c.export(pool, X, target=declare("mine", base=base, without=["Pooling.ceil_mode"]))
    assert "ceil_mode" not in str(result.net) and result.verify("builtin")


def test_indices_are_refused_on_a_border_that_is_lacking():
    model = Net(lambda _, x: F.max_pool2d(x, 3, 1, 1, return_indices=True)[1].float())
    target = declare("mine", without=["Pooling.max_padding"])
    assert "leaves out its padding" in str(refusal(model, X, target=target))


def test_random_declarations_are_right_or_refused():
    found = [outcome(seed) for seed in range(40)]
    assert set(found) == {"right", "refused"}


def test_the_manual_lists_every_form():
    page = (Path(__file__).parents[2] / "docs/targets/own.md").read_text(encoding="utf-8")
    for name, form in FORMS.items():
        assert f"| `{name}` | {form.about} | {'yes' if form.avoid else 'no'} |" in page
