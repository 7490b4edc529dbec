"""Targets as objects, the arithmetic of their rules, and blockers as data."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe.diagnostics import Code, StopAt
from pytorch_to_caffe.frontend.convert.registry import BUILT_IN, Conversion
from pytorch_to_caffe.ir import ops
from pytorch_to_caffe.passes.legalize import Arithmetic, RuleSet
from pytorch_to_caffe.targets import Caffe, Dpu
from tests.support import as_module, assert_right, faults, layer_types, refusal, saved

X = torch.randn(1, 3, 6, 6)


@pytest.mark.parametrize("name", p2c.targets.TARGETS)
def test_a_name_is_shorthand_for_an_object(name, tmp_path):
    model, files = nn.Conv2d(3, 2, 3), []
    for target in (name, getattr(p2c.targets, p2c.targets.TARGETS[name])()):
        result = p2c.export(model, X, target=target)
        files.append([path.read_bytes() for path in saved(result, tmp_path)])
        assert result.target == name
    assert files[0] == files[1]


def test_the_size_of_a_dpu_decides_what_fits():
    model, x = nn.Conv2d(3200, 1, 3), torch.ones(1, 3200, 3, 3)
    fits = [
        not p2c.export(model, x, target=Dpu(arch=a)).segments[0].reasons for a in ("B4096", "B2304")
    ]
    assert fits == [True, False]
    with pytest.raises(p2c.ExportError, match="B512"):
        Dpu(arch="B100")


def test_a_target_gets_no_rule_that_its_arithmetic_cannot_hold():
    class Halved(Caffe):
        arithmetic = Arithmetic.FLOAT16

    for function in (torch.round, F.gelu):
        assert_right(function, X)
        assert [b.code for b in refusal(function, X, target=Halved()).blockers] == [Code.ARITHMETIC]
    result = p2c.export(as_module(lambda x: x >= 0.5), X, target=Halved())
    assert result.verify("caffe", samples=[(X * 2).round() / 2])


def test_a_blocker_in_a_rule_hides_no_other():
    def calls(function):
        return {b.origin.operator for b in refusal(function, X, target="dpu").blockers}

    assert calls(lambda x: F.pad(x.sigmoid().log(), (1, 1, 1, 1))) == {"sigmoid", "log", "pad"}


@pytest.mark.parametrize("target", p2c.targets.TARGETS)
@pytest.mark.parametrize("kind", ["Const", "Convolution", "Reshape", "Eltwise", "BatchNorm", "Pad"])
def test_a_custom_layer_is_not_taken_for_its_namesake(kind, target):
    converters = {nn.Tanh: lambda module, x: p2c.custom_layer(kind, x)}
    result = p2c.export(nn.Sequential(nn.Tanh()), X, target=target, converters=converters)
    assert layer_types(result) == [kind]
    assert result.report().total.macs == 0


def test_a_fault_of_ours_is_not_blamed_on_the_model(monkeypatch):
    class Faulty(Caffe):
        def rules(self, optimize):
            rules = RuleSet()
            rules.exact(ops.Sigmoid)(lambda op, x: 1 / 0)
            return rules

    monkeypatch.setitem(BUILT_IN, "aten::tanh", Conversion(lambda x: [][0]))
    with pytest.raises(p2c.ExportError, match="no fault of the model") as caught:
        p2c.export(as_module(lambda x: x.tanh().sigmoid()), X, target=Faulty())
    assert [b.code for b in faults(caught.value)] == [Code.INTERNAL] * 2


def test_a_blocker_has_a_code_and_remedies():
    (blocker,) = refusal(lambda x: x * x.sum().item(), X).blockers
    assert blocker.code == "branch" and StopAt() in blocker.remedies
    assert [getattr(remedy, "option", None) for remedy in blocker.remedies][-1] == "keep_branches"
    assert p2c.Blocker(blocker.origin, "why", "do this").remedy == "do this"
