"""Whatever happens in a pass, torch and the model are left as they were."""

import gc
import re
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from tests.support import Net, as_module, assert_right, refusal

X = torch.randn(2, 3, 4, 4)


def torch_state():
    owners = F, torch.Tensor, nn.Module, torch.backends.mha, torch.compiler
    return (
        [dict(vars(owner)) for owner in owners],
        torch.is_grad_enabled(),
        gc.isenabled(),
        torch._C._len_torch_dispatch_stack(),
    )


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_in_forward(error):
    def forward(m, x):
        m.count += 1
        m.norm(x)
        raise error

    model = Net(forward, norm=nn.BatchNorm2d(3), count=torch.zeros(())).double()
    before = torch_state()
    with pytest.raises(error):
        p2c.export(model, X)
    assert torch_state() == before
    assert (model.training, model.norm.weight.dtype, model.count) == (True, torch.float64, 0)
    assert torch.tensor([torch.tensor(1.0)]) == 1


@pytest.mark.parametrize("step", ["_restore", "_same_memory"])
def test_ctrl_c_during_the_clean_up(step):
    def interrupt(frame, *_):
        if frame.f_code.co_name == step:
            raise KeyboardInterrupt  # which also ends the tracing

    model, before, tracer = nn.Conv2d(3, 3, 1).half(), torch_state(), sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            p2c.export(model, X)
    finally:
        sys.settrace(tracer)
    assert torch_state() == before
    assert (model.training, model.bias.dtype) == (True, torch.float16)


def test_errors_keep_their_cause_inside_torchscript():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        p2c.export(torch.jit.script(nn.Linear(3, 3)), X)
    huge = torch.jit.script(nn.Upsample(scale_factor=2.0**14))
    assert "Caffe allows 2,147,483,647" in str(refusal(huge, X))


def test_the_model_still_trains():
    def forward(m, x):
        if not hasattr(m, "cache"):
            m.cache = torch.arange(4.0)
        return m.conv(x) * m.cache

    model = Net(forward, conv=nn.Conv2d(3, 3, 1))
    pending = model(X).sum()
    del model.cache
    assert_right(model, X)
    (pending + model(X).sum()).backward()
    assert model.conv.weight.grad.any()


def test_two_threads_at_once(tmp_path):
    both_inside = threading.Barrier(2, timeout=60)

    def work(width):
        def forward(m, x):
            if not passed:
                passed.append(both_inside.wait())
            return m.conv(x).relu()

        passed = []
        result = p2c.trans_net(Net(forward, conv=nn.Conv2d(3, width, 1)), X)
        both_inside.wait()
        paths = tmp_path / f"{width}.p", tmp_path / f"{width}.m"
        p2c.save_prototxt(paths[0])
        p2c.save_caffemodel(paths[1])
        return result.verify("caffe", files=paths).ok

    before = torch_state()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(work, [2, 5])) == [True, True]
    assert torch_state() == before


def test_one_model_from_two_threads():
    model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).half()
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: p2c.export(model, X).verify(), range(8)))
    assert model.training and model[0].weight.dtype == torch.float16


def test_other_threads_pass_straight_through():
    def forward(x):
        with ThreadPoolExecutor() as pool:
            weight = torch.ones(2, requires_grad=True)
            assert pool.submit(lambda: F.relu(weight * 2).requires_grad).result()
        return x + 1

    assert_right(forward, X)


def test_a_nested_export_is_refused():
    assert "inside another" in str(refusal(lambda x: p2c.export(nn.ReLU(), x), X))
    assert_right(nn.ReLU(), X)


def test_capture_keeps_no_activation_alive():
    storages = []

    def forward(x):
        for _ in range(20):
            x = (x + 1).relu_().view(x.shape)
            storages.append(weakref.ref(x.untyped_storage()))
        assert sum(storage() is not None for storage in storages) == 1
        return x

    p2c.export(as_module(forward), X)
    assert len(storages) == 20


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "build", [lambda: nn.GRU(64, 8), lambda: nn.TransformerEncoderLayer(64, 2, batch_first=True)]
)
def test_weights_are_freed_with_their_last_reference(build, no_collector):
    model = build()
    result = p2c.export(model, torch.randn(10, 20, 64))
    assert not gc.isenabled()
    held = [model, result, *(weight.untyped_storage() for weight in model.parameters())]
    references = list(map(weakref.ref, [*held, *result._graph.nodes]))
    del model, result, held
    assert not any(reference() is not None for reference in references)


def test_the_models_tensors_can_still_be_resized():
    def forward(m, x):
        return m.linear(x).flatten().index_put((m.index,), x.sum(), accumulate=True)

    model = Net(forward, linear=nn.Linear(4, 2), index=torch.tensor([1, 1, 5]))
    assert_right(model, X)
    for tensor in model.state_dict().values():
        assert tensor.resize_(100).numel() == 100


def test_private_names_of_torch_stay_in_one_file():
    private = re.compile(r"torch(\.\w+)*\._(?!_)\w|from torch[\w.]* import .*\b_(?!_)\w")
    files = Path(p2c.__file__).parent.rglob("*.py")
    users = {path.name for path in files if private.search(path.read_text())}
    assert users - {"inert.py"} == {"torch_private.py"}  # there they are part of a file format
