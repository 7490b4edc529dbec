"""Reads a net, and refuses damaged files with the reason."""

from __future__ import annotations

import copy
import functools
import math
import os
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from .net import Array, FormatError, Net
from .schema import SCHEMAS, Schema, load_schema
from .wire import BLOB_DATA, LAYER_BLOBS, NET_LAYER, split

Shape = tuple[int, ...]
Part = str | tuple[Shape, "Array"]
"""A layer's name, or one of its blobs."""

_NET_V1_LAYER, _BLOB_DOUBLES = 2, 8


def read_net(
    prototxt: str | os.PathLike[str],
    caffemodel: str | os.PathLike[str],
    schema: Schema | None = None,
) -> Net:
    """Read both files. Without a schema, the first one that knows every field is used."""
    net = Net(read_prototxt(prototxt, schema), read_weights(caffemodel))
    if missing := net.layers_lacking_weights():
        raise FormatError(
            f"{caffemodel} has no weights for the layer {missing[0]!r}. "
            f"It is cut short, or belongs to another net than {prototxt}."
        )
    return net


def read_prototxt(path: str | os.PathLike[str], schema: Schema | None = None) -> Any:
    """Read a prototxt into a ``NetParameter``, and check that its layers connect."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not a prototxt: it is not UTF-8 text.") from None
    try:
        message = copy.deepcopy(_parsed(text, schema))
    except text_format.ParseError as error:
        raise FormatError(f"{path} is not a whole prototxt: {str(error)[:300]}") from None
    _check_wiring(message, path)
    return message


@functools.lru_cache(maxsize=1)  # protobuf parses text in Python, and one net is often read again
def _parsed(text: str, schema: Schema | None) -> Any:
    errors = []
    for candidate in [schema] if schema else map(load_schema, SCHEMAS):
        try:
            return text_format.Parse(text, candidate.NetParameter())
        except text_format.ParseError as error:
            errors.append(error)
    raise max(errors, key=lambda error: error.GetLine() or 0)


def _check_wiring(message: Any, path: str | os.PathLike[str]) -> None:
    if not message.layer:
        raise FormatError(f"{path} holds no layers.")
    written = set(message.input)
    for layer in message.layer:
        if not layer.type:
            raise FormatError(f"{path}: the layer {layer.name!r} has no type.")
        if missing := [name for name in layer.bottom if name not in written]:
            raise FormatError(f"{path}: {layer.name!r} reads {missing[0]!r}, which nothing writes.")
        written.update(layer.top)


def read_weights(path: str | os.PathLike[str]) -> dict[str, list[Array]]:
    """Read each layer's weights from a caffemodel of any fork and any age.

    Only names and blobs are read, because forks give the other numbers different meanings. Each
    weight goes straight into its array. Protobuf would hold three copies of them.
    """
    try:
        with Path(path).open("rb") as file:
            end = os.fstat(file.fileno()).st_size
            reader = _WeightReader(end)
            _, layers = split(file, end, {NET_LAYER: reader.layer, _NET_V1_LAYER: reader.v1_layer})
    except DecodeError:
        raise FormatError(f"{path} is not a whole caffemodel: cut short or damaged.") from None
    if not layers:
        raise FormatError(f"{path} holds no layers. It is cut short, or no caffemodel.")
    weights = {}
    for parts in layers:
        name = "".join(part for part in parts if isinstance(part, str))
        if blobs := [part for part in parts if not isinstance(part, str)]:
            weights[name] = [_shaped(*blob, f"{path}: a weight of {name!r}") for blob in blobs]
    return weights


class _WeightReader:
    def __init__(self, file_size: int) -> None:
        # One large block gets huge pages, and so fills much sooner than many small ones.
        self._free: Array = np.empty(file_size // 4, "<f4")

    def layer(self, file: BufferedReader, end: int) -> list[Part]:
        return self._parts(file, end, {1: _name, LAYER_BLOBS: self._blob})

    def v1_layer(self, file: BufferedReader, end: int) -> list[Part]:
        return self._parts(file, end, {4: _name, 6: self._blob, 1: self._v0_layer})

    def _v0_layer(self, file: BufferedReader, end: int) -> list[Part]:
        return self._parts(file, end, {1: _name, 50: self._blob})

    def _parts(self, file: BufferedReader, end: int, readers: dict[int, Any]) -> list[Part]:
        found: list[list[Part]] = split(file, end, readers)[1]
        return [part for parts in found for part in parts]

    def _blob(self, file: BufferedReader, end: int) -> list[Part]:
        start = self._free
        rest, counts = split(file, end, {BLOB_DATA: self._floats, _BLOB_DOUBLES: self._doubles})
        blob = load_schema().message_class("BlobProto").FromString(rest)
        legacy_shape = (blob.num, blob.channels, blob.height, blob.width)
        shape = legacy_shape if blob.HasField("num") else tuple(blob.shape.dim)
        unpacked = np.array(blob.data, "<f4")  # as some other tools write them
        return [(shape, start[: sum(counts)] if counts else unpacked)]

    def _floats(self, file: BufferedReader, end: int) -> int:
        size = end - file.tell()
        numbers = self._take(size // 4)
        if file.readinto(numbers.data) != size:
            raise DecodeError
        return len(numbers)

    def _doubles(self, file: BufferedReader, end: int) -> int:
        data = file.read(end - file.tell())
        count = len(data) // 8
        self._take(count)[:] = np.frombuffer(data, "<f8", count)
        return count

    def _take(self, count: int) -> Array:
        taken, self._free = self._free[:count], self._free[count:]
        return taken


def _name(file: BufferedReader, end: int) -> list[Part]:
    return [file.read(end - file.tell()).decode(errors="replace")]


def _shaped(shape: Shape, numbers: Array, described: str) -> Array:
    if min(shape, default=0) < 0 or numbers.size != math.prod(shape):
        raise FormatError(f"{described} has shape {shape} but holds {numbers.size} numbers.")
    return numbers.reshape(shape)
