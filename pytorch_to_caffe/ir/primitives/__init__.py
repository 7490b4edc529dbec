"""The operations that converters are written in. They know no target."""

from ..builder import result_shape
from ..value import Value, as_value
from .activations import (
    clamp,
    elu,
    erf,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    maximum,
    minimum,
    mish,
    prelu,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from .arithmetic import duplicate, exp, log, polynomial, scale_shift
from .indexing import gather, lookup, put, take
from .layout import cat, expand, move_axis, narrow, pad, permute, reshape, split, tile
from .logic import at_least, equal, floor, greater, is_nan, nearest, select, sign
from .products import matmul
from .reductions import largest, mean, normalize, top_k, total
from .resizing import resize
from .weighted import along, convolve, deconvolve, linear
from .windows import pool

__all__ = [
    "Value",
    "along",
    "as_value",
    "at_least",
    "cat",
    "clamp",
    "convolve",
    "deconvolve",
    "duplicate",
    "elu",
    "equal",
    "erf",
    "exp",
    "expand",
    "floor",
    "gather",
    "gelu",
    "greater",
    "hardsigmoid",
    "hardswish",
    "is_nan",
    "largest",
    "leaky_relu",
    "linear",
    "log",
    "lookup",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "mish",
    "move_axis",
    "narrow",
    "nearest",
    "normalize",
    "pad",
    "permute",
    "polynomial",
    "pool",
    "prelu",
    "put",
    "relu",
    "reshape",
    "resize",
    "result_shape",
    "scale_shift",
    "select",
    "sigmoid",
    "sign",
    "silu",
    "softmax",
    "softplus",
    "split",
    "take",
    "tanh",
    "tile",
    "top_k",
    "total",
]
