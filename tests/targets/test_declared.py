"""A target of the user's own: declaring it, and finding its layers with probes."""

import json
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.cli import main, probing
from pytorch_to_caffe.cli.probing.nets import PROBES, Probe
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from pytorch_to_caffe.targets import Caffe, Dpu, declare, find_target
from pytorch_to_caffe.targets.declared import Declaration
from pytorch_to_caffe.targets.fork_layers import FORK_LAYERS
from pytorch_to_caffe.targets.forms import FORMS
from sweeps.declared import outcome
from tests.support import Net, layer_types, refusal, vary_norms

X = torch.randn(1, 4, 6, 10, generator=torch.Generator().manual_seed(0))
ALL = declare("all", extra_layers=FORK_LAYERS)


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
    (tmp_path / "again.toml").write_text(Declaration.read(path).as_toml())
    assert find_target(tmp_path / "again.toml") == find_target(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("layers = [", "not TOML"),
        ("layer = []", "Did you mean 'layers'"),
        ('layers = "ReLU"', "layers is 'ReLU': should be a valid list"),
        ('without = ["relu"]', "Did you mean 'ReLU'"),
        ('without = ["Eltwise.coeff"]', "'Eltwise.coefficients'"),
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


def test_random_declarations_are_right_or_refused():
    found = [outcome(seed) for seed in range(40)]
    assert set(found) == {"right", "refused"}


def test_every_layer_and_form_has_a_probe_that_holds_it():
    assert {*Caffe.layer_types, *FORK_LAYERS, *FORMS} <= PROBES.keys()
    for name in FORMS:
        assert name in forms_in(Probe(PROBES[name]).graph)


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    """The probes, with the built-in runner's results."""
    folder = tmp_path_factory.mktemp("probes")
    for stem in probing.write_probes(folder):
        np.save(folder / "results" / stem, run(folder, stem))
    return folder


def run(folder, stem):
    paths = folder / f"{stem}.prototxt", folder / f"{stem}.caffemodel"
    runner = runtimes.load("builtin", runtimes.Files(*paths, ALL.schema, ALL))
    return runner.run({"data": np.load(folder / "input.npy")}, ["out"])["out"]


def test_the_saved_probes_give_their_answers(probes):
    assert not [f for f in probing.judge(probes, probes / "results", "float32") if f.fault]


IN_CAFFE = """
import sys, caffe, numpy as np
for stem in sys.argv[1:]:
    net = caffe.Net(stem + ".prototxt", caffe.TEST, weights=stem + ".caffemodel")
    np.save("in_caffe/" + stem, net.forward(data=np.load("input.npy"), blobs=["out"])["out"])
"""


def test_probing_real_caffe_finds_its_layers(probes):
    (probes / "in_caffe").mkdir()
    stock = [name for name in PROBES if name not in FORK_LAYERS and "Permute" not in name]
    stems = [name.replace(".", "-") for name in stock]  # it aborts on the others
    command = [CAFFE.home / "bin/python", "-c", IN_CAFFE, *stems]
    ran = subprocess.run(command, cwd=probes, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-2000:]
    findings = probing.judge(probes, probes / "in_caffe", "float32")
    found = probing.declaration_from(findings, "found", "float32")
    assert (set(found.layers), found.without, found.limits) == (Caffe.layer_types, [], {})


def test_a_skipped_layer_is_noticed_even_in_int8():
    for name, build in PROBES.items():
        probe = Probe(build)
        (answer,) = probe.graph.run(probe.input)

        def skip(node, inputs, name=name):
            type = name.partition(".")[0]
            is_skipped = node.op.type == type and node.input_shapes[:1] == [node.outputs[0].shape]
            return inputs[:1] if is_skipped and not node.outputs[1:] else node.op.outputs(*inputs)

        (got,) = probe.graph.run(probe.input, hook=skip)
        if not torch.equal(got, answer):
            assert (got - answer).abs().max() > 0.12 * answer.abs().max(), name


def test_results_become_a_target(probes, tmp_path, capsys):
    folder = Path(shutil.copytree(probes, tmp_path / "probes"))
    results, toml = folder / "results", tmp_path / "chip.toml"
    (results / "Power.npy").unlink()
    shutil.copy(results / "Eltwise.npy", results / "Eltwise-subtraction.npy")
    np.load(results / "ReLU.npy").tofile(results / "ReLU.bin")
    np.savetxt(results / "TanH.txt", np.load(results / "TanH.npy").ravel())
    for stem in ("ReLU", "TanH"):
        (results / f"{stem}.npy").unlink()
    assert main(["probe", str(folder), "-o", str(toml), "--json"]) == 0
    faults = {
        name for name, fault in json.loads(capsys.readouterr().out)["probes"].items() if fault
    }
    assert faults == {"Power", "Eltwise.subtraction"}

    result = p2c.export(Net(lambda _, x: (x.tanh() - x.relu()) * 2), X, target=toml)
    assert "Power" not in layer_types(result) and "-1" not in str(result.net)
    result.verify("caffe")

    (results / "Convolution.npy").unlink()
    assert main(["probe", str(folder), "-o", str(toml)]) == 1
    assert "starts with a Convolution" in capsys.readouterr().err


def test_probes_replace_no_other_file(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(p2c.SaveError, match="is in the way"):
        probing.write_probes(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_manual_lists_every_form():
    page = (Path(__file__).parents[2] / "docs/targets/own.md").read_text(encoding="utf-8")
    for name, form in FORMS.items():
        assert f"| `{name}` | {form.about} | {'yes' if form.avoid else 'no'} |" in page
