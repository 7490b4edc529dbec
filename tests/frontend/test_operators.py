"""Every operator's sample, on every target."""

import functools
import math
from pathlib import Path

import pytest

import pytorch_to_caffe as p2c
from pytorch_to_caffe.cli.catalog import SAMPLES, Sample, markdown_table
from pytorch_to_caffe.frontend.capture import Program
from pytorch_to_caffe.frontend.convert.converters import BUILT_IN
from tests.support import JUDGE, faults

SHAPE_DEPENDS_ON_DATA = {"bincount", "nonzero", "_unique2"}
BEYOND_OPENCV = {
    "argsort",
    "sort",
    "searchsorted",
    "topk",
    "max_pool2d_with_indices",
    "max_unpool2d",
}


@pytest.mark.parametrize("target", JUDGE)
@pytest.mark.parametrize("name", SAMPLES)
def test_is_right_or_refused(name, target):
    sample = Sample(SAMPLES[name])
    must_refuse = name in SHAPE_DEPENDS_ON_DATA or (target == "opencv" and name in BEYOND_OPENCV)
    for optimize in (False, True):
        try:
            result = p2c.export(sample, sample.inputs(), target=target, optimize=optimize)
        except p2c.ExportError as error:
            assert must_refuse or target in ("dpu", "nnie")
            assert not faults(error)
            continue
        assert not must_refuse
        # A chip drops fake quantisation on purpose, so there the files must match the float graph.
        rounds = name.startswith(("fake_quantize", "quantize_per_tensor"))
        is_changed = rounds and target in ("dpu", "nnie")
        assert bool(result.substitutions) == is_changed
        limit = math.inf if is_changed else None
        for runtime in {JUDGE[target], "builtin"}:
            result.verify(runtime, samples=[sample.inputs(1)], tolerance=1e-4, max_change=limit)


def test_every_converter_has_a_sample():
    def source(rule):
        convert = rule.convert
        return (convert.func if isinstance(convert, functools.partial) else convert).__code__

    rules = {key: rule for key, rule in BUILT_IN.items() if _has_code(rule) and not rule.refused}
    reached = set()
    for function in SAMPLES.values():
        sample = Sample(function)
        with Program(sample, sample.inputs(), None, BUILT_IN).captured() as trace:
            reached |= {source(rules[node.key]) for node in trace.nodes if node.key in rules}
    unsampled = {str(key) for key, rule in rules.items() if source(rule) not in reached}
    assert unsampled == {
        "p2c::write_view",  # test_views.py
        "aten::fused_moving_avg_obs_fake_quant",  # test_quantization.py
        "aten::_fake_quantize_learnable_per_tensor_affine",
    }


def _has_code(rule):
    return hasattr(getattr(rule.convert, "func", rule.convert), "__code__")


def test_the_operator_table_is_current():
    page = (Path(__file__).parents[2] / "docs" / "operator-table.md").read_text()
    assert page == markdown_table(), "Run: pytorch-to-caffe ops --markdown > docs/operator-table.md"
