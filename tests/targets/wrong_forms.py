"""The forms that a vendor's tool gets wrong or refuses, as checks on saved files.

The built-in runner has none of these faults, so right values there do not show that a net avoids
them. The checks follow the tables in docs/targets, and share no code with the targets' rules.
"""

import itertools
import math
from collections import defaultdict

from tests.targets.saved_layers import saved_layers

CHECKS = defaultdict(list)
"""For each target, the pairs of layer types and a check on such a layer. No type means all."""
CONVERTERS = "mnn rknn sophgo"
_WINDOWS = "Convolution Deconvolution"
_RESHAPES = "Flatten Reshape"


def wrong_forms(result):
    """Name each wrong form in an export, with the layer that has it."""
    return forms_in(saved_layers(result), result.target)


def forms_in(layers, target):
    return [
        (check.__name__, layer.name)
        for layer in layers
        for types, check in CHECKS[target]
        if (not types or layer.type in types) and check(layer)
    ]


def off_the_chip(result):
    """Say which layers of an export its chip's tools refuse, misread or leave to the CPU.

    The segments alone do not tell. For NNIE they put every layer on the accelerator.
    """
    on_cpu = [why for segment in result.segments for why in segment.reasons.values()]
    return on_cpu + (wrong_forms(result) if result.target in CHECKS else [])


def _wrong(targets, types=""):
    def add(check):
        for target in targets.split():
            CHECKS[target].append((types.split(), check))
        return check

    return add


def _source(blob, past="Power Scale BatchNorm Reshape Flatten"):
    """The blob as it was before the layers that an optimiser folds away."""
    while blob.writer.type in past.split() and len(blob.writer.inputs) == 1:
        blob = blob.writer.inputs[0]
    return blob


def _before(layer):
    return _source(layer.inputs[0]).writer


def _is_average(layer):
    return layer.pooling_param.pool == layer.pooling_param.AVE


def _is_padded(layer):
    return any(axis.pad for axis in layer.axes)


# Layer types


@_wrong("mnn", "AbsVal Bias Flatten HardSwish Mish Swish Tile Upsample")
@_wrong("rknn", "AbsVal Bias Clip ELU Exp HardSwish Interp Mish ShuffleChannel Swish Upsample")
@_wrong("sophgo", "Bias Clip ELU Exp HardSigmoid HardSwish Power Swish Tile")
@_wrong("nnie", "Clip Crop ReLU6 Silence Tile Upsample")
def unusable_layer(layer):
    return True


# Rare forms. At least one converter misreads each of them, so none is given it.


@_wrong(CONVERTERS + " dpu nnie", "Eltwise")
def weighted_sum(layer):
    return not set(layer.eltwise_param.coeff) <= {1, -1}


@_wrong(CONVERTERS, "Eltwise")
def three_terms(layer):
    return len(layer.inputs) > 2


@_wrong(CONVERTERS + " nnie", "Scale")
def scale_not_per_channel(layer):
    fields = layer.scale_param
    return len(layer.inputs) == 1 and (fields.axis, fields.num_axes) != (1, 1)


@_wrong(CONVERTERS, "Scale")
def product_that_is_no_gate(layer):
    return len(layer.inputs) == 2 and [len(blob.shape) for blob in layer.inputs] != [4, 2]


@_wrong(CONVERTERS, "BatchNorm InnerProduct PReLU Scale")
def neither_vectors_nor_feature_maps(layer):
    return len(layer.shape) not in (2, 4)


@_wrong(CONVERTERS, "InnerProduct")
def product_on_a_later_axis(layer):
    return layer.inner_product_param.axis != 1


@_wrong(CONVERTERS, "PReLU")
def one_slope(layer):
    return layer.weights[0].size == 1


@_wrong(CONVERTERS, "Softmax")
def softmax_on_the_first_axis(layer):
    return layer.softmax_param.axis == 0


@_wrong(CONVERTERS + " dpu nnie", _WINDOWS)
def unequal_dilations(layer):
    return len({axis.dilation for axis in layer.axes}) > 1


# Pools


@_wrong("rknn sophgo", "Pooling")
def overhanging_average(layer):
    return _is_average(layer) and any(axis.overhangs for axis in layer.axes)


@_wrong("rknn", "Pooling")
def overhanging_with_a_long_stride(layer):
    return any(axis.overhangs and axis.stride > 2 for axis in layer.axes)


@_wrong("sophgo", "Pooling")
def padded_kernel_as_large_as_its_input(layer):
    return _is_padded(layer) and all(axis.kernel == axis.size for axis in layer.axes)


@_wrong("rknn", "Pooling")
def padded_average_as_large_as_its_input(layer):
    return _is_average(layer) and padded_kernel_as_large_as_its_input(layer)


@_wrong("rknn", "Pooling")
def padded_maximum_longer_than_its_input(layer):
    is_longer = any(axis.kernel > axis.size for axis in layer.axes)
    return is_longer and _is_padded(layer) and not _is_average(layer)


@_wrong("dpu mnn rknn", "Pooling")
def dropped_window(layer):
    """Rounding up gives one more window than Caffe keeps."""
    rounds_up = getattr(layer.pooling_param, "ceil_mode", True)
    steps = [(axis.size + 2 * axis.pad - axis.kernel) / axis.stride for axis in layer.axes]
    return rounds_up and [math.ceil(n) + 1 for n in steps] != [axis.count for axis in layer.axes]


# Convolutions, products and resizing


@_wrong("rknn", "Convolution")
def window_of_padding(layer):
    return any(axis.pad > (axis.kernel - 1) * axis.dilation for axis in layer.axes)


@_wrong("rknn", "Deconvolution")
def padding_as_wide_as_the_kernel(layer):
    return any(axis.pad >= axis.kernel for axis in layer.axes)


@_wrong("dpu nnie rknn", "Deconvolution")
def dilated_deconvolution(layer):
    return any(axis.dilation > 1 for axis in layer.axes)


@_wrong("dpu sophgo", "Deconvolution")
def grouped_deconvolution(layer):
    fields = layer.convolution_param
    return fields.group > 1 and not fields.group == fields.num_output == layer.shape[1]


@_wrong("sophgo", "InnerProduct")
def product_with_one_input(layer):
    return layer.weights[0].shape[1] == 1


@_wrong("mnn", "Scale")
def scale_with_two_bottoms(layer):
    return len(layer.inputs) == 2


@_wrong("dpu sophgo", "Eltwise")
def difference(layer):
    return -1 in layer.eltwise_param.coeff


@_wrong("rknn", "Resize")
def nearest_by_a_fraction(layer):
    sizes = zip(layer.shape, layer.outputs[0].shape, strict=True)
    is_nearest = list(layer.resize_param.interp_mode) == [layer.resize_param.NEAREST]
    return is_nearest and any(after % before for before, after in sizes)


# Neighbours that RKNN's optimiser merges wrongly


@_wrong("rknn", "Eltwise")
def product_of_a_blob_with_itself(layer):
    is_product = layer.eltwise_param.operation == layer.eltwise_param.PROD
    return is_product and len(set(layer.inputs)) == 1


@_wrong("rknn", "Eltwise")
def sum_of_multiples_of_one_blob(layer):
    is_sum = layer.eltwise_param.operation == layer.eltwise_param.SUM
    return is_sum and len(set(map(_source, layer.inputs))) == 1


@_wrong("rknn", "Power")
def root_of_a_square(layer):
    return (layer.inputs[0].writer.power_param.power, layer.power_param.power) == (2, 0.5)


@_wrong("rknn", "Reshape Slice")
def channels_reordered_after_groups(layer):
    before, after = _before(layer), {reader.type for reader in layer.readers}
    if before.type != "Pooling" and before.convolution_param.group == 1:
        return False
    if layer.type == "Reshape":
        return "Permute" in after
    return "Concat" in after and layer.slice_param.axis == 1


@_wrong("rknn", "Sigmoid")
def sigmoid_of_a_half(layer):
    return _before(layer).type == "Slice" and len(_before(layer).outputs) == 2


@_wrong("rknn", "Pooling")
def long_stride_after_a_slice(layer):
    return _before(layer).type == "Slice" and any(axis.stride >= 8 for axis in layer.axes)


@_wrong("rknn", "Concat")
def uneven_part_beside_a_scaled_one(layer):
    writers = [blob.writer for blob in layer.inputs]
    slices = [writer for writer in writers if writer.type == "Slice"]
    is_uneven = any(len({part.shape for part in cut.outputs}) > 1 for cut in slices)
    is_scaled = any(w.type in ("Power", "Scale") and w.power_param.power == 1 for w in writers)
    return is_uneven and is_scaled


@_wrong("rknn", "Concat")
def reshaped_part_twice(layer):
    """The toolkit itself reshapes each part that has not four axes."""
    parts = [b for b in layer.inputs if len(b.shape) != 4 or b.writer.type == "Reshape"]
    return len({_source(part, _RESHAPES) for part in parts}) < len(parts)


@_wrong("mnn rknn")
def twin_outputs(layer):
    """Two outputs compute the same, once the tool has moved the Reshapes away."""
    outputs = [blob for other in layer.net for blob in other.outputs if not blob.readers]
    pairs = itertools.product([blob for blob in layer.outputs if blob in outputs], outputs)
    return any(a is not b and _are_twins(a, b) for a, b in pairs)


def _are_twins(a, b):
    are_views = a.shape != b.shape and _source(a, _RESHAPES) is _source(b, _RESHAPES)
    return not are_views and _compute_the_same(a, b)


def _compute_the_same(a, b):
    a, b = _source(a, _RESHAPES), _source(b, _RESHAPES)
    if a.writer is b.writer or not a.writer.inputs:
        return a is b
    inputs = zip(a.writer.inputs, b.writer.inputs, strict=False)
    return _step(a) == _step(b) and all(itertools.starmap(_compute_the_same, inputs))


def _step(blob):
    """All that decides a blob, besides the inputs of its layer."""
    layer = blob.writer
    fields = [value for field, value in layer.ListFields() if field.name.endswith("_param")]
    weights = [weight.tobytes() for weight in layer.weights]
    return layer.type, len(layer.inputs), layer.outputs.index(blob), fields, weights


# The limits of NNIE's mapper


@_wrong("nnie", _WINDOWS + " Pooling")
def field_over_255(layer):
    return any(max(a.kernel, a.stride, a.pad, a.dilation) > 255 for a in layer.axes)


@_wrong("nnie", _WINDOWS)
def over_2048_groups(layer):
    return layer.convolution_param.group > 2048


@_wrong("nnie", "Pooling")
def unpadded_pool_over_32(layer):
    return not _is_padded(layer) and any(axis.kernel > 32 for axis in layer.axes)


@_wrong("nnie")
def wider_than_4096(layer):
    blobs = [] if layer.type == "Reshape" else [*layer.inputs, *layer.outputs]
    return any(blob.shape[3:] > (4096,) for blob in blobs)


@_wrong("nnie", "Power")
def power_with_a_shift(layer):
    return layer.power_param.shift != 0


@_wrong("nnie", "Power")
def unknown_exponent(layer):
    return layer.power_param.power not in (-3, -2, -1, -0.5, 0.5, 1, 2, 3)


@_wrong("nnie", "Permute")
def unknown_order(layer):
    return list(layer.permute_param.order) != [0, 2, 3, 1]


@_wrong("nnie", "Reshape")
def reshape_to_no_feature_map(layer):
    sizes = layer.reshape_param.shape.dim
    return len(sizes) != 4 or sizes[0] != 0


@_wrong("nnie")
def name_that_the_mapper_misreads(layer):
    names = layer.name, *layer.top
    return any(len(name) > 31 or name.endswith(("_cpu", "_report")) for name in names)
