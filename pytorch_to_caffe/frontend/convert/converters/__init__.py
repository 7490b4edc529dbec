"""The built-in converters, by family. Importing this package registers them."""

from ..registry import BUILT_IN
from . import (
    activations,
    arithmetic,
    comparisons,
    convolution,
    indexing,
    norms,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    refused,
    resampling,
    scattering,
    shapes,
    sorting,
    transcendental,
    views,
)
