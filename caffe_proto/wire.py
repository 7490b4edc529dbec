"""Protobuf's framing, so that weights can pass between arrays and files without being copied."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from io import BufferedReader
from typing import TypeVar

from google.protobuf.message import DecodeError

T = TypeVar("T")
Chunks = list[bytes | memoryview]

NET_LAYER, LAYER_BLOBS, BLOB_DATA, BLOB_SHAPE, SHAPE_DIM = 100, 7, 5, 7, 1

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def field(number: int, body: Chunks) -> Chunks:
    """Frame a length-delimited field."""
    return [bytes([*varint(number << 3 | _DELIMITED), *varint(sum(map(len, body)))]), *body]


def varint(number: int) -> Iterator[int]:
    while number > 0x7F:
        yield number & 0x7F | 0x80
        number >>= 7
    yield number


def split(
    file: BufferedReader, end: int, readers: Mapping[int, Callable[[BufferedReader, int], T]]
) -> tuple[bytes, list[T]]:
    """Read the message that lasts until ``end``, and hand some fields to ``readers``, by number.

    Returns the other fields as bytes, and what the readers made of theirs.
    """
    others, found = bytearray(), []
    while (start := file.tell()) < end:
        tag = _read_varint(file)
        if (kind := tag & 7) in _FIXED_BYTES:
            size = _FIXED_BYTES[kind]
        elif kind in (_VARINT, _DELIMITED):
            size = _read_varint(file) * (kind == _DELIMITED)
        else:
            raise DecodeError
        if (stop := file.tell() + size) > end:
            raise DecodeError
        if kind == _DELIMITED and tag >> 3 in readers:
            found.append(readers[tag >> 3](file, stop))
        else:
            file.seek(start)
            others += file.read(stop - start)
    return bytes(others), found


def _read_varint(file: BufferedReader) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError
