"""The forms of a layer that a tool may misread although it knows the layer's type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...ir import Op, ops
from ...ir.value import Value
from ...passes.legalize.rule import Lower
from ...passes.legalize.stock.layout import transpose
from ...passes.legalize.stock.norms import normalize_by_moments
from ...passes.legalize.stock.products import without_dilation
from .. import plain_forms, plain_pooling
from . import rewrites


class Form(NamedTuple):
    kinds: tuple[type[Op], ...]
    test: Callable[..., object]
    """Takes an op of those kinds and its inputs."""
    about: str
    avoid: Lower | None
    """Computes the same without this form. If there is no way, the form is refused."""

    def matches(self, op: Op, *inputs: Value) -> bool:
        return isinstance(op, self.kinds) and bool(self.test(op, *inputs))


FORMS: dict[str, Form] = {}
"""By name. The part before the dot is the layer type."""


def _form(
    name: str, kinds: Any, test: Callable[..., object], about: str, avoid: Lower | None = None
) -> None:
    FORMS[name] = Form(kinds if isinstance(kinds, tuple) else (kinds,), test, about, avoid)


def _always(*_: object) -> bool:
    return True


def _reads_a_blob_twice(op: Op, *inputs: Value) -> bool:
    blobs = [x.blob for x in inputs if x.blob is not None]
    return len(set(blobs)) < len(blobs)


def _is_depthwise(op: ops.Sliding, x: Value) -> bool:
    return 1 < op.window.groups == x.shape[1] == op.num_output


def _is_grouped(op: ops.Sliding, x: Value) -> bool:
    return op.window.groups > 1 and not _is_depthwise(op, x)


def _is_vector_or_map(x: Value) -> bool:
    return x.ndim in (2, 4)


for _kind in (ops.Convolution, ops.Deconvolution):
    _type = _kind.layer
    _form(f"{_type}.3d", _kind, lambda op, x: len(op.kernel) > 2, "three spatial axes")
    _form(
        f"{_type}.no_bias", _kind, lambda op, x: op.bias is None, "no bias", rewrites.with_zero_bias
    )
    _form(f"{_type}.depthwise", _kind, _is_depthwise, "one group per channel", rewrites.ungrouped)
    _form(f"{_type}.groups", _kind, _is_grouped, "groups of several channels", rewrites.ungrouped)
    _form(
        f"{_type}.dilation",
        _kind,
        lambda op, x: max(op.window.dilation) > 1,
        "a dilation",
        without_dilation,
    )
_form(
    "Convolution.unequal_dilation",
    ops.Convolution,
    lambda op, x: len(set(op.window.dilation)) > 1,
    "another dilation on each axis",
    without_dilation,
)
_form(
    "Convolution.unequal_sides",
    ops.Convolution,
    lambda op, x: any(len(set(s)) > 1 for s in (op.kernel, op.window.stride, op.window.pad)),
    "another kernel size, stride or padding on each axis",
)
_form(
    "Convolution.written_kernel",
    ops.DynamicConvolution,
    _always,
    "a kernel that the net itself writes",
    rewrites.as_products,
)
_form(
    "InnerProduct.no_bias",
    ops.InnerProduct,
    lambda op, x: op.bias is None,
    "no bias",
    rewrites.with_zero_bias,
)
_form(
    "InnerProduct.other_axis",
    ops.InnerProduct,
    lambda op, x: op.axis != 1 or not _is_vector_or_map(x),
    "anything but whole vectors or maps",
    plain_forms.product_with_rows,
)

_POOLS = (ops.Pooling, ops.FloorPooling)
_BORDER = plain_pooling.with_written_border
_form(
    "Pooling.global",
    _POOLS,
    lambda op, x: "global_pooling" in op.fields(x.shape)["pooling_param"],
    "global_pooling",
    rewrites.with_written_kernel,
)
_form(
    "Pooling.max_overhang",
    _POOLS,
    lambda op, x: op.method == "MAX" and plain_pooling.overhangs(op, x),
    "a maximum whose last window overhangs",
    _BORDER,
)
_form(
    "Pooling.average_overhang",
    _POOLS,
    lambda op, x: op.method == "AVE" and plain_pooling.overhangs(op, x),
    "an average whose last window overhangs",
    _BORDER,
)
_form(
    "Pooling.average_padding",
    _POOLS,
    lambda op, x: op.method == "AVE" and any(op.pad),
    "an average that counts its padding",
    _BORDER,
)
_form(
    "Pooling.dropped_window",
    ops.Pooling,
    lambda op, x: not isinstance(op, ops.FloorPooling) and plain_pooling.drops_a_window(op, x),
    "a last window that Caffe drops",
    _BORDER,
)
_form(
    "Pooling.padded_whole_map",
    _POOLS,
    lambda op, x: op.kernel == x.shape[2:] and any(op.pad),
    "padding, and a kernel as large as the map",
    _BORDER,
)
_form("Pooling.indices", ops.PoolingWithIndices, _always, "a second top for the indices")

_form(
    "BatchNorm.batch_statistics",
    ops.BatchStatisticsNorm,
    _always,
    "use_global_stats: false",
    lambda op, x: normalize_by_moments(ops.Normalize(2, op.eps), x),
)
_form(
    "Scale.no_bias", ops.Scale, lambda op, x: op.shift is None, "no bias", rewrites.with_zero_shift
)
_form(
    "Scale.other_axis",
    ops.Scale,
    lambda op, x: not (op.is_per_channel and _is_vector_or_map(x)),
    "constants that are not per channel",
    plain_forms.scale_per_channel,
)
_form(
    "Scale.gate",
    ops.ScaleBy,
    plain_forms.is_gate,
    "a second bottom per sample and channel",
    plain_forms.product_of_equal_shapes,
)
_form(
    "Scale.two_bottoms",
    ops.ScaleBy,
    lambda *given: not plain_forms.is_gate(*given),
    "any other second bottom",
    plain_forms.product_of_equal_shapes,
)
_form(
    "Bias.other_axis",
    ops.Bias,
    lambda op, x: not (op.is_per_channel and _is_vector_or_map(x)),
    "constants that are not per channel",
    rewrites.bias_as_scale,
)
_form("Bias.two_bottoms", ops.BiasBy, _always, "a second bottom", rewrites.sum_of_equal_shapes)

_ELTWISE = (ops.EltwiseSum, ops.EltwiseProduct, ops.EltwiseMax)
_form(
    "Eltwise.subtraction",
    ops.EltwiseSum,
    lambda op, *xs: op.coefficients == (1, -1),
    "the coefficients 1 and -1",
    rewrites.plain_sums,
)
_form(
    "Eltwise.coefficients",
    ops.EltwiseSum,
    lambda op, *xs: op.coefficients not in [(), (1, -1)],
    "any other coefficients",
    rewrites.plain_sums,
)
_form(
    "Eltwise.many_bottoms",
    ops.EltwiseSum,
    lambda op, *xs: len(xs) > 2,
    "more than two bottoms",
    rewrites.plain_sums,
)
_form("Eltwise.product", ops.EltwiseProduct, _always, "PROD")
_form("Eltwise.maximum", ops.EltwiseMax, _always, "MAX")
_form("Eltwise.same_bottom", _ELTWISE, _reads_a_blob_twice, "one blob twice", rewrites.with_copies)
_form("Power.exponent", ops.Power, _always, "a power other than 1")
_form("ReLU.slope", ops.LeakyReLU, _always, "a negative_slope", rewrites.leaky_by_relus)
_form(
    "PReLU.shared_slope",
    ops.PReLU,
    lambda op, x: not op.slopes.ndim,
    "channel_shared",
    plain_forms.one_slope,
)
_form(
    "Softmax.other_axis",
    ops.Softmax,
    lambda op, x: op.axis != 1,
    "another axis than the channels",
    rewrites.softmax_over_channels,
)

_form("Concat.other_axis", ops.Concat, lambda op, *xs: op.axis > 1, "an axis after the channels")
_form("Concat.batch", ops.Concat, lambda op, *xs: op.axis == 0, "the first axis")
_form("Concat.same_bottom", ops.Concat, _reads_a_blob_twice, "one blob twice", rewrites.with_copies)
_form("Slice.other_axis", ops.Slice, lambda op, x: op.axis > 1, "an axis after the channels")
_form("Slice.batch", ops.Slice, lambda op, x: op.axis == 0, "the first axis")
_form(
    "Reshape.other_rank",
    ops.Reshape,
    lambda op, x: len(op.shape) not in (2, 4),
    "a result with neither 2 nor 4 axes",
)
_form(
    "Reshape.batch",
    ops.Reshape,
    lambda op, x: op.shape[:1] != x.shape[:1],
    "another size on the first axis",
)
_form(
    "Permute.other_order",
    ops.Transpose,
    lambda op, x: op.order != (0, 2, 3, 1),
    "another order than 0, 2, 3, 1",
    transpose,
)
