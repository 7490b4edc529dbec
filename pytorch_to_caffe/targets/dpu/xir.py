"""XIR, the graph format of Vitis AI, and its file: protobuf messages of the package ``serial_v2``.

As in a caffemodel, weights go from their arrays straight to the file.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffe_proto import Array, wire
from caffe_proto.wire import Chunks

from ...ir import Shape

_FLOAT, _BITS = 4, 32  # the type of every tensor, until the compiler makes integers of them
_FIXED_32 = 5  # the wire type of a float


@dataclass(frozen=True, eq=False)
class XirOp:
    """One operator. The tensor that it writes has its name."""

    name: str
    type: str
    shape: Shape
    args: Mapping[str, Sequence[XirOp]] = field(default_factory=dict)
    attributes: Mapping[str, object] = field(default_factory=dict)


def graph_chunks(name: str, ops: Sequence[XirOp], attributes: Mapping[str, object]) -> Chunks:
    """Encode a ``Graph``. Each op must come after those that it reads."""
    nodes = [chunk for op in ops for chunk in wire.field(5, _node(op))]
    root = _texts(1, "root") + _texts(3, *(op.name for op in ops))
    return _texts(1, name) + nodes + wire.field(10, root) + _attributes(11, attributes)


def _node(op: XirOp) -> Chunks:
    node = _texts(1, op.name) + _texts(2, op.type) + _attributes(3, op.attributes)
    for name, sources in op.args.items():
        node += wire.field(4, _texts(1, name) + _texts(2, *(source.name for source in sources)))
    tensor = _texts(1, op.name) + _integers(2, op.shape) + _integer(5, _FLOAT) + _integer(6, _BITS)
    return node + wire.field(5, tensor)


def _attributes(number: int, attributes: Mapping[str, object]) -> Chunks:
    entries = (_texts(1, name) + wire.field(2, _value(x)) for name, x in attributes.items())
    return [chunk for entry in entries for chunk in wire.field(number, entry)]


def _value(value: Any) -> Chunks:
    """Encode an ``AttrValue``, which has one field for each type."""
    match value:
        case bool():
            return _integer(4, value)
        case int():
            return _integer(5, value)
        case float():
            return [struct.pack("<Bf", 9 << 3 | _FIXED_32, value)]
        case str():
            return _texts(11, value)
        case np.ndarray():
            return wire.field(12, _floats(1, value))
        case [int(), *_]:
            return wire.field(14, _integers(1, value))
        case [float(), *_]:
            return wire.field(18, _floats(1, np.array(value)))
        case [str(), *_]:
            return wire.field(20, _texts(1, *value))
    raise TypeError(f"XIR has no type for {value!r}")


def _integer(number: int, value: int) -> Chunks:
    return [bytes([*wire.varint(number << 3), *wire.varint(value % 2**64)])]


def _integers(number: int, values: Sequence[int]) -> Chunks:
    return wire.field(number, [bytes(wire.varint(value % 2**64)) for value in values])


def _floats(number: int, values: Array) -> Chunks:
    return wire.field(number, [np.ascontiguousarray(values, "<f4").reshape(-1).view(np.uint8).data])


def _texts(number: int, *texts: str) -> Chunks:
    return [chunk for text in texts for chunk in wire.field(number, [text.encode()])]
