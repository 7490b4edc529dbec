"""The forms of a layer that a tool may misread although it knows the layer's type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ..ir import Node, Op, ops
from ..ir.value import Value
from ..passes.legalize import Rule, RuleSet
from ..passes.legalize.rule import Lower
from ..passes.legalize.stock.arithmetic import bias_as_scale
from ..passes.legalize.stock.layout import transpose
from . import rewrites
from .plain_pooling import drops_a_window, overhangs, pads_whole_map, with_written_border

Test = Callable[..., object]
"""Takes an op and its inputs."""


class Form(NamedTuple):
    op_types: tuple[type[Op], ...]
    test: Test
    about: str
    avoid: Lower | None
    """Computes the same without this form. If there is no way, the form is refused."""

    def is_in(self, node: Node) -> bool:
        inputs = (Value(blob.shape, blob=blob) for blob in node.inputs)
        return isinstance(node.op, self.op_types) and bool(self.test(node.op, *inputs))

    def lower(self, op: Op, *inputs: Value) -> Value | list[Value] | None:
        return self.avoid(op, *inputs) if self.avoid and self.test(op, *inputs) else None


FORMS: dict[str, Form] = {}
"""By name. The part before the dot is the layer type."""


_PARTS = {
    "Convolution.written_kernel": (
        *("Parameter", "Eltwise", "Eltwise.coefficients", "Silence"),
        *("Convolution.no_bias", "Convolution.groups", "Convolution.depthwise"),
    ),
    "Scale.gate": ("Scale.no_bias",),
    "Scale.two_bottoms": ("Scale.no_bias",),
}
"""The layer types and forms that writing a form also takes."""


def forms_lacking(without: Collection[str], layer_types: Collection[str]) -> list[str]:
    """List the forms among these names, and each form that needs a part which is lacking."""

    def lacks(name: str) -> bool:
        return name in without if name in FORMS else name not in layer_types

    return [name for name in FORMS if any(map(lacks, [name, *_PARTS.get(name, ())]))]


def rules_around(without: Collection[str]) -> list[Rule]:
    """Give the rules that avoid these forms."""
    rules = RuleSet()
    for name, form in FORMS.items():
        if name in without:
            rules.exact(*form.op_types)(form.lower)
    return rules


def is_vector_or_feature_map(x: Value) -> bool:
    return x.ndim in (2, 4)


def _form(op_types: Any, name: str, test: Test, about: str, avoid: Lower | None = None) -> None:
    op_types = op_types if isinstance(op_types, tuple) else (op_types,)
    FORMS[f"{op_types[0].layer}.{name}"] = Form(op_types, test, about, avoid)


def _always(*_: object) -> bool:
    return True


def _has_no_bias(op: ops.Weighted, x: Value) -> bool:
    return op.bias is None


def _is_depthwise(op: ops.Sliding, x: Value) -> bool:
    return 1 < op.window.groups == x.shape[1] == op.num_output


def is_grouped(op: ops.Sliding, x: Value) -> bool:
    return op.window.groups > 1 and not _is_depthwise(op, x)


def _is_global(op: Op, x: Value) -> bool:
    return "global_pooling" in op.fields(x.shape).get("pooling_param", ())


def _has_unequal_sides(op: ops.Sliding | ops.Pooling, x: Value) -> bool:
    window = op.window if isinstance(op, ops.Sliding) else op
    differ = any(len(set(sizes)) > 1 for sizes in (op.kernel, window.stride, window.pad))
    return differ and not _is_global(op, x)


def _overhanging(method: str) -> Test:
    return lambda op, x: op.method == method and overhangs(op, x)


def _padded(method: str) -> Test:
    return lambda op, x: op.method == method and any(op.pad)


def _is_not_per_channel(op: ops.Scale | ops.Bias, x: Value) -> bool:
    return not (op.is_per_channel and is_vector_or_feature_map(x))


def _is_gate(op: ops.ScaleBy, x: Value, factors: Value) -> bool:
    """Tell whether the factors are per sample and channel, as in squeeze and excitation."""
    return (op.axis, x.ndim, factors.ndim) == (0, 4, 2)


def _reads_a_blob_twice(op: Op, *inputs: Value) -> bool:
    blobs = [x.blob for x in inputs if x.blob is not None]
    return len(set(blobs)) < len(blobs)


_UNEQUAL_SIDES = "another kernel size, stride or padding on each axis"
for _type in (ops.Convolution, ops.Deconvolution):
    _form(_type, "3d", lambda op, x: len(op.kernel) > 2, "three spatial axes")
    _form(_type, "no_bias", _has_no_bias, "no bias", rewrites.with_zero_bias)
    _form(_type, "depthwise", _is_depthwise, "one group per channel", rewrites.ungrouped)
    _form(_type, "groups", is_grouped, "groups of several channels", rewrites.ungrouped)
    _form(
        _type,
        "dilation",
        lambda op, x: max(op.window.dilation) > 1,
        "a dilation",
        rewrites.without_dilation,
    )
    _form(
        _type,
        "unequal_dilation",
        lambda op, x: len(set(op.window.dilation)) > 1,
        "another dilation on each axis",
        rewrites.without_dilation,
    )
    _form(_type, "unequal_sides", _has_unequal_sides, _UNEQUAL_SIDES)
_form(
    ops.DynamicConvolution,
    "written_kernel",
    _always,
    "a kernel that the net itself writes",
    rewrites.as_products,
)
_form(ops.InnerProduct, "no_bias", _has_no_bias, "no bias", rewrites.with_zero_bias)
_form(
    ops.InnerProduct,
    "other_axis",
    lambda op, x: op.axis != 1 or not is_vector_or_feature_map(x),
    "anything but whole vectors or feature maps",
    rewrites.product_with_rows,
)

_POOLS = (ops.Pooling, ops.FloorPooling, ops.PoolingWithIndices)
_form(_POOLS, "unequal_sides", _has_unequal_sides, _UNEQUAL_SIDES)
_form(_POOLS, "global", _is_global, "global_pooling", rewrites.with_written_kernel)
_border = functools.partial(_form, _POOLS, avoid=with_written_border)
_border("max_overhang", _overhanging("MAX"), "a maximum whose last window overhangs")
_border("average_overhang", _overhanging("AVE"), "an average whose last window overhangs")
_border("max_padding", _padded("MAX"), "a maximum that leaves out its padding")
_border("average_padding", _padded("AVE"), "an average that counts its padding")
_border("dropped_window", drops_a_window, "a last window that Caffe drops")
_border("padded_whole_map", pads_whole_map, "padding, and a kernel as large as its input")
_form(ops.PoolingWithIndices, "indices", _always, "a second top for the indices")

_form(
    ops.BatchStatisticsNorm,
    "batch_statistics",
    _always,
    "use_global_stats: false",
    rewrites.norm_by_moments,
)
_form(ops.Scale, "no_bias", lambda op, x: op.shift is None, "no bias", rewrites.with_zero_shift)
_form(
    ops.Scale,
    "other_axis",
    _is_not_per_channel,
    "constants that are not per channel",
    rewrites.scale_per_channel,
)
_form(
    ops.ScaleBy,
    "gate",
    _is_gate,
    "a second bottom per sample and channel",
    rewrites.with_equal_shapes,
)
_form(
    ops.ScaleBy,
    "two_bottoms",
    lambda *given: not _is_gate(*given),
    "any other second bottom",
    rewrites.with_equal_shapes,
)
_form(
    ops.Bias, "other_axis", _is_not_per_channel, "constants that are not per channel", bias_as_scale
)
_form(ops.BiasBy, "two_bottoms", _always, "a second bottom", rewrites.with_equal_shapes)

_SUM = ops.EltwiseSum
_ELTWISE = (_SUM, ops.EltwiseProduct, ops.EltwiseMax)
_form(
    _SUM,
    "subtraction",
    lambda op, *xs: op.coefficients == (1, -1),
    "the coefficients 1 and -1",
    rewrites.with_scaled_terms,
)
_form(
    _SUM,
    "coefficients",
    lambda op, *xs: op.coefficients not in [(), (1, -1)],
    "any other coefficients",
    rewrites.with_scaled_terms,
)
_form(_SUM, "many_bottoms", lambda op, *xs: len(xs) > 2, "more than two bottoms", rewrites.in_pairs)
_form(ops.EltwiseProduct, "product", _always, "PROD")
_form(ops.EltwiseMax, "maximum", _always, "MAX")
_form(_ELTWISE, "same_bottom", _reads_a_blob_twice, "one blob twice", rewrites.with_copies)
_form(ops.Power, "exponent", _always, "a power other than 1")
_form(ops.LeakyReLU, "slope", _always, "a negative_slope", rewrites.leaky_by_relus)
_form(
    ops.PReLU,
    "shared_slope",
    lambda op, x: not op.slopes.ndim,
    "channel_shared",
    rewrites.as_leaky_relu,
)
_form(
    ops.Softmax,
    "other_axis",
    lambda op, x: op.axis != 1,
    "another axis than the channels",
    rewrites.softmax_over_channels,
)

for _joint in (ops.Concat, ops.Slice):
    _form(_joint, "other_axis", lambda op, *xs: op.axis > 1, "an axis after the channels")
    _form(_joint, "batch", lambda op, *xs: op.axis == 0, "the first axis")
_form(ops.Concat, "same_bottom", _reads_a_blob_twice, "one blob twice", rewrites.with_copies)
_form(
    ops.Reshape,
    "other_rank",
    lambda op, x: len(op.shape) not in (2, 4),
    "a result with neither 2 nor 4 axes",
)
_form(
    ops.Reshape,
    "batch",
    lambda op, x: op.shape[:1] != x.shape[:1],
    "another size on the first axis",
)
_form(
    ops.Transpose,
    "other_order",
    lambda op, x: op.order != (0, 2, 3, 1),
    "another order than 0, 2, 3, 1",
    transpose,
)
