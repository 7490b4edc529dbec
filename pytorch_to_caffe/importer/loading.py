"""``load_caffe``: reads the two files, and refuses them with every reason listed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from caffe_proto import FormatError, StrPath, parse_blocks

from ..data.text import read_text
from ..diagnostics import Blocker, ExportError, Origin, Unsupported
from ..diagnostics.limits import check_blob
from ..diagnostics.wording import listed, one_line, printable, reason_of
from ..ir import Shape
from .entries import Entry, entries_of
from .layers import LAYERS, Layer
from .layers.forks import ONLY_IN_OPENCV
from .layers.ssd import DetectionOutput
from .model import CaffeModel
from .sources import image_shape, stated_shapes, transformation
from .weights import Weights, read_stored, written_out
from .wiring import Wiring, wiring_of

Layers = list[tuple[Entry, Layer]]


def load_caffe(
    prototxt: StrPath, caffemodel: StrPath | None = None, *, opencv: bool = False
) -> CaffeModel:
    """Load a Caffe net as a module in eval mode, whose parts have the layers' names.

    Args:
        prototxt: The net. Of one for training, the phase TEST is taken, without data and losses.
        caffemodel: Its weights, unless it has none.
        opencv: The files were written for OpenCV, whose MVN layer differs from Caffe's. That
            is assumed if they hold a layer that only OpenCV has.

    Raises:
        ExportError: If a layer is not known, a file is damaged, or the two do not fit.
    """
    with _refusing(prototxt, f"{prototxt} is not a whole prototxt: {{}}."):
        net = parse_blocks(read_text(prototxt, errors="replace"))  # a comment may hold any bytes
        entries = entries_of(net)
        stored = {entry.name: blobs for entry in entries if (blobs := written_out(entry))}
    with _refusing(caffemodel, "{}"):
        stored |= {} if caffemodel is None else read_stored(Path(caffemodel))
    with _refusing(prototxt, f"Cannot load {prototxt}: {{}}."):
        wiring = wiring_of(entries, net.block("state"), stored)
        layers = _layers(wiring, prototxt, opencv)
        _give_weights(Weights(stored, entries), layers, prototxt, caffemodel)
        name = net.one("name", str, "") or Path(prototxt).stem
        model = CaffeModel(name, dict(_input_shapes(wiring, layers)), layers, wiring.outputs)
        model.transformations = {n: t for n, e in wiring.inputs.items() if (t := transformation(e))}
    _take_task(model.eval(), layers)
    _try_out(model, prototxt, caffemodel)
    return model


@contextmanager
def _refusing(path: StrPath | None, wording: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise ExportError(printable(str(error)).join(wording.rsplit("{}", 1))) from None
    except OSError as error:
        raise ExportError(f"Cannot read {path}: {reason_of(error)}. Check the path.") from None


def _layers(wiring: Wiring, prototxt: StrPath, opencv: bool) -> Layers:
    opencv = opencv or any(entry.type in ONLY_IN_OPENCV for entry in wiring.layers)
    layers, refused = [], []
    for entry in wiring.layers:
        try:
            if entry.type not in LAYERS:
                raise FormatError("this type is not known")
            cls = LAYERS["_OpenCvMVN" if opencv and entry.type == "MVN" else entry.type]
            layers.append((entry, cls(entry.settings(), len(entry.bottoms), len(entry.tops))))
        except (FormatError, ExportError) as error:
            refused.append((entry, str(error).rstrip(".")))
    way_out = "take these layers out of the prototxt, and do their work in PyTorch around the model"
    _refuse(f"{prototxt} has layers that cannot be loaded.", refused, way_out)
    if any(isinstance(layer, DetectionOutput) for _, layer in layers):
        layers = [(_with_boxes_and_scores(e, wiring), layer) for e, layer in layers]
    return layers


def _with_boxes_and_scores(entry: Entry, wiring: Wiring) -> Entry:
    """Give a DetectionOutput its two tops, in place of the list of detections."""
    if entry.type != "DetectionOutput":
        return entry
    top = entry.tops[0]
    if any(top in other.bottoms for other in wiring.layers):
        raise FormatError(f"the detections of {entry.name!r} can only be an output")
    place, tops = wiring.outputs.index(top), [f"{top}_boxes", f"{top}_scores"]
    wiring.outputs[place : place + 1] = tops
    return replace(entry, tops=tops)


def _give_weights(
    weights: Weights, layers: Layers, prototxt: StrPath, caffemodel: StrPath | None
) -> None:
    refused = []
    for entry, layer in layers:
        try:
            weights.give(entry, layer)
        except FormatError as error:
            refused.append((entry, str(error)))
    if caffemodel is None and refused:
        raise ExportError(f"{prototxt} has layers with weights. Give its caffemodel too.")
    heading = f"{caffemodel} is cut short, or belongs to another net than {prototxt}."
    _refuse(heading, refused, "give the whole caffemodel that was saved for this prototxt")


def _refuse(heading: str, refused: list[tuple[Entry, str]], way_out: str) -> None:
    if not refused:
        return
    names = defaultdict(list)
    for entry, reason in refused:
        names[entry.type, reason].append(repr(entry.name))
    lines = (f"- {kind} {listed(found, 20)}: {why}" for (kind, why), found in names.items())
    blockers = [Blocker(Origin(e.type, e.type, e.name), why, way_out) for e, why in refused]
    raise ExportError(
        "\n".join([heading, *map(printable, lines), f"Way out: {way_out}."]), blockers
    )


def _input_shapes(wiring: Wiring, layers: Layers) -> Iterator[tuple[str, Shape | None]]:
    for name, source in wiring.inputs.items():
        if stated := stated_shapes(source):
            yield name, stated[source.tops.index(name)]
        else:
            first = (m for e, m in layers if e.type == "Convolution" and name in e.bottoms)
            channels = next((m.weight.shape[1] * vars(m).get("group", 1) for m in first), None)
            yield name, image_shape(source, channels) if name == source.tops[0] else None


def _take_task(model: CaffeModel, layers: Layers) -> None:
    found = [(e, layer) for e, layer in layers if isinstance(layer, DetectionOutput)]
    if len(found) == 1:
        boxes, scores = map(model.output_names.index, found[0][0].tops)
        model.task = replace(found[0][1].task, boxes=boxes, scores=scores)


@torch.no_grad()
def _try_out(model: CaffeModel, prototxt: StrPath, caffemodel: StrPath | None) -> None:
    """Run the net on zeros, because only its input shows whether all weights fit."""
    blobs = {}
    for name, shape in model.input_shapes.items():
        if shape is None or min(shape, default=1) < 1:
            model.input_shapes[name] = None
            continue
        try:
            check_blob(shape)
        except Unsupported as error:
            raise ExportError(f"{prototxt}: {name!r} is too large: {error.reason}.") from None
        blobs[name] = torch.zeros(shape)
    for step in model.steps if len(blobs) == len(model.input_shapes) else ():
        try:
            model.run_step(step, blobs)
        except Exception as error:
            shapes = ", ".join("x".join(map(str, blobs[name].shape)) for name in step.bottoms)
            raise ExportError(
                f"The layer {step.path!r} of {prototxt} cannot take its input, {shapes}: "
                f"{one_line(error)}. Check its settings, the input's shape, and that "
                f"{caffemodel or 'no caffemodel'} belongs to this net."
            ) from error
