"""The checks for wrong forms can fail: each finds its form in a net that has it."""

import functools

import pytest
import torch
from torch import nn

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from sweeps.toolchain_cases import CASES
from tests.support import Net, as_module, saved
from tests.targets.saved_layers import read_layers
from tests.targets.wrong_forms import CHECKS, CONVERTERS, forms_in, off_the_chip, wrong_forms

MAP = (1, 4, 6, 6)
# Caffe has no layer for resizing, so these have no plain form. See HANDWRITTEN.
RESIZINGS = {"three times nearest", "uneven nearest"}


def without_rules(target):
    """A target of that name that gets the stock forms, and the layers that Caffe would use."""
    own = p2c.targets.find_target(target)

    class Plain(p2c.targets.Target):
        name, schema, arithmetic = own.name, own.schema, own.arithmetic
        layer_types = own.layer_types | {"AbsVal", "Bias", "Flatten", "Power", "Tile"}

    return Plain()


@functools.cache
def plain_forms_of(case):
    model, draw = CASES[case]()
    exports = (p2c.export(model, draw(), target=without_rules(t)) for t in CONVERTERS.split())
    return {form for result in exports for form, _ in wrong_forms(result)}


@pytest.mark.parametrize("case", [case for case in CASES if case not in RESIZINGS])
def test_a_case_has_a_wrong_form_without_the_rules(case):
    assert plain_forms_of(case)


NOT_FOR_NNIE = {
    "field_over_255": (nn.Conv2d(1, 1, (1, 256)), (1, 1, 1, 300)),
    "over_2048_groups": (nn.Conv2d(2050, 2050, 1, groups=2050), (1, 2050, 1, 1)),
    "unpadded_pool_over_32": (nn.AdaptiveAvgPool2d(1), (1, 1, 33, 2)),
    "wider_than_4096": (torch.relu, (1, 1, 1, 4097)),
    "power_with_a_shift": (lambda x: x + 1, MAP),
    "unknown_exponent": (lambda x: x.abs() ** 0.3, MAP),
    "unknown_order": (lambda x: x.mT, MAP),
    "reshape_to_no_feature_map": (lambda x: x.view(1, 8, -1), MAP),
    "name_that_the_mapper_misreads": (Net(lambda m, x: m.on_cpu(x), on_cpu=nn.ReLU()), MAP),
    "weighted_sum": (lambda x: torch.add(x, x.relu(), alpha=3), MAP),
    "unusable_layer": (lambda x: x.repeat(1, 2, 1, 1), MAP),
}


@pytest.mark.parametrize("form", NOT_FOR_NNIE)
def test_a_net_past_nnies_limits_is_off_the_chip(form):
    model, shape = NOT_FOR_NNIE[form]
    result = p2c.export(as_module(model), torch.randn(shape), target=without_rules("nnie"))
    assert form in dict(off_the_chip(result))


HANDWRITTEN = {
    "nearest_by_a_fraction": [
        'type: "Resize" resize_param { height: 7 width: 9 interp_mode: NEAREST }'
    ],
    "three_terms": ['type: "Eltwise" bottom: "0" bottom: "0"'],
    "root_of_a_square": [f'type: "Power" power_param {{ power: {n} }}' for n in (2, 0.5)],
}


@pytest.mark.parametrize("form", HANDWRITTEN)
def test_a_wrong_form_is_found_in_a_handwritten_net(form, tmp_path):
    prototxt, caffemodel = saved(p2c.export(nn.ReLU(), torch.randn(MAP)), tmp_path)
    first = 'type: "Input" top: "0" input_param { shape { dim: [1, 4, 6, 6] } }'
    chain = [f'{text} bottom: "{n}" top: "{n + 1}"' for n, text in enumerate(HANDWRITTEN[form])]
    prototxt.write_text("".join(f"layer {{ {text} }}\n" for text in [first, *chain]))
    layers = read_layers(runtimes.Files(prototxt, caffemodel, target="rknn"))
    assert form in dict(forms_in(layers, "rknn"))


def test_every_check_finds_its_form_somewhere():
    found = set().union(NOT_FOR_NNIE, HANDWRITTEN, *map(plain_forms_of, CASES))
    assert found == {check.__name__ for checks in CHECKS.values() for _, check in checks}
