"""How a model is split between a chip and its host."""

from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import StopAt
from pytorch_to_caffe.ir import ops
from pytorch_to_caffe.passes.legalize import Arithmetic
from pytorch_to_caffe.targets import fitting
from sweeps import deployments, edge
from tests.support import Net, as_module, assert_close, layer_types, vary_norms
from tests.targets.wrong_forms import off_the_chip

CHIPS = ["dpu", "nnie"]
X = torch.randn(1, 8, 12, 12)


@dataclass(frozen=True)
class Toy(p2c.targets.Target):
    """A chip of the user's own. It has no Sigmoid, and leaves large kernels to its CPU."""

    max_outputs: int | None = None
    name = "toy"
    arithmetic = Arithmetic.INT8
    input_ranks = (4,)
    layer_types = frozenset({"Convolution", "ReLU", "Eltwise", "Power", "Concat", "Pooling"})

    def cpu_nodes(self, graph):
        large = (n for n in graph.nodes if isinstance(n.op, ops.Sliding) and n.op.kernel[0] > 3)
        return dict.fromkeys(large, "its kernel is over 3")


def conv(inputs=8, outputs=8, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, **options)


def deployed(model, args=X, target="dpu", **options):
    """Deploy, and hold the steps and each net's own placement to account on another input."""
    model = as_module(model).eval()
    deployment = p2c.deploy(model, args, target=target, **options)
    other = [torch.randn_like(x) for x in tree_leaves(args)]
    for got, expected in zip(deployment.run(*other), tree_leaves(model(*other)), strict=True):
        assert_close(got.numpy(), expected)
    assert not [why for net in deployment.nets for why in off_the_chip(net)]
    assert all(step.reasons for step in deployment.steps if step.device == "host")
    return deployment


def devices(deployment):
    return [step.device for step in deployment.steps]


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU())
        self.heads = nn.ModuleList([conv(8, 12), conv(8, 12, stride=2)])
        self.register_buffer("anchors", torch.rand(1, 360, 4) * 100)

    def forward(self, x):
        x = self.body(x)
        rows = [head(x).permute(0, 2, 3, 1).reshape(1, -1, 6) for head in self.heads]
        rows = torch.cat(rows, 1)
        return {"boxes": rows[..., :4].exp() * self.anchors, "scores": rows[..., 4:].softmax(-1)}


class Excited(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = conv(), conv()
        self.gate = nn.Sequential(conv(8, 2, 1), nn.ReLU(), conv(2, 8, 1), nn.Sigmoid())

    def forward(self, x):
        x = self.before(x).relu()
        return self.after(x * self.gate(F.adaptive_avg_pool2d(x, 1)))


@pytest.mark.parametrize("target", [*CHIPS, "caffe", "opencv", Toy()], ids=str)
def test_a_model_that_fits_is_one_net_with_the_exports_layers(target):
    model = nn.Sequential(conv(), nn.ReLU(), conv())
    (net,) = (deployment := deployed(model, target=target)).nets
    assert devices(deployment) == ["chip"] and deployment.chip_share == 1
    assert net.net.layer == p2c.export(model, X, target=target).net.layer


@pytest.mark.parametrize("target", [*CHIPS, Toy()], ids=str)
def test_a_detector_is_one_net_and_a_tail(target):
    deployment = deployed(vary_norms(Detector()), target=target)
    assert devices(deployment) == ["chip", "host"]
    assert list(deployment.outputs) == ["boxes", "scores"]


def test_a_gate_goes_to_the_host_with_its_reason_and_its_cost():
    deployment = deployed(Excited())
    first, gate, last = deployment.steps
    assert devices(deployment) == ["chip", "host", "chip"]
    assert first.macs + gate.macs == 8 * 8 * 9 * 144 + 32 == last.macs + 32
    assert gate.output_bytes == last.input_bytes == 4 * X.numel()
    assert "'gate.3'" in gate.reasons[0]
    assert "2 nets and 1 host step" in str(deployment) and gate.reasons[0] in str(deployment)


def test_what_a_chip_leaves_to_its_cpu_goes_to_the_host():
    deployment = deployed(nn.Sequential(conv(), conv(kernel=5), nn.ReLU(), conv()), target=Toy())
    assert devices(deployment) == ["chip", "host", "chip"]
    assert "its kernel is over 3" in deployment.steps[1].reasons[0]
    assert layer_types(deployment.nets[1]) == ["Convolution"]


@pytest.mark.parametrize(("kernel", "nets"), [(1, 1), (3, 2)])
def test_no_net_is_made_for_a_small_subgraph(kernel, nets):
    model = nn.Sequential(conv(8, 16), nn.Sigmoid(), conv(16, 2, kernel))
    assert len(deployed(model, target=Toy()).nets) == nets


def test_many_small_subgraphs_together_stay_on_the_chip():
    model = nn.Sequential(*(part for _ in range(30) for part in (conv(kernel=1), nn.Sigmoid())))
    assert deployed(model, target=Toy()).chip_share >= 0.95


def test_branches_share_a_net_as_far_as_its_outputs_allow():
    heads = nn.ModuleList(conv() for _ in range(5))
    model = Net(
        lambda m, x: [head(y).sigmoid() for y in [m.a(x)] for head in m.heads],
        a=conv(),
        heads=heads,
    )
    assert len(deployed(model, target=Toy()).nets) == 1
    limited = deployed(model, target=Toy(max_outputs=2))
    assert limited.chip_share == 1 and max(len(net.outputs) for net in limited.nets) == 2


@pytest.mark.parametrize("target", CHIPS)
def test_several_inputs_and_odd_outputs(target):
    def forward(m, a, unused, b):
        y = m.c((m.a(a) + m.b(b)).relu())
        return y, b, y, torch.ones(2), y.sum()

    model, names = Net(forward, a=conv(), b=conv(), c=conv()), list("vwxyz")
    deployment = deployed(
        model, (X, X[0], X + 1), target, output_names=names, input_names=list("abc")
    )
    assert list(deployment.inputs) == list("abc") and list(deployment.outputs) == names
    assert deployment.chip_share == 1 and "v" in deployment.nets[-1].output_names


@pytest.mark.parametrize("target", [*CHIPS, Toy()], ids=str)
def test_products_on_tokens_run_as_convolutions(target):
    layers = [nn.LayerNorm(16), nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 16), nn.GELU()]
    deployment = deployed(nn.Sequential(*layers), torch.randn(1, 20, 16), target)
    assert len(deployment.nets) == 1 and deployment.chip_share == 1


def test_a_constant_matrix_on_the_left_runs_as_a_convolution():
    model = Net(lambda m, x: (m.w @ x.sigmoid()).sigmoid(), w=torch.randn(9, 20))
    assert deployed(model, torch.randn(2, 20, 16), Toy()).chip_share == 1


@pytest.mark.parametrize("target", CHIPS)
def test_recurrence_and_attention_deploy(target):
    def forward(m, x):
        tokens = m.rnn(m.conv(x).relu().mean(2).permute(2, 0, 1))[0]
        return m.attention(tokens, tokens, tokens)[0].log_softmax(-1)

    model = Net(forward, conv=conv(), rnn=nn.LSTM(8, 4), attention=nn.MultiheadAttention(4, 2))
    deployment = deployed(model, target=target)
    assert devices(deployment)[0] == "chip" and devices(deployment)[-1] == "host"


@pytest.mark.parametrize("target", CHIPS)
def test_a_keyword_spotter_keeps_its_convolutions_in_one_net(target):
    deployment = deployed(vary_norms(edge.KeywordSpotter()), torch.randn(1, 40, 33), target)
    assert len(deployment.nets) == 1 and deployment.chip_share > 0.99


def test_a_model_with_nothing_for_the_chip_says_so():
    deployment = deployed(lambda x: x.sin().floor())
    assert devices(deployment) == ["host"] and "the host does all" in deployment.warnings[0]


def test_what_cannot_be_captured_is_still_refused():
    with pytest.raises(p2c.ExportError) as caught:
        p2c.deploy(Net(lambda m, x: x[m.conv(x) > 0], conv=conv()), X, target="dpu")
    assert [blocker.code for blocker in caught.value.blockers] == ["dynamic_shape"]


def test_following_a_refusals_stop_loses_no_branch():
    def forward(m, x):
        y = m.body(x).sigmoid()
        boxes, scores = m.boxes(y), m.scores(y)
        return boxes[scores > 0]

    model = Net(forward, body=conv(), boxes=conv(), scores=conv())
    with pytest.raises(p2c.ExportError) as caught:
        p2c.deploy(model, X, target="dpu")
    (stop,) = {r for b in caught.value.blockers for r in b.remedies if isinstance(r, StopAt)}
    assert stop.modules == ("boxes", "scores")
    assert len(p2c.deploy(model, X, target="dpu", stop_at=stop.modules).outputs) == 2


def test_a_custom_layer_stays_in_its_net():
    own = {nn.Tanh: lambda module, x: p2c.custom_layer("Mine", x)}
    model = nn.Sequential(conv(), nn.Tanh(), nn.Sigmoid())
    deployment = p2c.deploy(model, X, target="dpu", converters=own)
    assert layer_types(deployment.nets[0]) == ["Convolution", "Mine"]
    with pytest.raises(p2c.ExportError, match="custom layer"):
        deployment.run(X)


def test_advice_names_the_substitution_that_removes_transfers():
    model = nn.Sequential(conv(), nn.SiLU(), conv(), nn.SiLU(), conv(), nn.Sigmoid())
    exact = deployed(model)
    (advice,) = exact.advice
    assert "smooth_as_relus" in advice and "1 net of these 3" in advice
    changed = p2c.deploy(model, X, target="dpu", substitute="smooth_as_relus", calibration=[X])
    assert devices(changed) == ["chip", "host"] and not changed.advice
    assert changed.smoothing.activations == 2 and "torch.sigmoid" in changed.steps[1].reasons[0]


def test_an_activation_beside_a_host_step_stays_exact():
    model = nn.Sequential(conv(), nn.SiLU(), nn.Softmax(1), conv(), nn.SiLU(), conv())
    changed = p2c.deploy(model, X, target="dpu", substitute="smooth_as_relus")
    assert [one.origin.module for one in changed.substitutions] == ["4"]


def test_a_mark_for_a_layer_that_no_net_has_is_refused():
    with pytest.raises(p2c.ExportError, match="no layer 'gone'"):
        p2c.deploy(Excited(), X, target=p2c.targets.Nnie(high_precision=["gone"]))


def test_a_deployment_is_a_snapshot_and_checks_its_inputs():
    deployment = deployed(model := Excited())
    before = deployment.run(X)[0]
    for parameter in model.parameters():
        parameter.data.add_(1)
    assert torch.equal(deployment.run(X)[0], before)
    with pytest.raises(p2c.ExportError, match=r"takes \[\(1, 8, 12, 12\)\]"):
        deployment.run(X[..., 1:])


def test_another_batch_size_runs_in_parts_unless_samples_mix():
    batch = torch.randn(3, *X.shape[1:])
    assert_close(deployed(model := Excited()).run(batch)[0].numpy(), model(batch))
    with pytest.raises(p2c.ExportError, match="example's shape"):
        deployed(Net(lambda m, x: m.conv(x) / len(x), conv=conv())).run(batch)


def test_each_net_is_an_export_that_verifies_against_its_part():
    for net in deployed(Excited()).nets:
        assert net.verify("builtin").layers and net.report().total.macs


def test_the_work_of_fitting_grows_as_the_model_does(monkeypatch):
    def fitted_nodes(depth):
        counts, fit = [], fitting.fit_to_target
        with monkeypatch.context() as patch:
            patch.setattr(
                fitting, "fit_to_target", lambda g, *a: counts.append(len(g.nodes)) or fit(g, *a)
            )
            block = [conv(), nn.ReLU(), conv(kernel=5), nn.ReLU(), conv(), nn.Sigmoid()]
            p2c.deploy(nn.Sequential(*block * depth), X, target=Toy())
        return sum(counts)

    assert fitted_nodes(24) <= 4.5 * fitted_nodes(6)


def test_random_programs_deploy():
    counts = deployments.program_outcomes(first_seed=0, count=3)
    assert counts == {("dpu", "right"): 3, ("nnie", "right"): 3}
