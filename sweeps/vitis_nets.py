"""Small Caffe nets, written by hand, that together meet each rule of the quantizer's arithmetic."""

from __future__ import annotations

import zlib
from collections.abc import Callable

import numpy as np
from google.protobuf import text_format

from caffe_proto import Net, load_schema


class Sketch:
    """A net with its weights and images. By default a layer reads the last blob."""

    def __init__(self, name: str) -> None:
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self.lines: list[str] = []
        self.weights: dict[str, list[np.ndarray]] = {}
        self.method = 1

    def images(self, size=(6, 6), contrasts=(1, 0.4, 0.9), mean=120.0, scale=0.017) -> None:
        """One calibration batch of two images for each contrast, and one batch to test on."""
        noise = self.random.uniform(-127, 127, (len(contrasts) + 1, 2, 3, *size))
        self.pixels = (128 + noise * np.reshape([*contrasts, 1], (-1, 1, 1, 1, 1))).astype(np.uint8)
        self.mean, self.scale = mean, scale
        dims = " ".join(f"dim: {n}" for n in (2, 3, *size))
        self.add("data", "Input", [], f"input_param {{ shape {{ {dims} }} }}")

    def add(self, name, kind, bottoms=None, fields="", tops=None, weights=()) -> str:
        bottoms = [self.last] if bottoms is None else bottoms
        tops = [name] if tops is None else tops
        ends = [*(f'bottom: "{blob}"' for blob in bottoms), *(f'top: "{blob}"' for blob in tops)]
        words = filter(None, [f'name: "{name}" type: "{kind}"', *ends, fields])
        self.lines.append(f"layer {{ {' '.join(words)} }}\n")
        if weights:
            self.weights[name] = [np.asarray(weight, np.float32) for weight in weights]
        self.last = (tops or bottoms)[0]
        return self.last

    def normal(self, *shape: int, spread: float = 0.3) -> np.ndarray:
        return self.random.normal(0, spread, shape)

    def conv(self, name, weight, bias=0.3, on=None, fields="", kind="Convolution", outputs=None):
        """``weight`` is a shape or an array. ``bias`` is a spread, an array, or None."""
        weight = self.normal(*weight) if isinstance(weight, tuple) else weight
        outputs = outputs or len(weight)
        bias = self.normal(outputs, spread=bias) if isinstance(bias, float) else bias
        sizes = f"num_output: {outputs} kernel_size: {weight.shape[-1]} {fields}".strip()
        sizes += " bias_term: false" * (bias is None)
        weights = [weight] if bias is None else [weight, bias]
        return self.add(name, kind, on, f"convolution_param {{ {sizes} }}", weights=weights)

    def linear(self, name, outputs, inputs):
        weights = [self.normal(outputs, inputs), self.normal(outputs)]
        fields = f"inner_product_param {{ num_output: {outputs} }}"
        return self.add(name, "InnerProduct", None, fields, weights=weights)

    def affine(self, name, gain, offset, in_place=False):
        tops = [self.last] if in_place else None
        return self.add(
            name, "Scale", None, "scale_param { bias_term: true }", tops, [gain, offset]
        )

    def norm(self, name, channels, in_place=True):
        statistics = [self.normal(channels), self.random.uniform(0.2, 2, channels), [1]]
        self.add(name, "BatchNorm", tops=[self.last] if in_place else None, weights=statistics)
        return self.affine(f"{name}_scale", 1 + self.normal(channels), self.normal(channels), True)

    def relu(self, name, in_place=True, kind="ReLU", fields=""):
        return self.add(name, kind, None, fields, [self.last] if in_place else None)

    def pool(self, name, method, window="kernel_size: 2 stride: 2", on=None):
        return self.add(name, "Pooling", on, f"pooling_param {{ pool: {method} {window} }}")

    @property
    def net(self) -> Net:
        message = text_format.Parse("".join(self.lines), load_schema("xilinx").NetParameter())
        return Net(message, self.weights)


NETS: dict[str, Callable[[Sketch], None]] = {}


def net(build: Callable[[Sketch], None]) -> Callable[[Sketch], None]:
    NETS[build.__name__] = build
    return build


def sketch_of(name: str) -> Sketch:
    NETS[name](sketch := Sketch(name))
    return sketch


@net
def classifier(n):
    """A node steps over one ReLU or ReLU6, and then over one MAX pool."""
    n.images((8, 8))
    n.conv("conv1", (4, 3, 3, 3), fields="pad: 1"), n.relu("relu1"), n.pool("pool1", "MAX")
    n.conv("conv2", n.normal(4, 4, 1, 1, spread=0.9)), n.relu("relu2", False, "ReLU6")
    n.conv("conv3", (4, 1, 3, 3), None, fields="pad: 1 group: 4"), n.pool("pool3", "MAX")
    n.relu("relu3", False), n.pool("pool4", "MAX", "kernel_size: 2 stride: 1 pad: 1")
    n.add("flat", "Flatten"), n.add("drop", "Dropout", tops=["flat"])
    n.linear("fc", 5, 36), n.add("prob", "Softmax")


@net
def outliers(n):
    """Method 1 gives up a large value for finer steps."""
    n.images()
    weight = n.random.uniform(-0.4, 0.4, (24, 3, 3, 3))
    weight[0, 0, 0, 0] = 0.52
    n.conv("conv1", weight), n.relu("relu1"), n.conv("conv2", (3, 24, 1, 1))


@net
def outliers_by_method_0(n):
    """Method 0 keeps the widest position."""
    outliers(n)
    n.method = 0


@net
def votes(n):
    """Batches vote for different positions, with ties."""
    n.images(contrasts=(0.1, 1, 0.1, 0.3, 1, 0.3), mean=128.0)
    n.conv("conv1", (4, 3, 3, 3), None), n.relu("relu1"), n.conv("conv2", (4, 4, 1, 1), 0.01)


@net
def halves(n):
    """Weights, biases and activations that lie between two steps, or at the ends of the range."""
    n.images(mean=128.0, scale=1 / 64)
    weight = np.array([127.5, -128.5, 2.5, -2.5, 0.5, -0.5]).reshape(2, 3, 1, 1) / 128
    n.conv("edges", weight, np.array([100.5, -1.5]) / 128)
    n.conv("means", np.array([0.5, 0.5, 0, -0.5, 0, -0.5]).reshape(2, 3, 1, 1), None, ["data"])
    n.method = 0


@net
def narrow_calibration(n):
    """The test input is truncated without saturation, and later nodes saturate."""
    n.images(contrasts=(0.2, 0.2))
    n.conv("conv1", (4, 3, 3, 3)), n.conv("conv2", (2, 4, 1, 1))


@net
def raw_pixels(n):
    """Pixels from 0 to 255 lose their last bit, and a Scale is rounded on its own."""
    n.images(mean=0.0, scale=1.0)
    n.affine("normalize", [0.0171, 0.0175, 0.0174], [-2.12, -2.04, -1.8])
    n.conv("conv", (4, 3, 3, 3)), n.affine("scale", 1 + n.normal(4), n.normal(4), True)
    n.relu("relu")


@net
def average_pools(n):
    """Some square kernels have a factor."""
    n.images((14, 14), contrasts=(1,), mean=20.0)
    for size in (2, 3, 4, 5, 6, 7):
        n.pool(f"square{size}", "AVE", f"kernel_size: {size} stride: {size}", ["data"])
    n.pool("padded", "AVE", "kernel_size: 3 stride: 4 pad: 1", ["data"])
    n.pool("oblong", "AVE", "kernel_h: 3 kernel_w: 5 stride: 4", ["data"])
    n.pool("global14", "AVE", "global_pooling: true", ["data"])
    n.pool("global3", "AVE", "global_pooling: true", ["square6"])


@net
def leaky(n):
    """A slope stays as it is written."""
    n.images()
    n.conv("conv1", (4, 3, 3, 3)), n.relu("leaky1", fields="relu_param { negative_slope: 0.1 }")
    n.conv("conv2", (4, 4, 1, 1))
    n.relu("leaky2", False, fields="relu_param { negative_slope: 0.1015625 }")


@net
def residual(n):
    """A second reader ends the walk, and a sum's inputs keep their own positions."""
    n.images()
    n.conv("stem", (4, 3, 3, 3)), n.relu("stem_relu")
    n.conv("branch", n.normal(4, 4, 1, 1, spread=0.05), 0.02)
    n.add("sum", "Eltwise", ["stem", "branch"]), n.relu("sum_relu")
    n.conv("fork", (4, 4, 1, 1)), n.relu("fork_relu", False)
    n.add("three", "Eltwise", ["fork", "fork_relu", "sum"]), n.relu("three_relu", False)
    n.pool("pool", "MAX"), n.pool("mean", "AVE", on=["three_relu"])


@net
def inception(n):
    """What only a Concat reads has no node."""
    n.images((4, 4))
    same = "kernel_size: 3 stride: 1 pad: 1"
    n.conv("plain", (2, 3, 1, 1), on=["data"])
    n.conv("small", n.normal(2, 3, 1, 1, spread=0.03), 0.01, ["data"]), n.relu("small_relu")
    n.conv("pooled", (2, 3, 1, 1), on=["data"]), n.relu("pooled_relu"), n.pool("max", "MAX", same)
    n.pool("mean", "AVE", same, ["data"])
    n.conv("shared", (2, 3, 1, 1), on=["data"]), n.conv("side", (2, 2, 1, 1))
    n.add("joined", "Concat", ["plain", "small", "max", "mean", "shared"]), n.relu("relu", False)
    n.conv("mix", (2, 11, 1, 1))


@net
def detection_head(n):
    """A layer that feeds Permute, Flatten and Concat in a row has no node."""
    n.images((4, 4))
    order = "permute_param { order: 0 order: 2 order: 3 order: 1 }"
    for level, size in (("fine", 1), ("coarse", 3), ("alone", 3)):
        n.conv(level, (4, 3, size, size), on=["data"])
        n.add(f"{level}_rows", "Permute", fields=order), n.add(f"{level}_flat", "Flatten")
    n.add("rows", "Concat", ["fine_flat", "coarse_flat"])
    n.add("anchors", "Reshape", fields="reshape_param { shape { dim: 0 dim: -1 dim: 4 } }")


@net
def sliced(n):
    """Each top of a Slice gets a node."""
    n.images((4, 4))
    n.conv("conv", n.normal(4, 3, 1, 1) * np.reshape([1, 1, 0.1, 0.1], (4, 1, 1, 1)), 0.02)
    n.add("slice", "Slice", fields="slice_param { slice_point: 2 }", tops=["large", "small"])
    n.conv("left", (2, 2, 1, 1), on=["large"]), n.conv("right", (2, 2, 1, 1), on=["small"])


@net
def decoder(n):
    """Layers that make a map larger or smaller."""
    n.images((2, 3))
    n.conv("up", (3, 4, 4, 4), fields="stride: 2 pad: 1", kind="Deconvolution", outputs=4)
    n.relu("up_relu")
    n.conv("each", (4, 1, 3, 3), None, fields="stride: 2 group: 4", kind="Deconvolution")
    for kind in ("NEAREST", "BILINEAR"):
        fields = f"deephi_resize_param {{ resize_type: {kind} scale_h: 2 scale_w: 2 }}"
        n.add(kind.lower(), "DeephiResize", ["up"], fields)
    n.add("to_space", "GSTiling", ["up"], "gs_tiling_param { stride: 2 reverse: true }")
    n.add("to_depth", "GSTiling", ["up"], "gs_tiling_param { stride: 2 }")


@net
def norms(n):
    """Norms are folded before the weights are rounded."""
    n.images((4, 4))
    n.conv("conv", (4, 3, 3, 3), None), n.norm("norm1", 4), n.relu("relu1")
    n.conv("up", (4, 2, 2, 2), fields="stride: 2", kind="Deconvolution", outputs=2)
    n.norm("norm2", 2, in_place=False), n.linear("fc", 4, 32), n.norm("norm3", 4)


@net
def adjustments(n):
    """Each way in which a position is adjusted as the deploy files are written."""
    n.images((4, 4))
    weight, data = n.normal(2, 3, 1, 1), ["data"]
    n.conv("tiny_bias", weight, 1e-7, data)
    n.conv("tiny_weights", weight * 1e-4, np.array([3.0, -2.0]), data)
    n.conv("tiny_without_bias", weight * 1e-3, None, data)
    n.last = "data"
    n.affine("positive", [1, 1, 1], [3, 3, 3])
    n.conv("tiny_output", np.full((1, 3, 1, 1), -30.0), None)
    n.relu("leaky", fields="relu_param { negative_slope: 1e-5 }")


@net
def zeros(n):
    """A tensor of zeros has the position 32767."""
    n.images((4, 4))
    n.affine("zero_bias", [0.5, 1, 2], [0, 0, 0])
    n.conv("zero_conv_bias", (2, 3, 1, 1), np.zeros(2))
    n.conv("dead", (2, 2, 1, 1), np.full(2, -50.0)), n.relu("dead_relu")


@net
def helpers(n):
    """Kernels of 0 and 1 are exact."""
    n.images((4, 4))
    n.conv("conv", (4, 3, 1, 1))
    n.conv("shuffle", np.eye(4)[[0, 2, 1, 3], :, None, None], None)
    n.conv("trim", np.tile([[1.0, 0], [0, 0]], (4, 1, 1, 1)), None, fields="group: 4")
    n.conv("pad", np.ones((4, 1, 1, 1)), None, fields="group: 4 pad: 1")
