"""Every blocker is listed, with the call, the module, the line and a way out."""

import functools
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.api.compile import driver
from pytorch_to_caffe.targets import fitting
from tests.support import Net, as_module, assert_right, layer_types, refusal

X = torch.randn(1, 3, 4, 4)


class Head(nn.Module):
    def forward(self, x):
        x = x * x.max().item()
        x = torch.lgamma(x.abs() + 1)
        return F.dropout(x, 0.5, training=True)


def test_lists_every_blocker():
    error = refusal(nn.Sequential(nn.ReLU(), Net(lambda m, x: m.head(x), head=Head())), X)
    origins = [blocker.origin for blocker in error.blockers]
    assert [origin.call for origin in origins] == ["Tensor.item", "torch.lgamma", "F.dropout"]
    assert {(origin.module, origin.file) for origin in origins} == {("1.head", __file__)}
    assert str(error).startswith("The model cannot be exported: 3 blockers.")
    assert f"{__file__}:{origins[1].line}: x = torch.lgamma(x.abs() + 1)" in str(error)
    assert str(error).count("Way out: ") == 3


def in_another_thread(x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x * 2))
    thread.start()
    thread.join()
    return results[0] + x


def filled_by_numpy(x):
    table = torch.empty(4)
    table.numpy()[:] = 3
    return x + table


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, "to Python"),
        (lambda x: x * float(x.sum()), "to Python"),
        (lambda x: x[:, : x.argmax() % 2 + 1], "to Python"),
        (lambda x: x + torch.equal(x, x.abs()), "to Python"),
        (lambda x: x + torch.tensor([x.sum()]), "to Python"),
        (lambda x: torch.from_numpy(x.numpy() * 2), "out of PyTorch"),
        (lambda x: torch.tensor(x.tolist()), "out of PyTorch"),
        (lambda x: x + torch.tensor(np.asarray(x.detach())), "out of PyTorch"),
        (lambda x: x[x > 0], "shape of its result depends on the data"),
        (lambda x: x * len(x.nonzero()), "shape of its result depends on the data"),
        (lambda x: x + torch.randn(4), "random numbers"),
        (lambda x: x + torch.rand_like(x), "random numbers"),
        (lambda x: x.half().float(), "rounds to torch.float16"),
        (lambda x: torch.fft.fft(x).abs(), "complex"),
        (lambda x: x.long() & 5, "bits of an integer"),
        (lambda x: x[:, :0], "cannot be empty"),
        (lambda x: "text", "returns no tensor"),
        (lambda x: torch.from_dlpack(torch.to_dlpack((x * 2)[0, 1])) + 1, "out of PyTorch"),
        (lambda x: x.to_sparse().to_dense(), "plain array"),
        (lambda x: x.to_mkldnn().to_dense(), "plain array"),
        (lambda x: torch.compile(torch.relu, backend="eager")(x), "outside forward"),
        (lambda x: torch.cond(x.sum() > 0, torch.relu, torch.tanh, (x,)), "cannot see into"),
        (lambda x: (x * 1).expand(2, 3, 4, 4).zero_(), "expanded tensor"),
        (in_another_thread, "another thread"),
        (filled_by_numpy, "outside PyTorch filled"),
    ],
)
def test_reason(function, reason):
    assert reason in str(refusal(function, X))


def test_a_scripted_branch_is_refused_too():
    class Branching(nn.Module):
        def forward(self, x):
            return x if bool(x.sum() > 0) else -x

    assert "to Python" in str(refusal(torch.jit.script(Branching()), X))


def test_constants_may_reach_python():
    model = Net(lambda m, x: x * m.gain.item() + sum(m.gain.tolist()), gain=torch.tensor([2.0]))
    assert_right(model, X)


def test_an_unused_result_blocks_nothing():
    assert layer_types(assert_right(lambda x: (torch.lgamma(x), x.relu())[1], X)) == ["ReLU"]


def test_a_kept_branch_is_recorded():
    model = as_module(lambda x: x.relu() if x.sum() > 0 else -x)
    result = p2c.export(model, X.abs(), keep_branches=True)
    assert [origin.call for origin in result.kept_branches] == ["Tensor.__bool__"]
    assert "frozen" in result.warnings[0]
    assert result.verify("caffe", samples=[X + 1])
    assert not result.verify("caffe", samples=[X - 1], check=False)


def test_a_model_that_remembers_inputs_is_refused_and_restored():
    model = Net(lambda m, x: m.total.add_(x.sum()) * x, total=torch.ones(()))
    assert "keeps state" in str(refusal(model, X))
    assert model.total == 1


@pytest.mark.parametrize(
    ("model", "args", "options", "message"),
    [
        (nn.ReLU(), X.numpy(), {}, "torch.from_numpy"),
        (nn.ReLU(), (1, 3, 4, 4), {}, "must hold a tensor"),
        (nn.ReLU(), (X, X), {}, "does not fit forward"),
        (nn.ReLU(), X, {"kwargs": X}, "one tuple"),
        (torch.relu, X, {}, "must be a torch.nn.Module"),
        (nn.LazyLinear(2), X, {}, "Run it once first"),
        (nn.Linear(4, 2, device="meta"), X, {}, "meta device"),
        (nn.ReLU(), X, {"target": "ncnn"}, "Choose one of: caffe, opencv, dpu, nnie"),
        (nn.ReLU(), X, {"substitute": ["relu6"]}, "relu6_as_relu"),
        (nn.ReLU(), X, {"stop_at": ["head"]}, "no module"),
        (nn.ReLU(), X, {"output_names": ["a", "b"]}, "one name for each"),
        (nn.ReLU(), X, {"input_names": ["a"], "output_names": ["a"]}, "two blobs"),
        (nn.ReLU(), X, {"name": 3}, "must be a string"),
    ],
)
def test_bad_arguments(model, args, options, message):
    with pytest.raises(p2c.ExportError, match=message):
        p2c.export(model, args, **options)


def test_bad_paths_change_nothing(tmp_path):
    result, earlier = p2c.export(nn.ReLU(), X), tmp_path / "net.prototxt"
    earlier.write_text("earlier")
    for path, message in [
        (tmp_path / "missing" / "m", "folder does not exist"),
        (tmp_path, "is a folder"),
        (earlier, "two different files"),
        (3, "needs the path"),
    ]:
        with pytest.raises(p2c.ExportError, match=message):
            result.save(earlier, path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def tied_giant():
    """2.25 GiB of weights that take one number of memory."""
    weight = torch.ones(()).expand(2**14, 2**14 * 9 // 4)
    return lambda x: F.embedding(x, weight)


@pytest.mark.parametrize(
    ("function", "x", "figure"),
    [
        (tied_giant(), torch.zeros(1, dtype=torch.int64), "2,415,919,104 bytes"),
        (lambda x: x.view([1] * 33), torch.ones(1), "33 axes"),
        (lambda x: x.expand(2**16, 2**15).sum(), torch.ones(1), "2,147,483,648 elements"),
        # No machine has the memory for these, so they are refused before PyTorch runs them.
        (lambda x: x.repeat(2**20, 2**20), torch.ones(1), f"{2**40:,} elements"),
        (lambda x: x[:, None] * x, torch.ones(2**20), f"{2**40:,} elements"),
        (lambda x: x @ x.T, torch.ones(2**20, 1), f"{2**40:,} elements"),
        (nn.Upsample(scale_factor=2**20), torch.ones(1, 1, 1, 1), f"{2**40:,} elements"),
        (nn.Conv1d(1, 2**20, 1), torch.ones(1, 1, 2**20), f"{2**40:,} elements"),
        (nn.RNN(1, 1), torch.ones(20_001, 1), "20,001 steps"),
        (lambda x: x + 2**24, torch.ones(1, dtype=torch.int64), "16,777,217"),
        (
            lambda x: F.embedding(x, torch.ones(()).expand(2**25, 1)),
            torch.tensor([0]),
            "33,554,432",
        ),
        (lambda x: x.scatter(0, x.long(), x), torch.ones(20_000), "400,000,000 elements"),
    ],
)
def test_limits_are_refused_with_the_figure(function, x, figure):
    assert figure in str(refusal(function, x))


def test_a_half_precision_giant_is_refused_before_it_is_converted():
    def forward(m, x):
        memory.append(sum(matrix.untyped_storage().nbytes() for matrix in m.buffers()))
        return functools.reduce(F.linear, m.buffers(), x), x.sum().item()

    memory, one = [], torch.ones((), dtype=torch.float16)
    model = Net(forward, **{f"w{n}": one.expand(2048, 2048) for n in range(130)})
    message = str(refusal(model, torch.ones(1, 2048)))
    assert f"{130 * 2**24:,} bytes" in message and "Tensor.item" in message
    assert max(memory) < 1000
    assert model.w0.dtype == torch.float16 and model.w0[0, 0] == 1


def test_weights_that_go_unused_do_not_count(monkeypatch):
    for module in (driver, fitting):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 1000)
    model = Net(lambda m, x: m.used(x), used=nn.Linear(4, 4), unused=nn.Linear(40, 40)).half()
    assert_right(model, torch.randn(1, 4))
