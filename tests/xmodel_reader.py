"""Reads a quantised ``.xmodel`` and computes it in integers. It shares no code with the package.

Nothing is rounded but by a ``fix``, and by an ``add`` as the chip does it.
"""

import json
import struct
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Op(NamedTuple):
    name: str
    type: str
    attributes: dict
    args: dict
    shape: tuple


def _varint(data, at):
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return number - (number >> 63 << 64), at


def _fields(data):
    """Split a protobuf message into the occurrences of each field."""
    found, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = (4, at) if tag & 7 == 5 else _varint(data, at)
        if tag & 7:
            value, at = data[at : at + value], at + value
        found[tag >> 3].append(value)
    assert at == len(data), "the message is cut short"
    return found


def _packed(occurrences):
    data, at, numbers = b"".join(occurrences), 0, []
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return tuple(numbers)


_VALUES = {
    4: bool,
    5: int,
    9: lambda data: struct.unpack("<f", data)[0],
    11: bytes.decode,
    12: lambda data: _fields(data)[1][0],
    14: lambda data: _packed(_fields(data)[1]),
    18: lambda data: tuple(np.frombuffer(b"".join(_fields(data)[1]), "<f4").tolist()),
}


def _op(data):
    node, attributes = _fields(data), {}
    for entry in map(_fields, node[3]):
        ((kind, (value,)),) = _fields(entry[2][0]).items()
        attributes[entry[1][0].decode()] = _VALUES[kind](value)
    args = {arg[1][0].decode(): [n.decode() for n in arg[2]] for arg in map(_fields, node[4])}
    shape = _packed(_fields(node[5][0])[2])
    return Op(node[1][0].decode(), node[2][0].decode(), attributes, args, shape)


class Exact(NamedTuple):
    """The numbers ``steps * 2**-position / divisor``."""

    steps: np.ndarray
    position: int
    divisor: int | np.ndarray = 1

    def at(self, position):
        """Give the steps at another position. A coarser one floors them."""
        shift = position - self.position
        assert np.abs(self.steps).max() * 2.0**shift < 2**62
        return self.steps << shift if shift >= 0 else self.steps >> min(-shift, 63)

    def moved(self, steps):
        return self._replace(steps=steps)


def _plus(x, bias):
    finest = max(each.position for each in (x, bias or x))
    return Exact(x.at(finest) + bias.at(finest), finest) if bias else x


def _fix(x, fix_point, bit_width, if_signed, round_mode, **_):
    assert (bit_width, if_signed) == (8, True)
    if isinstance(x, Exact):
        halves = x.at(fix_point + 1) // x.divisor
    else:  # an input, or weights
        halves = np.floor(np.clip(x.astype(float) * 2.0 ** (fix_point + 1), -999, 999)).astype(int)
    assert round_mode == "DPU_ROUND" or np.array_equal(x, halves // 2 * 2.0**-fix_point)
    return Exact(np.clip((halves + 1) >> 1, -128, 127), fix_point)


def _taps(x, kernel, stride, pad, dilation=(1, 1), pad_mode="FLOOR", fill=0, beyond=0):
    """Give, for each place in the kernel, what lies under it. Sizes are width first."""
    x = np.pad(x, [(0, 0), pad[2:], pad[:2], (0, 0)], constant_values=fill)
    rooms = np.array(x.shape[2:0:-1]) - (np.array(kernel) - 1) * dilation - 1
    columns, rows = {"FLOOR": rooms // stride, "CEIL": -(-rooms // stride)}[pad_mode] + 1
    x = np.pad(x, [(0, 0), (0, stride[1]), (0, stride[0]), (0, 0)], constant_values=beyond)
    for i, j in np.ndindex(kernel[::-1]):
        yield x[:, i * dilation[1] :: stride[1], j * dilation[0] :: stride[0]][:, :rows, :columns]


def _products(x, matrix):
    """A float64 holds these integers exactly, and multiplies them far faster."""
    return (x.reshape(-1, x.shape[-1]).astype(float) @ matrix.T).astype(int)


def _convolve(x, weights, kernel, stride, pad, dilation, bias=None, depthwise=False, **_):
    assert weights.steps.shape[1:] == (*kernel[::-1], x.steps.shape[3])
    kernels = weights.steps.reshape(len(weights.steps), -1, x.steps.shape[3]).swapaxes(0, 1)
    sums = sum(
        tap * k if depthwise else _products(tap, k).reshape(*tap.shape[:3], -1)
        for tap, k in zip(_taps(x.steps, kernel, stride, pad, dilation), kernels, strict=True)
    )
    assert bias is None or bias.steps.shape == sums.shape[3:]
    return _plus(Exact(sums, x.position + weights.position), bias)


def _deconvolve(x, kernel, stride, pad, dilation=(1, 1), **rest):
    """Convolve the input with zeros between its pixels."""
    _, height, width, channels = x.steps.shape
    spread = np.zeros((1, (height - 1) * stride[1] + 1, (width - 1) * stride[0] + 1, channels), int)
    spread[:, :: stride[1], :: stride[0]] = x.steps
    reach = [(kernel[side // 2] - 1) * dilation[side // 2] for side in range(4)]
    window = {"kernel": kernel, "stride": (1, 1), "pad": reach, "dilation": dilation}
    full = _convolve(x.moved(spread), **window, **rest)
    _, height, width, _ = full.steps.shape
    return full.moved(full.steps[:, pad[2] : height - pad[3], pad[0] : width - pad[1]])


def _pooled(steps, attributes, **fills):
    if attributes["global"]:
        return _taps(steps, steps.shape[2:0:-1], (1, 1), (0, 0, 0, 0))
    window = {key: attributes[key] for key in ("kernel", "stride", "pad", "pad_mode")}
    return _taps(steps, **window, **fills)


def _average(x, count_include_pad, count_include_invalid, **attributes):
    counted = {"fill": count_include_pad, "beyond": count_include_invalid}
    areas = sum(_pooled(np.ones_like(x.steps), attributes, **counted))
    return Exact(sum(_pooled(x.steps, attributes)), x.position, areas)


def _maximum(x, **attributes):
    return x.moved(np.max([*_pooled(x.steps, attributes, fill=-999, beyond=-999)], 0))


def _resize(x, scale, mode, align_corners=False, half_pixel_centers=False):
    assert not align_corners and (mode == "NEAREST" or half_pixel_centers)
    for axis, factor in (2, int(scale[0])), (1, int(scale[1])):
        size = x.steps.shape[axis]
        if mode == "NEAREST":
            x = x.moved(x.steps.repeat(factor, axis))
            continue
        whole = 2 * factor  # one pixel of the input, in halves of the output's
        centres = np.clip(2 * np.arange(size * factor) + 1 - factor, 0, whole * (size - 1))
        shares = np.maximum(whole - np.abs(centres[:, None] - whole * np.arange(size)), 0)
        steps = np.moveaxis(np.tensordot(shares, x.steps, (1, axis)), 0, axis)
        x = Exact(steps, x.position, x.divisor * whole)
    return x


def _tile(x, stride, reverse):
    assert reverse
    _, height, width, _ = x.steps.shape
    cells = x.steps.reshape(1, height, width, stride, stride, -1).swapaxes(2, 3)
    return x.moved(cells.reshape(1, height * stride, width * stride, -1))


def _concat(*parts, axis):
    assert len({part.position for part in parts}) == 1
    return parts[0].moved(np.concatenate([part.steps for part in parts], axis))


def _add(*terms):
    kept = min(term.position for term in terms) + 2
    return Exact(sum(term.at(kept) for term in terms), kept)


def _number(value):
    numerator, denominator = float(value).as_integer_ratio()
    return Exact(np.array(numerator), denominator.bit_length() - 1)


def _multiply(x, y):
    y = y if isinstance(y, Exact) else _number(y.item())
    return Exact(x.steps * y.steps, x.position + y.position, x.divisor * y.divisor)


def _leaky(x, alpha):
    scaled = _multiply(x, _number(alpha))
    return scaled.moved(np.where(x.steps < 0, scaled.steps, x.at(scaled.position)))


def _up_to_six(x, shift=0):
    position = max(x.position, 0)
    return Exact(np.clip(x.at(position) + (shift << position), 0, 6 << position), position)


def _inner_product(x, weights, bias=None, **_):
    sums = _products(x.steps.reshape(1, -1), weights.steps.reshape(len(weights.steps), -1))
    return _plus(Exact(sums[:, None, None], x.position + weights.position), bias)


def _reshape(x, shape):
    return x.moved(x.steps.reshape([int(n) or x.steps.shape[i] for i, n in enumerate(shape)]))


OPERATORS = {
    "const": lambda data, shape, data_type: np.frombuffer(data, data_type.lower()).reshape(shape),
    "fix": _fix,
    "conv2d": _convolve,
    "depthwise-conv2d": lambda x, **rest: _convolve(x, depthwise=True, **rest),
    "transposed-conv2d": _deconvolve,
    "transposed-depthwise-conv2d": lambda x, **rest: _deconvolve(x, depthwise=True, **rest),
    "avgpool2d": _average,
    "maxpool2d": _maximum,
    "resize": _resize,
    "gstiling": _tile,
    "concat": _concat,
    "reshape": _reshape,
    "add": _add,
    "mul": _multiply,
    "relu": lambda x, **_: x.moved(np.maximum(x.steps, 0)),
    "relu6": lambda x, **_: _up_to_six(x),
    "leaky-relu": _leaky,
    "hard-sigmoid": lambda x: _up_to_six(x, 3)._replace(divisor=6),
    # Only Xilinx's front end for Caffe files writes these.
    "inner-product": _inner_product,
    "scale": lambda x, scale, bias=None, **_: _plus(_multiply(x, scale), bias),
    "flatten": lambda x, **_: x.moved(x.steps.reshape(1, -1)),
}


class Xmodel:
    """``inputs`` and ``outputs`` are the ``fix`` ops at its ends, by name."""

    def __init__(self, path):
        self.ops = {op.name: op for op in map(_op, _fields(Path(path).read_bytes())[5])}
        read = {name for op in self.ops.values() for names in op.args.values() for name in names}
        fixes = {name: op for name, op in self.ops.items() if op.type == "fix"}
        self.inputs = {n: op for n, op in fixes.items() if self.source(op).type == "data"}
        self.outputs = {name: op for name, op in self.ops.items() if name not in read}

    def source(self, op):
        return self.ops[op.args["input"][0]]

    def run(self, inputs):
        """Compute one sample. Both ends are real values by name, and maps are NHWC."""
        found = {self.source(self.inputs[name]).name: x for name, x in inputs.items()}
        for name, op in self.ops.items():
            if op.type != "data":
                given = {arg: [found[each] for each in names] for arg, names in op.args.items()}
                others = {arg: values[0] for arg, values in given.items() if arg != "input"}
                found[name] = OPERATORS[op.type](*given.get("input", ()), **op.attributes | others)
            assert getattr(found[name], "steps", found[name]).shape == op.shape, name
        return {name: found[name].steps * 2.0 ** -found[name].position for name in self.outputs}


def run_net(run, step, blobs, ending=""):
    """Run a net of a manifest on blobs in Caffe's layout, one sample at a time.

    ``run`` is like ``Xmodel.run``, and its names are those of the blobs with ``ending``.
    """

    def one(row):
        fed = {name + ending: np.moveaxis(x[row : row + 1], 1, 3) for name, x in blobs.items()}
        got = run(fed)
        for port in step["outputs"]:
            x = got[port["blob"] + ending]
            x = np.moveaxis(x, 3, 1) if port["chip_layout"] == "NHWC" else x
            yield x.reshape(1, *port["shape"][1:]).astype(np.float32)

    rows = map(one, range(step["inputs"][0]["shape"][0]))
    outputs = map(np.concatenate, zip(*rows, strict=True))
    return {port["blob"]: x for port, x in zip(step["outputs"], outputs, strict=True)}


def nets_of(folder):
    steps = json.loads(Path(folder, "manifest.json").read_text("utf-8"))["steps"]
    return {step["name"]: step for step in steps if step["device"] == "chip"}


def forward_of(folder):
    """Make the ``forward`` for a folder's ``host.run``, from its ``.xmodel`` files."""
    steps = nets_of(folder)
    files = {stem: Xmodel(Path(folder, step["xmodel"])) for stem, step in steps.items()}
    return lambda stem, blobs: run_net(files[stem].run, steps[stem], blobs)
