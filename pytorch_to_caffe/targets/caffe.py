"""BVLC Caffe 1.0, unpatched. Every primitive's stock spelling is written for it."""

from dataclasses import replace

from ..convert import primitives as p
from . import caffe_tuning
from .target import Target

_PLAIN = Target(
    name="caffe",
    schema="caffe",
    layer_types=frozenset(
        {
            *("Convolution", "Deconvolution", "InnerProduct", "Embed", "LSTM", "Parameter"),
            *("BatchNorm", "Scale", "Bias", "LRN", "Softmax", "Pooling", "Reduction", "ArgMax"),
            *("ReLU", "PReLU", "ELU", "Sigmoid", "TanH", "BNLL", "Threshold", "Dropout"),
            *("Eltwise", "Power", "Exp", "Log", "AbsVal"),
            *("Reshape", "Flatten", "Concat", "Slice", "Tile", "Im2col", "BatchReindex", "Silence"),
        }
    ),
    shares_weights=True,
)

CAFFE = replace(
    _PLAIN,
    tuned=replace(
        _PLAIN,
        spellings={p.gelu: caffe_tuning.gelu},
        passes=[caffe_tuning.tile_last_axis_weights, caffe_tuning.multiply_in_place],
    ),
)
