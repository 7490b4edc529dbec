"""Runs the front end of Xilinx's compiler, xnnc, and evaluates the ``.xmodel`` that it writes.

The Python of Vitis AI runs this script, and may be as old as 3.6. Operators compute what the
documents of XIR say, on maps in NHWC order.
"""

from pathlib import Path

import numpy as np
from xnnc.proto.xir_pb2.graph_proto_v2_pb2 import Graph
from xnnc.xconverter import XConverter


def load(prototxt, caffemodel):
    xmodel = Path(prototxt).with_suffix(".xmodel")
    try:
        XConverter.run([Path(caffemodel), Path(prototxt)], "caffe", "nchw", dump_to=xmodel)
    except SystemExit:
        raise ValueError("xnnc gave up") from None
    nodes = {node.op_name: node for node in Graph.FromString(xmodel.read_bytes()).op_node}

    def run(inputs, wanted):
        """The tensors that no operator reads, which are what a board hands back."""
        found = dict(inputs)

        def value(name):
            if name not in found:
                found[name] = _evaluate(nodes[name], value)
            return found[name]

        read = {name for node in nodes.values() for arg in node.args for name in arg.arg_ops}
        return {name: value(name) for name in nodes if name not in read}

    return run


def _evaluate(node, value):
    given = {arg.arg_name: [value(name) for name in arg.arg_ops] for arg in node.args}
    fields = {key: getattr(field, field.WhichOneof("value")) for key, field in node.op_attr.items()}
    fields = {key: getattr(field, "value", field) for key, field in fields.items()}
    fields.update((key, arrays[0]) for key, arrays in given.items() if key != "input")
    stated = tuple(node.output_tensor.tensor_dim)
    result = OPERATORS[node.op_type](*given.get("input", []), stated=stated, **fields)
    if "bias" in fields:
        result = result + fields["bias"]
    if result.shape != stated:
        raise ValueError(f"{node.op_name} gives {result.shape}, and its tensor is {stated}")
    return result


def _fix(x, fix_point, round_mode, **_):
    step = 2.0 ** -np.clip(fix_point, -126, 126)  # a blob of zeros has the position 32767
    steps = x / step
    half_up = round_mode == "DPU_ROUND"
    steps = np.floor(steps + 0.5) if half_up else np.sign(steps) * np.floor(np.abs(steps) + 0.5)
    return np.clip(steps, -128, 127) * step


def _windows(x, kernel, stride, pad, dilation=(1, 1), ceil=False, fill=0.0, beyond=0.0):
    """As (N, H, W, kernel height, kernel width, C). XIR gives the width before the height."""
    x = np.pad(x, [(0, 0), tuple(pad[2:]), tuple(pad[:2]), (0, 0)], constant_values=fill)
    for axis, n in ((1, 1), (3, 0)):
        widths = [(0, 0)] * x.ndim
        room = x.shape[axis] - (kernel[n] - 1) * dilation[n] - 1
        count = (-(-room // stride[n]) if ceil else room // stride[n]) + 1
        widths[axis] = (0, stride[n] * ceil)
        taps = np.arange(count)[:, None] * stride[n] + np.arange(kernel[n]) * dilation[n]
        x = np.pad(x, widths, constant_values=beyond).take(taps, axis)
    return x.swapaxes(2, 3)


def _convolve(x, weights, kernel, stride, pad, dilation=(1, 1), depthwise=False, **_):
    windows = _windows(x, kernel, stride, pad, dilation)
    if depthwise:
        return np.einsum("nhwijc,mijc->nhwcm", windows, weights).reshape(*windows.shape[:3], -1)
    return np.tensordot(windows, weights, ((3, 4, 5), (1, 2, 3)))


def _deconvolve(x, weights, kernel, stride, pad, dilation=(1, 1), depthwise=False, **_):
    """A convolution of the input with zeros between its pixels. xnnc has flipped the weights."""
    n, height, width, channels = x.shape
    spread = np.zeros((n, (height - 1) * stride[1] + 1, (width - 1) * stride[0] + 1, channels))
    spread[:, :: stride[1], :: stride[0]] = x
    reach = [(kernel[side // 2] - 1) * dilation[side // 2] for side in range(4)]
    full = _convolve(spread, weights, kernel, (1, 1), reach, dilation, depthwise)
    return full[:, pad[2] : full.shape[1] - pad[3], pad[0] : full.shape[2] - pad[1]]


def _pool(x, average, kernel, stride, pad, pad_mode, **fields):
    if fields["global"]:
        return (np.mean if average else np.max)(x, (1, 2), keepdims=True)
    fill = 0.0 if average else -np.inf
    windows = _windows(x, kernel, stride, pad, (1, 1), pad_mode == "CEIL", fill, np.nan)
    return (np.nanmean if average else np.nanmax)(windows, (3, 4))


def _resize(x, scale, mode, **_):
    for axis, factor in ((1, scale[1]), (2, scale[0])):
        size = x.shape[axis]
        places = np.arange(int(size * factor))
        if mode == "NEAREST":
            x = x.take(places * size // len(places), axis)
        else:
            centres = np.clip((places + 0.5) * size / len(places) - 0.5, 0, size - 1)
            shares = np.maximum(1 - np.abs(centres[:, None] - np.arange(size)), 0)
            x = np.moveaxis(np.tensordot(shares, x, (1, axis)), 0, axis)
    return x


def _tile(x, stride, reverse, **_):
    n, height, width, _ = x.shape
    if reverse:
        cells = x.reshape(n, height, width, stride, stride, -1)
        return cells.swapaxes(2, 3).reshape(n, height * stride, width * stride, -1)
    cells = x.reshape(n, height // stride, stride, width // stride, stride, -1)
    return cells.swapaxes(2, 3).reshape(n, height // stride, width // stride, -1)


def _flatten(x, start_axis, end_axis, **_):
    return x.reshape(*x.shape[:start_axis], -1, *x.shape[end_axis + 1 :])


def _reshape(x, shape, **_):
    return x.reshape([int(size) or x.shape[axis] for axis, size in enumerate(shape)])


def _slice(x, begin, stated, **_):
    """xnnc's pure-Python writer stores ``begin`` as ``end`` too, so the size is the tensor's."""
    return x[tuple(slice(start, start + stated[axis]) for axis, start in enumerate(begin))]


def _softmax(x, axis, **_):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _constant(data, shape, data_type, **_):
    return np.frombuffer(data, data_type.lower()).reshape(shape).astype(np.float64)


OPERATORS = {
    "const": _constant,
    "fix": _fix,
    "conv2d": _convolve,
    "depthwise-conv2d": lambda x, **fields: _convolve(x, depthwise=True, **fields),
    "transposed-conv2d": _deconvolve,
    "transposed-depthwise-conv2d": lambda x, **fields: _deconvolve(x, depthwise=True, **fields),
    "inner-product": lambda x, weights, **_: (x.reshape(len(x), -1) @ weights.T)[:, None, None],
    "scale": lambda x, scale, **_: x * scale,
    "add": lambda *terms, **_: sum(terms),
    "mul": lambda x, y, **_: x * y,
    "relu": lambda x, **_: np.maximum(x, 0),
    "relu6": lambda x, **_: np.clip(x, 0, 6),
    "leaky-relu": lambda x, alpha, **_: np.where(x > 0, x, x * alpha),
    "maxpool2d": lambda x, **fields: _pool(x, False, **fields),
    "avgpool2d": lambda x, **fields: _pool(x, True, **fields),
    "resize": _resize,
    "gstiling": _tile,
    "concat": lambda *parts, axis, **_: np.concatenate(parts, axis),
    "strided_slice": _slice,
    "transpose": lambda x, order, **_: x.transpose(order),
    "flatten": _flatten,
    "reshape": _reshape,
    "softmax": _softmax,
}
