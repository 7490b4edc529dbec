"""Makes the example inputs from ``[NAME=]SHAPE[:TYPE][:LOW..HIGH]`` and ``[NAME=]FILE[:TYPE]``."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.arrays import read_arrays
from ...data.loading import load_example
from ...data.paths import names_images
from ...data.preprocess import Preprocess
from ...diagnostics import Unsupported
from ...diagnostics.limits import check_blob
from ...diagnostics.wording import one_line
from ...ir import Shape
from ..values import DTYPE_NAMES, INPUT
from .failures import LoadError

DTYPES = {name: getattr(torch, name) for name in DTYPE_NAMES}

_SHAPE = re.compile(r"[\[(]?\s*\d+(\s*[x,]\s*\d+)*\s*,?\s*[\])]?")


class Input(NamedTuple):
    name: str | None
    tensor: Tensor


@dataclass(frozen=True)
class Inputs:
    positional: list[Input]
    by_keyword: list[Input]

    def __iter__(self) -> Iterator[Input]:
        """In the order of the net's inputs."""
        return iter(self.positional + self.by_keyword)

    def like(self, tensors: Sequence[Tensor]) -> Inputs:
        """Put other tensors in the places of these."""
        every = [Input(name, tensor) for (name, _), tensor in zip(self, tensors, strict=True)]
        return Inputs(every[: len(self.positional)], every[len(self.positional) :])

    @property
    def args(self) -> tuple[Tensor, ...]:
        return tuple(tensor for _, tensor in self.positional)

    @property
    def kwargs(self) -> dict[str, Tensor]:
        return {str(name): tensor for name, tensor in self.by_keyword}

    @property
    def blob_names(self) -> list[str] | None:
        """None if no input has a name."""
        names = [name for name, _ in self]
        usual = ["data", *(f"data_{number}" for number in range(2, len(names) + 1))]
        return [a or b for a, b in zip(names, usual, strict=True)] if any(names) else None


def load_inputs(
    texts: Sequence[str],
    keywords: Sequence[str] | None = (),
    preprocess: Preprocess | None = None,
    shapes: Mapping[str, Shape | None] = MappingProxyType({}),
) -> Inputs:
    """Those named in ``keywords`` go to the model by name, and the others in order.

    ``shapes`` are those that the model's file declares. They hold where ``texts`` give none.
    """
    generator, inputs = torch.Generator().manual_seed(0), Inputs([], [])
    for text in texts:
        name = (parts := INPUT.fullmatch(text.strip())) and parts["name"]
        unnamed = next(iter(list(shapes)[len(inputs.positional) :]), "")
        for found in _read(text, generator, preprocess, shapes.get(name or unnamed)):
            if found.name and any(found.name == name for name, _ in inputs):
                raise LoadError(f"Two inputs are called {found.name!r}. Give each its own name.")
            by_keyword = found.name and (keywords is None or found.name in keywords)
            (inputs.by_keyword if by_keyword else inputs.positional).append(found)
    for name in list(shapes)[len(inputs.positional) :]:
        if name not in inputs.kwargs:
            if (shape := shapes[name]) is None:
                raise LoadError(
                    f"The prototxt does not tell the shape of {name!r}. Give it, such as with "
                    f"--input {name}=1x3x224x224."
                )
            drawn = Input(name, _drawn(name, shape, torch.float32, None, generator))
            (inputs.by_keyword if inputs.by_keyword else inputs.positional).append(drawn)
    if keywords:  # so that the net does not depend on the order of the flags
        inputs.by_keyword.sort(key=lambda found: keywords.index(found.name))
    return inputs


def _read(
    text: str, generator: torch.Generator, preprocess: Preprocess | None, declared: Shape | None
) -> list[Input]:
    parts = INPUT.fullmatch(text.strip())
    assert parts is not None
    name, source = parts["name"], parts["source"].strip()
    if parts["dtype"] not in (None, *DTYPES):
        raise LoadError(f"Unknown type {parts['dtype']!r}. Choose one of: {', '.join(DTYPES)}.")
    dtype = DTYPES.get(parts["dtype"])
    span = (float(parts["low"]), float(parts["high"])) if parts["low"] else None
    if _SHAPE.fullmatch(source) and not parts["shape"]:
        shape = tuple(map(int, re.findall(r"\d+", source)))
        return [Input(name, _drawn(text, shape, dtype or torch.float32, span, generator))]
    if source and names_images(source) and not span:
        sizes = parts["shape"] and tuple(map(int, parts["shape"].split("x")))
        if dtype and not dtype.is_floating_point:
            preprocess = preprocess or Preprocess()  # integers from 0 to 255
        one_image = (1, *declared[1:]) if declared else None
        image = load_example(source, preprocess, sizes or one_image)
        return [Input(name, image.to(dtype or image.dtype))]
    if span or parts["shape"] or not (Path(source).is_file() or source.endswith((".npy", ".npz"))):
        raise LoadError(
            f"Cannot read the input {text!r}. Give a shape in integers, such as 1x3x224x224 "
            "or ids=1x16:int64:0..999, a .npy or .npz file, or an image."
        )
    arrays = read_arrays(Path(source))
    if name and len(arrays) > 1:
        raise LoadError(f"{source} holds {len(arrays)} arrays, so one name will not do. Drop it.")
    return [Input(name or own, tensor.to(dtype or tensor.dtype)) for own, tensor in arrays]


def _drawn(
    text: str,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    span: tuple[float, float] | None,
    generator: torch.Generator,
) -> Tensor:
    try:
        check_blob(shape)
    except Unsupported as error:
        raise LoadError(f"The input {text} is too large: {error.reason}. Shrink it.") from None
    low, high = span or (0, 1)  # integers that will do both as ids and as a mask
    try:
        if not dtype.is_floating_point:
            bounds = math.ceil(low), math.floor(high) + 1
            return torch.randint(*bounds, shape, generator=generator, dtype=dtype)
        if span:
            return torch.empty(shape).uniform_(low, high, generator=generator)
        return torch.randn(shape, generator=generator)
    except (RuntimeError, ValueError, TypeError) as error:
        raise LoadError(
            f"Cannot draw the input {text}: {one_line(error)}. Check its size and its range."
        ) from error
