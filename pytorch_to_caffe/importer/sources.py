"""Input and data layers, whose tops become the model's inputs."""

from __future__ import annotations

from caffe_proto import Block, FormatError

from ..ir import Shape
from .entries import Entry

_SIDES = ("channels", "height", "width")


def is_source(entry: Entry) -> bool:
    return not entry.bottoms and (entry.type in ("Input", "Python") or entry.type.endswith("Data"))


def stated_shapes(entry: Entry) -> list[Shape]:
    """Give the shape of each top of an Input or a DummyData layer, or none at all."""
    block = entry.fields.block("input_param") or entry.fields.block("dummy_data_param")
    shapes = [tuple(shape.every("dim", int)) for shape in block.every("shape", Block)]
    if "num" in block:  # each of the four is given once, or once for each top
        sizes = [block.every(name, int) * len(entry.tops) for name in ("num", *_SIDES)]
        shapes = list(zip(*sizes, strict=False))[: len(entry.tops)]
    shapes = shapes * len(entry.tops) if len(shapes) == 1 else shapes
    if shapes and len(shapes) != len(entry.tops):
        raise FormatError(f"{entry.name!r} has {len(entry.tops)} blobs and {len(shapes)} shapes")
    return shapes


def image_shape(entry: Entry, channels: int | None) -> Shape | None:
    """Give the shape of one image of a data layer, if the file tells its size."""
    transform = entry.fields.block("transform_param")
    blocks = [entry.own_block or Block(), transform, transform.block("resize_param")]
    blocks += [entry.fields.block(name) for name in entry.fields if name.endswith("data_param")]

    def size(*names: str) -> int:
        return next((n for name in names for b in blocks if (n := b.one(name, int, 0))), 0)

    height, width = (size("crop_size", f"new_{side}", side) for side in ("height", "width"))
    is_grey = not entry.fields.block("image_data_param").one("is_color", bool, True)
    channels = size("channels") or channels or (1 if is_grey else 3)
    return (1, channels, height, width) if height and width else None


def transformation(entry: Entry) -> str:
    """Say what a data layer does to the values of its pixels."""
    blocks = [entry.fields.block(name) for name in ("transform_param", "data_param")]
    names = ("mean_file", "mean_value", "scale")
    found = ((name, block.every(name, str)) for name in names for block in blocks)
    return "; ".join(f"{name} {', '.join(values)}" for name, values in found if values)


def as_constants(entry: Entry) -> list[Entry]:
    """Turn a DummyData layer into constants, unless it draws its values."""
    fillers = entry.fields.block("dummy_data_param").every("data_filler", Block) or [Block()]
    if any(filler.one("type", str, "constant") != "constant" for filler in fillers):
        return [entry]
    rows = zip(entry.tops, stated_shapes(entry), fillers * len(entry.tops), strict=False)
    return [filled(top, shape, filler.one("value", float, 0.0)) for top, shape, filler in rows]


def filled(blob: str, shape: Shape, value: float) -> Entry:
    settings = Block(shape=list(map(str, shape)), value=[str(value)])
    return Entry(blob, "_Filled", [], [blob], Block(), settings)
