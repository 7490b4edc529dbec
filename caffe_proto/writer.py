"""Writes a net. Weights go from their arrays straight to the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf import text_format

from .atomic import StrPath, transaction
from .net import MAX_FILE_BYTES, Array, FormatError, Net
from .wire import BLOB_DATA, BLOB_SHAPE, LAYER_BLOBS, NET_LAYER, SHAPE_DIM, Chunks, field, varint


def write_net(
    net: Net,
    prototxt: StrPath | None = None,
    caffemodel: StrPath | None = None,
    keep: Iterable[StrPath] = (),
) -> None:
    """Write either file or both. If anything fails, earlier files at these paths stay whole.

    ``keep`` lists input files, which neither may replace.
    """
    contents: list[tuple[StrPath, Chunks]] = []
    if caffemodel is not None:
        contents.append((caffemodel, caffemodel_chunks(net)))
    if prototxt is not None:
        contents.append((prototxt, [prototxt_text(net.message).encode()]))
    with transaction(keep) as saving:
        for path, chunks in contents:
            with saving.draft(path).open("wb") as file:
                file.writelines(chunks)


def prototxt_text(message: Any) -> str:
    """A ``NetParameter`` as text, one field a line, without any weights that it holds."""
    if any(layer.blobs for layer in message.layer):
        bare = _without(message, "layer")
        bare.layer.extend(_without(layer, "blobs") for layer in message.layer)
        message = bare
    return text_format.MessageToString(message, as_utf8=True)


def embed_weights(net: Net) -> None:
    """Move the weights into the message, where they can be edited."""
    for layer, key in zip(net.message.layer, net.weight_keys(), strict=True):
        if key is not None and not layer.blobs:
            layer.MergeFromString(b"".join(_blobs(net.weights[key])))
    net.weights = {}


def caffemodel_chunks(net: Net) -> Chunks:
    keys = net.weight_keys()
    _check_edits(net, keys)
    chunks: Chunks = [_without(net.message, "layer").SerializeToString()]
    for layer, key in zip(net.message.layer, keys, strict=True):
        weights = [] if key is None or layer.blobs else net.weights[key]
        # Caffe aborts on a listed layer with too few blobs, so one that borrows them is left out.
        if weights or layer.blobs or not any(spec.name for spec in layer.param):
            chunks += field(NET_LAYER, [layer.SerializeToString(), *_blobs(weights)])
    if (size := sum(map(len, chunks))) > MAX_FILE_BYTES:
        raise FormatError(f"The caffemodel takes {size:,} bytes; Caffe reads {MAX_FILE_BYTES:,}.")
    return chunks


def _check_edits(net: Net, keys: list[str | None]) -> None:
    """Refuse a net that Caffe, which finds weights by layer name, would fill wrongly."""
    layers = net.message.layer
    uses = Counter(layer.name for layer in layers)
    for layer, key in zip(layers, keys, strict=True):
        if uses[layer.name] > 1 and (key is not None or layer.blobs or layer.param):
            raise FormatError(
                f"{uses[layer.name]} layers are named {layer.name!r}, and Caffe finds weights by "
                "name. Give each layer its own."
            )
    if lacking := net.layers_lacking_weights(keys):
        raise FormatError(
            f"The layer {lacking[0]!r} has no weights, so it would give zeros. Fill its blobs, or "
            "put back the layer that had them."
        )


def _without(message: Any, name: str) -> Any:
    return type(message)(**{f.name: value for f, value in message.ListFields() if f.name != name})


def _blobs(weights: list[Array]) -> Chunks:
    return [chunk for weight in weights for chunk in field(LAYER_BLOBS, _blob(weight))]


def _blob(weight: Array) -> Chunks:
    data = np.ascontiguousarray(weight, dtype="<f4").reshape(-1).view(np.uint8).data
    dims = bytes(byte for size in weight.shape for byte in varint(size))
    shape = field(SHAPE_DIM, [dims]) if dims else []
    return [*field(BLOB_DATA, [data]), *field(BLOB_SHAPE, shape)]
