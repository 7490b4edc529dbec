"""The op types, by family. A target's own layers are in its folder."""

from .activations import (
    ELU,
    Abs,
    Clamp,
    Dropout,
    Erf,
    Exp,
    FakeQuantize,
    Floor,
    Gelu,
    HardSigmoid,
    HardSwish,
    LeakyReLU,
    Log,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Round,
    Sigmoid,
    Softplus,
    Swish,
    TanH,
    TanhGelu,
)
from .arithmetic import (
    Add,
    Affine,
    Bias,
    BiasBy,
    Broadcasting,
    Eltwise,
    EltwiseMax,
    EltwiseProduct,
    EltwiseSum,
    Maximum,
    Multiply,
    Power,
    Scale,
    ScaleBy,
)
from .convolution import (
    Convolution,
    Deconvolution,
    DynamicConvolution,
    Im2col,
    Sliding,
    Weighted,
    Window,
)
from .indexing import BatchReindex, Embed, Gather, Lookup
from .layout import (
    Concat,
    Crop,
    DepthToSpace,
    Flatten,
    Margins,
    Narrow,
    Pad,
    Reshape,
    Slice,
    Tile,
    Transpose,
    ZeroPad,
)
from .logic import AtLeast, IsZero, Select, Threshold
from .norms import LRN, BatchNorm, BatchStatisticsNorm, LogSoftmax, Normalize, RMSNormalize, Softmax
from .pooling import FloorPooling, Pool, Pooling, PoolingWithIndices
from .products import InnerProduct, MatMul, MatMulOnAxis
from .recurrent import LSTM, Recurrent
from .reductions import Reduce, Reduction, TopK
from .resize import Resize
from .special import Constant, Custom, Opaque, Refused
