"""The probes find what a tool gets wrong, and become a target."""

import contextlib
import copy
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import pytorch_to_caffe as p2c
from caffe_proto import read_net, write_net
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.cli import main, probing
from pytorch_to_caffe.cli.catalog import SAMPLES, Sample
from pytorch_to_caffe.cli.probing.folder import TOLERANCES, stem_of
from pytorch_to_caffe.cli.probing.nets import PROBES, Probe
from pytorch_to_caffe.ir import Weight
from pytorch_to_caffe.runtimes.real_caffe import CAFFE
from pytorch_to_caffe.targets import Caffe, declare, find_target
from pytorch_to_caffe.targets.declared import Declaration
from pytorch_to_caffe.targets.fork_layers import FORK_LAYERS
from pytorch_to_caffe.targets.forms import FORMS
from tests.support import Net, layer_types

X = torch.randn(1, 4, 6, 10, generator=torch.Generator().manual_seed(0))
ALL = declare("all", extra_layers=FORK_LAYERS)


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


def test_every_layer_and_form_has_a_probe_that_holds_it():
    assert {*Caffe.layer_types, *FORK_LAYERS, *FORMS} <= PROBES.keys()
    for name in FORMS:
        assert any(map(FORMS[name].is_in, Probe(PROBES[name]).graph.nodes))


IN_CAFFE = """
import sys, caffe, numpy as np
for stem in sys.argv[1:]:
    net = caffe.Net(stem + ".prototxt", caffe.TEST, weights=stem + ".caffemodel")
    np.save("in_caffe/" + stem, net.forward(data=np.load("input.npy"), blobs=["out"])["out"])
"""


def test_probing_real_caffe_finds_its_layers(probes):
    (probes / "in_caffe").mkdir()
    stock = [name for name in PROBES if not name.startswith(FORK_LAYERS)]
    stems = list(map(stem_of, stock))  # it aborts on the others
    command = [CAFFE.home / "bin/python", "-c", IN_CAFFE, *stems]
    ran = subprocess.run(command, cwd=probes, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-2000:]
    findings = probing.judge(probes, probes / "in_caffe", "float32")
    assert [finding.probe for finding in findings if not finding.fault] == stock


def test_a_skipped_layer_is_noticed_even_in_int8():
    for name, build in PROBES.items():
        probe = Probe(build)
        (answer,) = probe.graph.run(probe.input)

        def skip(node, inputs, name=name):
            type = re.split("[./]", name)[0]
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


# These follow from the weights or the bottoms, or are what Caffe does anyway outside training.
IMPLIED = {
    *("shape", "num_output", "input_dim", "num_axes", "bias_term", "channel_shared"),
    *("expose_hidden", "use_global_stats", "dropout_ratio"),
}


def fields_of(layer):
    """The parameter block, descriptor and value of each field that a layer sets."""
    blocks = [block for field, block in layer.ListFields() if field.name.endswith("_param")]
    return [(block, field, value) for block in blocks for field, value in block.ListFields()]


def settings_of(layer):
    """Name each field that is not at its default. Each mode of an enum counts by itself."""
    for _, field, value in fields_of(layer):
        if field.enum_type:
            yield f"{field.name}={value}", field
        elif value != field.default_value and value != [1]:
            yield field.name, field


def misreadings(net, layer_type):
    """Give the net as tools would read it that ignore one field or weight of a layer type."""
    own = [layer for layer in net.message.layer if layer.type == layer_type]
    for setting, field in dict(each for layer in own for each in settings_of(layer)).items():
        modes = [mode.number for mode in field.enum_type.values] if field.enum_type else [None]
        for mode in (mode for mode in modes if not setting.endswith(f"={mode}")):
            wrong = copy.deepcopy(net)
            for layer in (layer for layer in wrong.message.layer if layer.type == layer_type):
                for block in (block for block, other, _ in fields_of(layer) if other is field):
                    block.ClearField(field.name)
                    if mode is not None:
                        setattr(block, field.name, mode)
            yield setting, wrong
    for position in range(len(net.weights.get(own[-1].name, ()))):
        wrong = copy.deepcopy(net)
        for weights in (wrong.weights.get(layer.name, []) for layer in own):
            weights[position : position + 1] = map(np.zeros_like, weights[position : position + 1])
        yield f"weight {position}", wrong


@pytest.fixture(scope="module")
def errors(probes, tmp_path_factory):
    """How far each probe's result is off, for each setting that a tool may ignore."""
    folder, found = tmp_path_factory.mktemp("misread"), {}
    shutil.copy(probes / "input.npy", folder)
    for name in PROBES.keys() - {"rank_5"}:
        stem, layer_type = stem_of(name), re.split("[./]", name)[0]
        net = read_net(probes / f"{stem}.prototxt", probes / f"{stem}.caffemodel", ALL.schema)
        answer = np.load(probes / "answers" / f"{stem}.npy")
        for setting, wrong in misreadings(net, layer_type):
            write_net(wrong, folder / "net.prototxt", folder / "net.caffemodel")
            try:
                got = run(folder, "net").reshape(answer.shape)
                error = np.nan_to_num(abs(got - answer).max() / abs(answer).max(), nan=np.inf)
            except (p2c.ExportError, ValueError, KeyError):  # refused, or of another size
                error = np.inf
            found.setdefault((name, layer_type, setting), []).append(error)
    return {key: min(filter(None, each), default=0) for key, each in found.items()}


def test_an_ignored_field_or_weight_fails_its_probe_even_in_int8(errors):
    weak = {key: error for key, error in errors.items() if 0 < error < 2 * TOLERANCES["int8"]}
    assert len(errors) > 200 and not weak


@pytest.mark.filterwarnings("ignore")
def test_each_field_that_an_export_writes_is_probed(errors):
    layers = []
    for sample in map(Sample, SAMPLES.values()):
        with contextlib.suppress(p2c.ExportError):
            layers += p2c.export(sample, sample.inputs(), target=ALL).net.layer
    written = {(layer.type, setting) for layer in layers for setting, _ in settings_of(layer)}
    noticed = {(layer_type, setting) for (_, layer_type, setting), error in errors.items() if error}
    assert {setting for _, setting in written - noticed} <= IMPLIED


def test_a_right_tool_passes_in_int8():
    def rounded(x):
        step = 2.0 ** torch.log2(x.abs().max().clamp(min=1e-9) / 127).ceil()
        return (x / step).round() * step

    def in_int8(node, inputs):
        op = node.op.map_weights(lambda weight: Weight(rounded(weight.tensor)))
        return list(map(rounded, op.outputs(*inputs)))

    failing = set()
    for name, build in PROBES.items():
        probe = Probe(build)
        (answer,), (got,) = (
            probe.graph.run(probe.input),
            probe.graph.run(rounded(probe.input), hook=in_int8),
        )
        if (got - answer).abs().max() > TOLERANCES["int8"] * answer.abs().max():
            failing.add(name)
    assert failing <= {"Threshold", "ArgMax", "Pooling.indices"}  # rounding moves a decision


def probed(probes, path, *lacking, flags=()):
    """Run ``probe -o`` for a tool that refuses these probes."""
    folder = path.parent / "probes"
    shutil.copytree(probes, folder, dirs_exist_ok=True)
    for name in lacking:
        (folder / "results" / f"{stem_of(name)}.npy").unlink()
    return main(["probe", str(folder), "-o", str(path), *flags])


def test_one_wrong_mode_costs_the_layer_type(probes, tmp_path):
    assert probed(probes, tmp_path / "chip.toml", "Reduction/sum") == 0
    result = p2c.export(Net(lambda _, x: x.sum((1, 2, 3))), X, target=tmp_path / "chip.toml")
    assert "Reduction" not in layer_types(result) and result.verify("caffe")


@pytest.mark.parametrize(
    "typed",
    [
        '# From the manual\nlayers = ["Convolution"]\n\n[limits]\nchannels = 1234  # page 7\n',
        'name = "npu"\nbase = "nnie"\nwithout = ["TanH"]\nlimits = { kernel = 11 }\n',
        'arithmetic = "INT8"\nwithout = [\n "TanH",  # slow\n "Exp"  # too\n]\nlimits.pad = 3\n',
        'limits.Pooling.kernel = 3\n[schema.LayerParameter]\nmine = "uint32 = 900"\n',
    ],
)
def test_probing_again_keeps_what_the_user_typed(typed, probes, tmp_path):
    path = tmp_path / "chip.toml"
    path.write_text(typed)
    before = Declaration.read(path)
    assert probed(probes, path, "ELU", "ReLU.slope", "rank_5") == 0
    after = Declaration.read(path)
    assert after.without == sorted([*before.without, "ELU", "ReLU.slope"])
    assert after.limits == {**before.limits, "rank": 4}
    assert (after.name, after.base, after.schema) == (before.name, before.base, before.schema)
    assert after.arithmetic == (before.arithmetic or "float32")
    assert probed(probes, path) == 0
    assert Declaration.read(path).without == before.without
    assert "ELU" in find_target(path).layer_types
    assert all(comment in path.read_text() for comment in re.findall("#.*", typed))


def test_probing_again_lifts_its_own_limit(probes, tmp_path):
    assert probed(probes, tmp_path / "chip.toml", "rank_5") == 0
    assert probed(probes, tmp_path / "chip.toml") == 0
    assert Declaration.read(tmp_path / "chip.toml").limits == {}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("limits.rank = 5", "rank 5"), ('arithmetic = "float32"', "in int8"), ("notes", "not TOML")],
)
def test_a_file_that_disagrees_with_the_results_stays(typed, cause, probes, tmp_path, capsys):
    (path := tmp_path / "chip.toml").write_text(typed)
    assert probed(probes, path, "rank_5", flags=["--arithmetic", "int8"]) == 1
    assert cause in capsys.readouterr().err and path.read_text() == typed
