"""The switches of sweeps/rules.py reach every sort of rule."""

import pytest

import pytorch_to_caffe as p2c
from sweeps.rule_switches import Switch, Switches
from sweeps.rules import SHADOWED
from sweeps.toolchain_cases import CASES
from tests.targets.wrong_forms import wrong_forms


@pytest.mark.parametrize(
    ("rule", "case"),
    [
        ("form Eltwise.coefficients", "weighted sum"),
        ("rule rknn.rules.pooling for Pooling", "overhanging average"),
        ("pass rknn.passes.pad_first", "windows of padding"),
    ],
)
def test_a_rule_that_is_off_leaves_its_wrong_form(rule, case):
    switch, (model, draw) = Switch("rknn", rule), CASES[case]()
    with Switches(["rknn"]) as switches:
        assert not wrong_forms(p2c.export(model, draw(), target="rknn"))
        assert switch in switches.used
        switches.off = switch
        assert wrong_forms(p2c.export(model, draw(), target="rknn"))
    assert not wrong_forms(p2c.export(model, draw(), target="rknn"))


def test_every_shadowed_rule_exists():
    assert SHADOWED.keys() <= set(Switches(p2c.targets.TARGETS).all)
