"""A refusal's remedies work when they are followed."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Deploy, SetOption, StopAt
from tests.support import Net, refusal

X = torch.randn(1, 3, 6, 6)


def three_convolutions(function):
    return Net(function, **{name: nn.Conv2d(3, 3, 1) for name in "abc"}, act=nn.Sigmoid())


def remedies(error, kind):
    return [r for blocker in error.blockers for r in blocker.remedies if isinstance(r, kind)]


def branching(m, x):
    y, z = m.a(x), m.b(x)
    return m.c(y if y.sum() > 0 else -y) + z


@pytest.mark.parametrize(
    ("function", "target", "modules"),
    [
        (lambda m, x: torch.cat([m.a(x), m.b(x), m.c(x)], 1).sigmoid(), "dpu", "abc"),
        (lambda m, x: (m.act(m.a(x)), m.c(m.b(x))), "dpu", "ac"),  # a branch with no blocker
        (lambda m, x: (m.c(m.act(m.a(x))), m.b(x).tanh()), "dpu", "ab"),
        (lambda m, x: (y := m.a(x)).sigmoid() + m.b(y), "dpu", "ab"),  # one feeds the other
        (lambda m, x: m.a(m.b(x)) + m.a(m.c(x).tanh()), "dpu", "bc"),  # `a` also runs after it
        (lambda m, x: torch.linalg.inv(m.a(x)) + m.b(x), "caffe", "ab"),  # a blocker of convert
        (lambda m, x: torch.linalg.inv(m.a(x)) + m.c(m.b(x).tanh()), "dpu", "ab"),  # of both
        (branching, "caffe", "ab"),  # a blocker of capture
    ],
)
def test_stop_at_keeps_every_branch_and_meets_no_other_blocker(function, target, modules):
    model = three_convolutions(function)
    (advice,) = {stop.modules for stop in remedies(refusal(model, X, target=target), StopAt)}
    assert advice == tuple(modules)
    p2c.export(model, X, target=target, stop_at=advice).verify()


def test_no_stop_is_named_if_the_target_would_refuse_its_outputs():
    heads = nn.ModuleList(nn.Conv2d(3, 1, 1) for _ in range(17))
    model = Net(lambda m, x: sum(head(x) for head in m.heads).round(), heads=heads)
    assert remedies(refusal(model, X, target="nnie"), StopAt) == [StopAt()]


def test_one_substitution_is_offered_for_all_that_it_removes():
    model = three_convolutions(lambda m, x: m.c(F.hardswish(m.b(F.silu(m.a(x))))))
    error = refusal(model, X, target="dpu")
    first, second = remedies(error, SetOption)
    assert first == second and len(remedies(error, Deploy)) == 2
    assert p2c.export(model, X, target="dpu", **{first.option: first.value}).substitutions


def test_no_remedy_is_offered_that_would_not_help():
    gate = three_convolutions(lambda m, x: m.c(m.a(x) * m.b(x).sigmoid()))
    assert not remedies(refusal(gate, X, target="dpu"), SetOption)
    assert not remedies(refusal(torch.linalg.inv, X, target="dpu"), Deploy)
