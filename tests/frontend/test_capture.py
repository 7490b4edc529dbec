"""The trace is of the model that its user runs, and tells what later stages need to know."""

import dataclasses
import inspect
from collections import namedtuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.frontend.capture import Program, Rp
from pytorch_to_caffe.frontend.convert.extend import conversions_with
from tests.support import Net, as_module, assert_right, refusal, saved, vary_norms

X = torch.randn(1, 6, generator=torch.Generator().manual_seed(0))
RELU, LINEAR = F.relu, F.linear


def traced(model, args, kwargs=None, **options):
    program = Program(as_module(model), args, kwargs, conversions_with(None), **options)
    with program.captured() as trace:
        return program, trace


@pytest.mark.parametrize(
    "is_relu",
    [
        lambda: F.relu == RELU,
        lambda: [F.gelu, F.relu].index(RELU) == 1,
        lambda: RELU in (F.gelu, F.relu),
        lambda: {RELU: True}.get(F.relu),
        lambda: inspect.isfunction(F.relu) and str(F.relu) == str(RELU),
    ],
)
def test_a_wrapper_is_equal_to_its_function(is_relu):
    assert_right(lambda x: x * 2 if is_relu() else -x, X)


def test_comparing_functions_by_identity_is_refused_where_it_matters():
    error = refusal(lambda x: RELU(x) if RELU is F.relu else F.leaky_relu(x), torch.ones(1, 6))
    assert "compare functions with ==" in str(error)
    assert_right(lambda x: RELU(x) + F.relu(-x), X)


class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        return result * {RELU: 2, LINEAR: 3}[function] if function in (RELU, LINEAR) else result


def test_a_tensor_subclass_keeps_its_class():
    model = Net(lambda m, x: F.relu(m.fc(x)) + isinstance(x, Doubling), fc=nn.Linear(6, 6))
    result = p2c.export(model, X.as_subclass(Doubling))
    result.verify("caffe")
    (got,) = result._model.program.run([-X])
    assert type(got) is torch.Tensor
    torch.testing.assert_close(got, model.fc(-X).relu() * 6 + 1)


def test_a_function_mode_that_compares_by_identity_is_refused():
    class Doubles(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            return result * 2 if function is F.gelu else result

    def forward(x):
        with Doubles():
            return F.gelu(x)

    assert "compare functions with ==" in str(refusal(forward, X))


@pytest.mark.parametrize(
    "asks",
    [
        lambda: torch.compiler.is_compiling(),
        lambda: torch.compiler.is_exporting(),
        lambda: torch.jit.is_tracing() or torch.jit.is_scripting(),
        lambda: not torch.backends.mha.get_fastpath_enabled(),
    ],
)
def test_a_model_that_asks_about_the_export_runs_as_usual(asks):
    assert_right(lambda x: x * 2 if asks() else x.clamp(max=50) * 2, X, X * 1000)
    assert refusal(lambda x: x if asks() or x.max() < 50 else x / 2, X).blockers


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if F.conv2d is torch.conv2d else -x,
        lambda x: x * 2 if getattr(F, "ulER"[::-1].lower()) is RELU else -x,
    ],
)
def test_an_identity_test_on_an_unnamed_function_is_refused(function):
    assert "compare functions with ==" in str(refusal(function, X))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("norm", [None, nn.LayerNorm(8)])
def test_an_encoder_gives_the_zeros_of_its_fast_path(norm):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = vary_norms(nn.TransformerEncoder(layer, 1, norm))
    model = Net(lambda m, x, pad: m.encoder(x, src_key_padding_mask=pad), encoder=encoder)
    x, paddings = torch.randn(1, 4, 8), torch.tensor([[0, 0, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1]])
    result = p2c.export(model, (x, paddings[:1].bool()))
    result.verify("caffe", samples=[(-x, pad[None].bool()) for pad in paddings])


def test_a_layer_whose_fast_path_computes_something_else_is_refused():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layer.activation = torch.tanh  # the fused kernel still uses ReLU
    assert "set_fastpath_enabled(False)" in str(refusal(layer, torch.randn(1, 4, 8)))


def test_the_reference_runs_with_nothing_patched():
    def forward(x):
        switches = torch.backends.mha.get_fastpath_enabled(), not torch.compiler.is_compiling()
        bare = type(F.relu) is not Rp, not torch._C._len_torch_dispatch_stack()
        return x * all([*switches, *bare])

    assert torch.equal(Program(as_module(forward), X, None, {}).run([X])[0], X)


def test_the_callers_precision_is_set_aside():
    model = Net(lambda m, x: m.fc(x + torch.ones(6) / 3), fc=nn.Linear(6, 6))
    expected = model(X)
    try:
        torch.set_default_dtype(torch.float64)
        with torch.autocast("cpu"):
            result = p2c.export(model, X.double())
            (got,) = result._model.program.run([X])
            assert torch.get_default_dtype() == torch.float64 and torch.is_autocast_enabled("cpu")
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(got, expected)
    result.verify("caffe")


def test_an_activation_in_shared_memory():
    assert_right(lambda x: (x * 2).share_memory_().relu_() + 1, X)


def force(x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(x.square().sum(), x)[0].lgamma()


def test_a_gradient_in_forward_is_refused():
    calls = [blocker.origin.call for blocker in refusal(force, X).blockers]
    assert calls == ["torch.autograd.grad", "torch.lgamma"]
    assert "computes a gradient" in str(refusal(lambda x: x.sum().backward(), X))
    jacobian = torch.autograd.functional.jacobian  # it takes a missing graph for a zero gradient
    assert "computes a gradient" in str(refusal(lambda x: x + jacobian(torch.sin, x).sum(), X))
    assert "computes a gradient" in str(refusal(torch.func.grad(lambda x: x.sin().sum()), X))


LONG = torch.zeros(2**20, dtype=torch.int64)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (0, 2**20 - 1, 0, 2**20 - 1)),
        lambda x: F.pad(x, (0, 2**20 - 1, 0, 2**20 - 1), "replicate"),
        lambda x: F.one_hot(x.long(), 2**40),
        lambda x: F.embedding(x.long().expand(1, 1, 1, 2**20), torch.ones(1, 2**20)),
        lambda x: x.expand(1, 1, 1, 2**20).index_select(0, LONG),
        lambda x: x[0, 0][LONG[:, None], LONG],
        lambda x: torch.cat([x.expand(1, 1, 1, 2**30)] * 2**10),
        lambda x: F.adaptive_avg_pool2d(x, 2**20),
        lambda x: F.conv_transpose2d(x.expand(1, 1, 2, 2), x, stride=2**20 - 1),
        lambda x: x.repeat_interleave(2**40),
        lambda x: x.flatten().expand(2**20).diag_embed(),
    ],
)
def test_a_huge_result_is_refused_before_it_is_allocated(function):
    assert f"{2**40:,} elements" in str(refusal(function, torch.zeros(1, 1, 1, 1)))


def test_keys_suggest_names():
    class Named(nn.Module):
        def forward(self, x, pair, *, mask):
            head = dataclasses.make_dataclass("Head", ["boxes"])([x + 1, x + 2])
            return x, {"logits": mask, "head": head}, namedtuple("R", "none depth")(None, pair["b"])

    _, trace = traced(Named(), (X, {"b": X, "a": X}), {"mask": X})
    assert trace.input_names == [None, "b", "a", "mask"]
    assert trace.output_names == [None, "logits", "head_boxes_0", "head_boxes_1", "depth"]


def test_says_which_weights_were_read():
    def forward(m, x):
        m.unused(x)
        return m.normed(m.body(x)) * m.gain.item() + m.table.tolist()[0]

    model = Net(
        forward,
        body=nn.Linear(6, 6),
        unused=nn.Linear(6, 6),
        normed=nn.utils.parametrizations.weight_norm(nn.Linear(6, 6, bias=False)),
        **{name: torch.ones(1) for name in ("gain", "table", "spare")},
    ).half()
    unread = {"unused.weight", "unused.bias", "spare"}
    assert traced(model, X)[0].weights_read == model.state_dict().keys() - unread
    assert "unused.weight" in traced(model, X, stop_at=["unused"])[0].weights_read
    assert "body.weight" not in traced(model, X, stop_at=["unused"])[0].weights_read


class Block(nn.Module):
    act = nn.SiLU()

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(6, 6)
        self.shared = self.act

    def forward(self, x):
        return self.shared(self.fc(x))


def test_a_shared_module_is_charged_to_the_block_that_calls_it():
    tanh = nn.Tanh()
    model = nn.Sequential(Block(), tanh, Block(), tanh, Block())
    result = p2c.trans_net(model, X)
    paths = ["0.fc", "0.shared", "1", "2.fc", "2.shared", "3", "4.fc", "4.shared"]
    assert list(result.name_map) == paths
    assert p2c.pytorch_to_caffe.layer_names[tanh] == "1"
    layers = {row.path: len(row.layers) for row in result.report().modules}
    assert layers["0"] == layers["2"] == layers["4"] and layers["1"] == layers["3"] == 1


@pytest.mark.parametrize(("stop_at", "depths"), [("2.shared", [3]), ("*.shared", [1, 3])])
def test_a_shared_module_stops_only_under_the_given_path(stop_at, depths):
    model = nn.Sequential(Block(), nn.Tanh(), Block())
    result = assert_right(model, X, stop_at=[stop_at])
    torch.testing.assert_close(result._model.program.run([X]), [model[:n](X) for n in depths])


def detector():
    def forward(m, x):
        return torch.cat([branch(x) for branch in [*m.boxes, *m.classes]], 1).nonzero()

    def branches(*widths):
        return nn.ModuleList(nn.Sequential(nn.Linear(6, n), nn.ReLU()) for n in widths)

    return Net(forward, boxes=branches(1, 2), classes=branches(3, 4), spare=branches(5))


@pytest.mark.parametrize(
    ("stop_at", "widths"),
    [(["classes.*", "boxes.?.0"], [3, 4, 1, 2]), (["*"], [1, 2, 3, 4]), (["*.1.1"], [2, 4])],
)
def test_stop_at_takes_patterns(stop_at, widths):
    result = assert_right(detector(), X, stop_at=stop_at)
    assert [shape[1] for shape in result.outputs.values()] == widths


def test_a_pattern_must_match_a_module_that_runs():
    assert "matches none" in str(refusal(detector(), X, stop_at=["head.*"]))
    assert "never ran" in str(refusal(detector(), X, stop_at=["spare.*"]))


@pytest.mark.parametrize(
    ("function", "batch", "call"),
    [
        (lambda x: x / len(x), 1, "Tensor.__truediv__"),
        (lambda x: x + x[[0]], 1, "torch.index"),
        (lambda x: x + x[[0] * len(x)], 1, "torch.index"),
        (lambda x: x.view(1, -1).softmax(1).view_as(x), 1, "torch.view"),
        (lambda x: x.view(1, 2, 3) + 1, 1, "torch.view"),
        (lambda x: x + torch.arange(len(x))[:, None], 1, "Tensor.__add__"),
        (lambda x: x * (2 if len(x) > 4 else 3), 1, "Tensor.__mul__"),
        (lambda x: x.roll(1), 1, "the model"),
        (lambda x: x.relu() if len(x) > 1 else x.tanh(), 2, "torch.relu"),
        (lambda x: x.view(len(x), 2, 3)[:, 1:].reshape(len(x), -1).softmax(1), 1, None),
        (lambda x: x + torch.arange(6.0).repeat(len(x), 1), 1, None),
        (lambda x: x.view(-1, 3).relu().view_as(x), 3, None),
    ],
)
def test_another_batch_size_is_tried(function, batch, call):
    origin = traced(function, torch.randn(batch, 6))[0].batch_fixed_by()
    assert (origin and origin.call) == call


@pytest.mark.parametrize(
    "is_large",
    [
        lambda x: len(x) > 64,
        lambda x: x.shape[0] == 5000,
        lambda x: 100 <= x.relu().size(0),  # noqa: SIM300
        lambda x: x.size()[0] // 64,
        lambda x: x.numel() * 4 > 1e6,
        lambda x: min(len(x), 64) == 64,
        lambda x: int(x.shape[0]) > 64,
        lambda x: len(x) in {16, 32},
        lambda x: len(x) % 100 == 0,
        lambda x: x.shape == (100, 6),
        lambda x: len(x) != 1 and len(x) > 64,
    ],
)
def test_a_branch_on_the_batch_size_fixes_it(is_large):
    origin = traced(lambda x: x * 2 if is_large(x) else x * 1, X)[0].batch_fixed_by()
    assert origin.call == "a test of the batch size" and "lambda x" in origin.source
    assert type(len) is type(abs) and "shape" not in vars(torch.Tensor)


@pytest.mark.parametrize(
    "holds",
    [
        lambda x: len(x) > 0 and x.numel(),
        lambda x: x.shape == x.relu().shape,
        lambda x: x.view(-1, 3).shape[0] == 2 * len(x),
        lambda x: x.numel() // len(x) == x.shape[1] == 6,
    ],
)
def test_a_test_that_holds_for_every_batch_size_does_not(holds):
    assert traced(lambda x: x * 2 if holds(x) else -x, X)[0].batch_fixed_by() is None


@pytest.mark.parametrize("cached", [None, (1, 6), (40, 6)])
def test_a_cached_shape_does_not_fix_the_batch(cached):
    def forward(m, x):
        if m.shape != x.shape:
            m.grid, m.shape = torch.arange(6.0), x.shape
        return x + m.grid

    model = Net(forward)
    model.grid, model.shape = torch.arange(6.0), cached
    assert traced(model, X)[0].batch_fixed_by() is None


def test_the_batch_size_is_tried_only_when_asked(tmp_path):
    sizes = []
    result = p2c.export(as_module(lambda x: sizes.append(len(x)) or x / len(x)), X)
    before = [path.read_bytes() for path in saved(result, tmp_path)]
    assert sizes == [1]
    assert result.fixed_batch and max(sizes) > 1
    assert [path.read_bytes() for path in saved(result, tmp_path)] == before


def test_keys_name_the_blobs_on_request():
    model = as_module(lambda x, more: {"logits": x + more["ids"], "ids": x * 2})
    result = assert_right(model, (X, {"ids": X}), name_by_keys=True)
    assert (result.input_names, result.output_names) == (["data", "ids"], ["logits", "ids_2"])
    assert p2c.export(model, (X, {"ids": X})).input_names == ["data", "data_2"]


def test_a_changed_model_is_no_evidence_of_a_free_batch():
    model = Net(lambda m, x: x / len(x))
    program, _ = traced(model, X)
    model.function = lambda m, x: x / 2
    assert program.batch_fixed_by() is not None
    model = nn.Linear(6, 6)
    program, _ = traced(model, X)
    nn.init.normal_(model.weight)
    assert program.batch_fixed_by() is None
