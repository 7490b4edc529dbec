"""Makes samples of whatever the user gives as data."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..torch_private import tree_flatten
from .errors import DataError
from .images import check_images, read_image
from .paths import find_images
from .photographs import ImageInput, Photographs
from .preprocess import Preprocess
from .samples import Samples, Source

logger = logging.getLogger(__name__)

Data = str | os.PathLike[str] | Photographs | Tensor | Iterable[Any]

_PATH = (str, os.PathLike)


def load_samples(
    data: Data, example: Sequence[Tensor], preprocess: Preprocess | None = None
) -> Samples:
    """Checks the data against the example's tensors. Images are only decoded when used.

    ``preprocess`` is the export's. It applies to images that bring none of their own, and
    never to tensors, which are what the model sees.
    """
    if isinstance(data, Samples):
        return data
    if isinstance(data, Photographs):
        return load_samples(data.source, example, data.preprocess)
    sources = list(_sources(data))
    if not sources:
        raise DataError("There are no samples. Give at least one image or tensor.")
    images: dict[int, ImageInput] = {}
    for number, source in enumerate(sources, 1):
        _check(number, source, example)
        for position, part in enumerate(source):
            if isinstance(part, Path) and position not in images:
                images[position] = ImageInput(example[position], preprocess)
    if images:
        check_images([part for source in sources for part in source if isinstance(part, Path)])
    doubts = sorted({doubt for image in images.values() for doubt in image.doubts()})
    for doubt in doubts:
        logger.warning(doubt)
    return Samples(sources, example, images, doubts)


def load_example(
    source: str | os.PathLike[str],
    preprocess: Preprocess | None = None,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """An example input from the first images, as the model sees it.

    Without ``shape`` it is one colour image, of the size that ``preprocess`` states or its own.
    """
    paths = find_images(source)
    if shape is None:
        size = preprocess.size if preprocess else None
        if not size and preprocess and isinstance(preprocess.resize, int):
            size = preprocess.resize, preprocess.resize
        shape = (1, 3, *(size or read_image(paths[0], grey=False).size[::-1]))
    like = torch.zeros(()).expand(*shape)
    samples = load_samples(paths[: shape[0]], [like], preprocess)
    return next(samples.batches()).inputs[0]


def _sources(data: Data) -> Iterator[Source]:
    if isinstance(data, (*_PATH, Tensor, np.ndarray, Mapping)):
        items = [data]
    elif isinstance(data, Iterable) and not isinstance(data, bytes):
        items = list(data)
        if not isinstance(data, Sequence) and all(isinstance(item, _PATH) for item in items):
            items.sort(key=str)  # a set or a glob has no order of its own
    else:
        raise DataError(
            f"Cannot take samples from a {type(data).__name__}. Give a folder of images, or "
            "a list of paths or tensors."
        )
    for item in items:
        if isinstance(item, _PATH):
            yield from ((path,) for path in find_images(item))
        else:
            leaves, _ = tree_flatten(item)  # the others are frozen into the net
            yield tuple(_part(x) for x in leaves if isinstance(x, Tensor | np.ndarray | Path))


def _part(leaf: Tensor | np.ndarray[Any, Any] | Path) -> Tensor | Path:
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.dtype.kind not in "fiub":
        raise DataError(f"A sample is an array of {leaf.dtype}. Give floats, integers or booleans.")
    return torch.from_numpy(leaf.astype(leaf.dtype.newbyteorder("="), order="C"))


def _check(number: int, source: Source, example: Sequence[Tensor]) -> None:
    wanted = [tuple(tensor.shape) for tensor in example]
    if not source:
        raise DataError(f"Sample {number} holds no tensor. Give tensors, or paths of images.")
    if len(source) == 1 < len(example) and isinstance(source[0], Path):
        raise DataError(
            f"The net takes {len(example)} inputs, of the shapes {wanted}, and an image fills "
            "only one. Give a list of tuples, with a tensor or a pathlib.Path for each input."
        )
    fits = len(source) == len(example) and all(
        isinstance(part, Path)
        or (part.ndim == like.ndim and part.shape[1:] == like.shape[1:] and part.numel())
        for part, like in zip(source, example, strict=True)
    )
    if not fits:
        given = [str(part) if isinstance(part, Path) else tuple(part.shape) for part in source]
        raise DataError(
            f"Sample {number} has the shapes {given}, and the net takes {wanted}. Give a list of "
            "samples, each one a tensor or a tuple of the net's inputs, with no labels. Only the "
            "leading size may differ."
        )
