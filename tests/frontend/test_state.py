"""What a model keeps between calls is refused if it reaches the output, and only then."""

import collections
import itertools
import queue
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code
from pytorch_to_caffe.frontend.capture.tracer import Tracer
from tests.support import Net, as_module, assert_right, refusal

X = torch.randn(1, 6, generator=torch.Generator().manual_seed(0))
CALLS = 0


def holding(function, **attributes):
    model = Net(function).eval()
    vars(model).update(attributes)
    return model


def codes(error):
    return [blocker.code for blocker in error.blockers]


def count(m):
    m.calls += 1
    return m.calls


def frame_difference(m, x):
    difference, m.kept = x.float() - m.kept, x.float()
    return difference


def average_in_data(m, x):
    m.kept.data = m.kept.data * 0.5 + x
    return m.kept * 1


def running_maximum(m, x):
    m.kept = torch.maximum(m.kept, x)
    return x / m.kept


def recent_mean(m, x):
    m.kept.append(x)
    return sum(m.kept) / len(m.kept)


def delay_line(m, x):
    m.kept.append(x)
    return x + m.kept.pop(0)


def late_window(m, x):
    m.kept.append(x)
    return x + m.kept[-20] if len(m.kept) >= 20 else x + 1


def in_an_object(m, x):
    previous, m.kept.value = m.kept.value, x
    return x + previous


def in_an_array(m, x):
    m.kept += 1
    return x * torch.from_numpy(m.kept)


def through_numpy(m, x):
    m.kept.numpy()[:] *= 2
    return x * m.kept


def tensor_counter(m, x):
    m.kept += 1
    return x * (m.kept > 1000)


def at_one_tensor_count(m, x):
    m.kept += 1
    return x * 2 if m.kept.max() == 77 else x + 1


def at_one_length(m, x):
    m.kept.append(1)
    return x * 2 if len(m.kept) == 500 else x + 1


def half_refilled(m, x):
    m.kept[0] = x[0]
    total = m.kept.sum(0)
    m.kept[1] = x[0]
    return total


def first_input(m, x):
    if m.kept is None:
        m.kept = x.mean()
    return x - m.kept


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 0


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (frame_difference, lambda: torch.zeros(1, 6)),
        (average_in_data, lambda: torch.zeros(1, 6)),
        (running_maximum, lambda: torch.full((1, 6), 100.0)),
        (recent_mean, lambda: collections.deque(maxlen=3)),
        (delay_line, lambda: [torch.zeros(1, 6)] * 8),
        (delay_line, lambda: [torch.zeros(1, 6)] * 50),
        (late_window, list),
        (at_one_length, list),
        (at_one_tensor_count, lambda: torch.zeros(())),
        (at_one_tensor_count, lambda: torch.zeros(3)),
        (lambda m, x: x * 2 if count(m) % 1009 == 5 else x + 1, lambda: None),
        (in_an_object, lambda: types.SimpleNamespace(value=0)),
        (in_an_object, Slotted),
        (in_an_array, lambda: np.ones(6, np.float32)),
        (through_numpy, lambda: torch.ones(6)),
        (tensor_counter, lambda: torch.zeros(())),
        (half_refilled, lambda: torch.zeros(2, 6)),
        (first_input, lambda: None),
        (lambda m, x: x * count(m), lambda: None),
        (lambda m, x: x * 2 if count(m) > 500 else x + 1, lambda: None),
        (lambda m, x: x * 2 if count(m) == 7 else x + 1, lambda: None),
        (lambda m, x: x * 2 if count(m) % 30 == 0 else x + 1, lambda: None),
    ],
)
def test_state_is_refused_and_left_as_it_was(function, make):
    model = holding(function, kept=make(), calls=0)
    x = X.abs().mul(50).byte() if function is frame_difference else X
    kept = model.kept
    assert codes(refusal(model, x)) == [Code.STATE]
    assert model.kept is kept and model.calls == 0
    fresh = holding(function, kept=make(), calls=0)
    for _ in range(2):
        assert torch.equal(model(x), fresh(x))


def test_state_outside_the_model():
    class Counted(nn.Module):
        calls = 0

        def forward(self, x):
            return x * count(type(self))

    def in_a_closure(x):
        nonlocal previous
        difference, previous = x - previous, x
        return difference

    def in_a_global(x):
        global CALLS
        CALLS += 1
        return x * min(CALLS, 5)

    previous, numbers = 0, itertools.count(1)
    for model in (Counted(), in_a_closure, in_a_global, lambda x: x * next(numbers)):
        assert codes(refusal(model, X)) == [Code.STATE]
    assert (Counted.calls, previous, CALLS) == (0, 0, 0)


def test_state_is_listed_with_the_other_blockers():
    model = holding(lambda m, x: torch.lgamma(x * count(m)) * x.max().item(), calls=0)
    error = refusal(model, X)
    assert set(codes(error)) == {Code.STATE, Code.BRANCH, Code.UNSUPPORTED}
    (state,) = (blocker for blocker in error.blockers if blocker.code is Code.STATE)
    assert "count(m)" in state.origin.source


@pytest.mark.parametrize("filled", [False, True])
def test_a_cache_as_an_argument_is_refused_and_unchanged(filled):
    from transformers import DynamicCache

    cache, x = DynamicCache(), torch.randn(1, 2, 1, 4)
    if filled:
        cache.update(x, x, 0)
    model = as_module(lambda x, cache: cache.update(x, x, 0)[0].sum(2))
    assert set(codes(refusal(model, (x, cache)))) == {Code.STATE}
    assert cache.get_seq_length() == int(filled)


def cached_grid(m, x):
    if m.kept is None or m.shape != x.shape:
        m.kept, m.shape = torch.arange(6).type_as(x).expand_as(x), x.shape
    return x + m.kept


def logged(m, x):
    m.kept = [*(m.kept or []), x * count(m)]
    return x.relu()


def scratch_buffer(m, x):
    m.buffer[:, 1:7] = x
    m.buffer[:, 7:13] = -x
    return m.buffer.relu()


def zeroed_buffer(m, x):
    m.buffer.zero_()
    m.buffer[:, :6] += x
    return m.buffer * 2


@pytest.mark.parametrize("function", [cached_grid, logged, scratch_buffer, zeroed_buffer])
def test_harmless_memory_is_exported(function):
    model = holding(function, kept=None, calls=0, buffer=torch.zeros(1, 14))
    assert_right(model, X)
    assert (model.kept, model.calls, model.buffer.any()) == (None, 0, False)


def test_a_hook_that_stores_features_sees_one_pass():
    model, features = nn.Sequential(nn.Linear(6, 6), nn.ReLU()), []
    model[0].register_forward_hook(lambda _, __, output: features.append(output))
    result = p2c.export(model, X)
    assert len(features) == 1 and torch.equal(features[0], model[0](X))
    result.verify("caffe")


def test_an_ordinary_model_runs_once(monkeypatch):
    import torchvision

    passes, record = [], Tracer.record
    monkeypatch.setattr(Tracer, "record", lambda *args: passes.append(1) or record(*args))
    p2c.export(torchvision.models.shufflenet_v2_x0_5(), torch.randn(1, 3, 32, 32))
    assert passes == [1]


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def changed_in_a_thread(x):
    y = x.abs()
    in_a_pool(y.neg_)
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + in_a_pool(lambda: x.flip(-1)),
        lambda x: x + in_a_pool(lambda: torch.gt(x, 100).float()),
        lambda x: x * in_a_pool(lambda: x.max().item()),
        changed_in_a_thread,
    ],
)
def test_work_in_another_thread_is_refused(function):
    (blocker,) = refusal(function, X).blockers
    assert "another thread" in blocker.reason and blocker.origin.file == __file__


def test_a_buffer_that_another_thread_fills_is_refused_and_restored():
    def forward(m, x):
        in_a_pool(lambda: m.buffer.copy_(x.flip(-1)))
        return x + m.buffer

    model = Net(forward, buffer=torch.zeros(1, 6))
    assert "another thread" in str(refusal(model, X))
    assert not model.buffer.any()


@pytest.mark.parametrize("work", [lambda x: x.flip(-1), lambda x: x.max().item()])
def test_work_in_a_thread_that_was_already_waiting_is_refused(work):
    def serve():
        while (x := jobs.get()) is not None:
            results.put(work(x))

    jobs, results = queue.SimpleQueue(), queue.SimpleQueue()
    threading.Thread(target=serve).start()
    try:
        assert refusal(lambda x: jobs.put(x) or x + results.get(), X).blockers
    finally:
        jobs.put(None)
