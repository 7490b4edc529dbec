"""Operators that Caffe cannot express, each with its reason."""

from ....diagnostics import Code, StopAt
from ..dtypes import QUANTIZED
from ..registry import refuses

refuses(
    "view.dtype",
    "view_as_real",
    reason="it reads a tensor's bytes as another type",
    remedy="convert with .to(dtype)",
)
refuses(
    "torchvision::roi_align",
    "torchvision::roi_pool",
    "torchvision::deform_conv2d",
    reason="stock Caffe has no such layer, and one made of gathers would be too slow to deploy",
    remedy=[
        "keep its module as a layer of your Caffe fork with pytorch_to_caffe.custom_layer",
        StopAt(),
    ],
)
refuses(
    "_embedding_bag",
    "_embedding_bag_forward_only",
    reason="Caffe has no bags of varying length",
    remedy="use nn.Embedding on padded ids, then a masked sum",
)
refuses(
    "torchvision::nms",
    reason="the number of boxes that it keeps depends on the data",
    remedy=StopAt(),
    code=Code.DYNAMIC_SHAPE,
)
refuses(
    "quantized::linear_dynamic",
    "quantized_lstm",
    "quantized_gru",
    reason=QUANTIZED.reason,
    remedy=QUANTIZED.remedies,
    code=QUANTIZED.code,
)
