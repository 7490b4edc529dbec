"""An export's saved files, read back as layers that know their neighbours and their shapes."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytorch_to_caffe import runtimes
from tests.support import saved


@dataclass(eq=False)
class Blob:
    shape: tuple
    writer: "Layer"
    readers: list = field(default_factory=list)


class Axis(NamedTuple):
    """How a window slides along the height or the width."""

    size: int
    kernel: int
    stride: int
    pad: int
    dilation: int
    count: int
    """The size of the output."""

    @property
    def overhangs(self):
        """Whether a pool's last window reaches past the padding."""
        return (self.count - 1) * self.stride + self.kernel > self.size + 2 * self.pad


class Layer:
    """A layer's message, whose fields it passes on, with its blobs and its weights."""

    def __init__(self, message, weights, inputs, net):
        self.message, self.weights, self.inputs, self.outputs = message, weights, inputs, []
        self.net = net  # all the layers

    def __getattr__(self, name):
        return getattr(self.message, name)

    @property
    def shape(self):
        """The shape of its first input."""
        return self.inputs[0].shape

    @property
    def readers(self):
        return [reader for blob in self.outputs for reader in blob.readers]

    @property
    def axes(self):
        """The window of a pool or a convolution."""
        fields = self.pooling_param if self.type == "Pooling" else self.convolution_param
        sizes = self.shape[2:]
        is_global = getattr(fields, "global_pooling", False)
        kernel = sizes if is_global else _pair(fields, "kernel_size", 0)
        rest = _pair(fields, "stride", 1), _pair(fields, "pad", 0), _pair(fields, "dilation", 1)
        return list(map(Axis, sizes, kernel, *rest, self.outputs[0].shape[2:]))


def _pair(fields, name, default):
    stem = name.removesuffix("_size")
    if name != "dilation" and fields.HasField(f"{stem}_h"):
        return getattr(fields, f"{stem}_h"), getattr(fields, f"{stem}_w")
    values = np.atleast_1d(getattr(fields, name, [])).tolist() or [default]
    return values[0], values[-1]


def saved_layers(result):
    with tempfile.TemporaryDirectory() as folder:
        return read_layers(runtimes.Files(*saved(result, Path(folder)), target=result.target))


def read_layers(files):
    """Read all layers, the Input layers too. The shapes come from one run on zeros."""
    net = files.read()
    zeros = {name: np.zeros(shape) for name, shape in net.inputs.items()}
    tops = [name for message in net.message.layer for name in message.top]
    arrays = runtimes.load("builtin", files).run(zeros, tops)
    layers, blobs = [], {}
    for message in net.message.layer:
        inputs = [blobs[name] for name in message.bottom]
        layer = Layer(message, net.weights.get(message.name, []), inputs, layers)
        for blob in layer.inputs:
            blob.readers.append(layer)
        for name in message.top:  # a layer that runs in place makes a new blob with the old name
            blobs[name] = Blob(arrays[name].shape, layer)
            layer.outputs.append(blobs[name])
        layers.append(layer)
    return layers
