"""Makes samples of whatever the user gives as data."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..torch_private import tree_flatten
from .arrays import Names, read_input, read_samples
from .declaring import declare, with_images
from .errors import DataError
from .images import check_images, read_image
from .limits import check_bytes, check_files, gathered
from .meaning import Meaning, Meanings, model_inputs
from .paths import find_files, holds_arrays
from .photographs import Photographs, check_takes_images
from .preprocess import Preprocess, Preprocessing
from .ranges import check_inputs, check_samples, guesses
from .samples import Part, Samples, Source

logger = logging.getLogger(__name__)

Data = str | os.PathLike[str] | Photographs | Tensor | Iterable[Any]
Stated = Preprocessing | Meanings | None
"""The option ``preprocess``, or a Plan's meanings."""

_PATH = (str, os.PathLike)


def load_samples(data: Data, example: Sequence[Tensor], preprocess: Stated = None) -> Samples:
    """Check the data against the example's tensors. Images are only decoded when used.

    ``preprocess`` applies to images that bring none of their own, and to integer pixels.
    Other tensors are what the model sees.
    """
    return _warned(data, _load(data, example, preprocess)[0], example)


def load_measured(data: Data, example: Sequence[Tensor], preprocess: Stated = None) -> Samples:
    """Load samples that figures will rest on. Data in the wrong range is refused."""
    samples, stated = _load(data, example, preprocess)
    check_samples(samples, example, stated)
    return _warned(data, samples, example)


def load_calibration(
    data: Data, example: Sequence[Tensor], preprocess: Stated = None, names: Names = ()
) -> Samples:
    """Load such samples into memory, so that no later change of the files or tensors counts."""
    samples, stated = _load(data, example, preprocess, names, is_calibration=True)
    check_bytes(samples.nbytes)
    check_samples(samples, example, stated)
    return _warned(data, samples.snapshot(), example)


def load_inputs(inputs: Sequence[Any], example: Sequence[Tensor], meanings: Meanings) -> Samples:
    """Make one sample of a result's own inputs, which are pixels where they are declared so."""
    source = Source(parts_of(inputs))
    _check(1, source, example)
    if not any(isinstance(part, Path) for part in source.parts):
        tensors = [part.detach().cpu() for part in source.parts if isinstance(part, Tensor)]
        check_inputs(tensors, meanings)
        return load_samples([model_inputs(tensors, meanings)], example)
    return load_samples([inputs], example, meanings)


def load_example(
    source: str | os.PathLike[str],
    preprocess: Preprocess | None = None,
    shape: Sequence[int] | None = None,
) -> Tensor:
    """An example input from the first images, as the model sees it.

    Without ``shape`` it is one colour image, of the size that ``preprocess`` states or its own.
    """
    paths = [entry.paths[0] for entry in find_files(source)]
    if shape is None and holds_arrays(paths[0]):
        raise DataError(f"{source} holds arrays. Name one of them, or give the input's shape.")
    if shape is None:
        size = preprocess.size if preprocess else None
        if not size and preprocess and isinstance(preprocess.resize, int):
            size = preprocess.resize, preprocess.resize
        shape = (1, 3, *(size or read_image(paths[0], False, is_sure=True).size[::-1]))
    like = torch.zeros(()).expand(*shape)
    samples, _ = _load(paths[: shape[0]], [like], preprocess)
    if preprocess is None:
        _warned(source, samples, [like])
    return next(samples.batches()).inputs[0]


def _load(
    data: Data,
    example: Sequence[Tensor],
    preprocess: Stated,
    names: Names = (),
    is_calibration: bool = False,
) -> tuple[Samples, Meanings]:
    """Give the samples, and the meanings that ``preprocess`` alone states."""
    if isinstance(data, Samples):
        if isinstance(preprocess, Mapping):
            return data, preprocess
        stated = declare(preprocess, example, data.image_inputs)
        return replace(data, meanings={**stated, **data.meanings}), stated
    own = data.preprocess if isinstance(data, Photographs) else None
    found = list(_sources(data.source if isinstance(data, Photographs) else data, len(example)))
    if not found:
        raise DataError("There are no samples. Give at least one image or tensor.")
    if is_calibration:
        check_files(sum(any(isinstance(x, Path) for x in source.parts) for source in found))
    sources = gathered(one for source in found for one in _with_arrays(source, example, names))
    for number, source in enumerate(sources, 1):
        _check(number, source, example)
    images = Samples(sources, example, {}).image_inputs
    stated = preprocess if isinstance(preprocess, Mapping) else declare(preprocess, example, images)
    meanings = with_images(stated, own, example, images)
    for position in images:
        check_takes_images(meanings[position], example[position])
    if images:
        check_images([x for source in sources for x in source.parts if isinstance(x, Path)])
    sources = [_without_pixels(source, example, meanings) for source in sources]
    return Samples(sources, example, meanings), stated


def _warned(data: Data, samples: Samples, example: Sequence[Tensor]) -> Samples:
    if isinstance(data, Samples):
        return samples
    warnings = sorted(set(guesses(samples, example)))
    for warning in warnings:
        logger.warning(warning)
    return replace(samples, warnings=warnings)


def _sources(data: Data, inputs: int) -> Iterator[Source]:
    if isinstance(data, (*_PATH, Tensor, np.ndarray, Mapping)):
        items = [data]
    elif isinstance(data, Iterable) and not isinstance(data, bytes):
        items = gathered(data)
    else:
        raise DataError(
            f"Cannot take samples from a {type(data).__name__}. Give a folder of images, or "
            "a list of paths or tensors."
        )
    for item in items:
        if isinstance(item, _PATH):
            yield from (Source(*entry) for entry in find_files(item, inputs))
        else:
            yield Source(parts_of(item))


def parts_of(item: Any) -> tuple[Part, ...]:
    leaves, _ = tree_flatten(item)  # the others are frozen into the net
    return tuple(_part(x) for x in leaves if isinstance(x, Tensor | np.ndarray | Path))


def _part(leaf: Tensor | np.ndarray[Any, Any] | Path) -> Tensor | Path:
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.dtype.kind not in "fiub":
        raise DataError(f"A sample is an array of {leaf.dtype}. Give floats, integers or booleans.")
    return torch.from_numpy(leaf.astype(leaf.dtype.newbyteorder("="), order="C"))


def _with_arrays(source: Source, example: Sequence[Tensor], names: Names) -> list[Source]:
    """Read a sample's array files. One alone holds all inputs, perhaps of several samples."""
    match source.parts:
        case (Path() as path,) if holds_arrays(path):
            return [source._replace(parts=x) for x in read_samples(path, example, names)]
    parts = list(source.parts)
    for position, (part, like) in enumerate(zip(source.parts, example, strict=False)):
        if isinstance(part, Path) and holds_arrays(part):
            parts[position] = read_input(part, like)
    return [source._replace(parts=tuple(parts))]


def _without_pixels(source: Source, example: Sequence[Tensor], meanings: Meanings) -> Source:
    """Turn integer pixels into what the model sees."""
    parts = list(source.parts)
    for position, meaning in meanings.items():
        part = parts[position]
        if isinstance(part, Tensor) and _holds_pixels(part, example[position], meaning):
            parts[position] = meaning.preprocess.seen(part.cpu().double())
    return source._replace(parts=tuple(parts))


def _holds_pixels(part: Tensor, like: Tensor, meaning: Meaning) -> bool:
    if part.is_floating_point() or not like.is_floating_point() or not meaning.is_image:
        return False
    is_shallow = meaning.white > 255 and part.dtype == torch.uint8
    if meaning.preprocess.bgr or is_shallow or part.float().max() > meaning.white:
        cause = "their colour order is" if meaning.preprocess.bgr else "their depth is"
        raise DataError(
            f"A sample holds pixels as {part.dtype}, and with this preprocessing {cause} unclear. "
            "Give the images, or floats as the model sees them."
        )
    return meaning.is_stated


def _check(number: int, source: Source, example: Sequence[Tensor]) -> None:
    parts, wanted = source.parts, [tuple(tensor.shape) for tensor in example]
    if not parts:
        raise DataError(f"Sample {number} holds no tensor. Give tensors, or paths of images.")
    if len(parts) == 1 < len(example) and isinstance(parts[0], Path):
        raise DataError(
            f"The net takes {len(example)} inputs, of the shapes {wanted}, and an image fills "
            "only one. Give a list of tuples, with a tensor or a pathlib.Path for each input, "
            "or a text file with a path for each input on each line."
        )
    fits = len(parts) == len(example) and all(
        not isinstance(part, Tensor)
        or (part.ndim == like.ndim and part.shape[1:] == like.shape[1:] and part.numel())
        for part, like in zip(parts, example, strict=True)
    )
    if not fits:
        given = [tuple(part.shape) if isinstance(part, Tensor) else str(part) for part in parts]
        raise DataError(
            f"Sample {number} has the shapes {given}, and the net takes {wanted}. Give a list of "
            "samples, each one a tensor or a tuple of the net's inputs, with no labels. Only the "
            "leading size may differ."
        )
