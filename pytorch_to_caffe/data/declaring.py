"""Settles each input's meaning, from the user's Preprocess and the images that come with it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from torch import Tensor

from ..diagnostics import Message, Setting
from .errors import DataError
from .meaning import Meaning, Meanings
from .preprocess import Preprocess, Preprocessing


def declare(
    stated: Preprocessing | None, example: Sequence[Tensor], images: Collection[int] = ()
) -> Meanings:
    """Give the meanings of the inputs that take pixels, for the option ``preprocess``.

    One ``Preprocess`` is for the first input, and for those in ``images``, which get files.
    """
    meanings = _each(stated, example, images, takes_pixels=True)
    if isinstance(stated, Preprocess) and (first := meanings.get(0)):
        for position, tensor in enumerate(example):
            if position in images:
                is_unclear = 0 not in images and not first.is_image
            else:
                is_unclear = position > 0 and _is_alike(tensor, first)
            if is_unclear:
                raise DataError(_which_inputs(position))
    return meanings


def with_images(
    known: Meanings, own: Preprocessing | None, example: Sequence[Tensor], images: Collection[int]
) -> Meanings:
    """Add what ``Photographs`` state, and a default for the other inputs in ``images``."""
    found = dict(known)
    for position, meaning in _each(own, example, images, takes_pixels=False).items():
        takes_pixels = position in known and known[position].takes_pixels
        found[position] = replace(meaning, takes_pixels=takes_pixels)
    for position in set(images) - found.keys():
        tensor = example[position]
        default = Preprocess(1 / 255 if tensor.is_floating_point() else 1)
        found[position] = Meaning(default, tuple(tensor.shape), False, is_stated=False)
    return dict(sorted(found.items()))


def joined(stated: Meanings, read: Meanings) -> Meanings:
    """Give a result's meanings: the option's, with the geometry of its calibration images."""
    found = {position: replace(one, takes_pixels=False) for position, one in read.items()}
    for position, meaning in stated.items():
        other, own = read[position].preprocess.geometry, meaning.preprocess.geometry
        preprocess = replace(meaning.preprocess, **({} if own else other))
        found[position] = replace(meaning, preprocess=preprocess)
        ours, theirs = (x[position].to_dict()["resize"] for x in (found, read))
        if ours != theirs:
            raise DataError(
                Message(
                    f"The calibration images are resized with {other or 'the defaults'}, and ",
                    Setting("preprocess"),
                    f" says {own}. Give both the same, or give the images without Photographs.",
                )
            )
    return found


def _each(
    stated: Preprocessing | None,
    example: Sequence[Tensor],
    images: Collection[int],
    takes_pixels: bool,
) -> dict[int, Meaning]:
    if stated is None:
        return {}
    if isinstance(stated, Preprocess):
        positions = {0, *images} if takes_pixels or not images else images
        stated = [stated if position in positions else None for position in range(len(example))]
    is_list = isinstance(stated, list | tuple) and len(stated) == len(example)
    if not is_list or not all(isinstance(one, Preprocess | None) for one in stated):
        raise DataError(
            "preprocess takes a pytorch_to_caffe.Preprocess, or a list with one or None for each "
            f"of the model's {len(example)} inputs."
        )
    found = {}
    for position, (one, tensor) in enumerate(zip(stated, example, strict=True)):
        if one:
            one.gain_and_offset(tensor.shape)  # refuses numbers that do not suit the input
            found[position] = Meaning(one, tuple(tensor.shape), takes_pixels)
            if takes_pixels:
                _check_takes_pixels(found[position], tensor)
    return found


def _check_takes_pixels(meaning: Meaning, tensor: Tensor) -> None:
    if not tensor.is_floating_point():
        raise DataError(f"preprocess is for a float input, and not for one of {tensor.dtype}.")
    if meaning.preprocess.bgr and meaning.order in (None, "grey"):
        raise DataError(
            f"bgr needs an input of shape (N, 3, H, W) or (N, H, W, 3), not {meaning.shape}."
        )


def _is_alike(tensor: Tensor, image: Meaning) -> bool:
    if not image.is_image or tensor.ndim != 4 or not tensor.is_floating_point():
        return False
    other = replace(image, shape=tuple(tensor.shape))
    return (other.axis, other.channels) == (image.axis, image.channels) and min(other.size) > 1


def _which_inputs(position: int) -> str:
    return (
        f"Input {position + 1} has the shape of an image, so it is unclear which inputs take "
        "pixels. Give preprocess a list, with a Preprocess or None for each input. On the command "
        f"line, number them, as in --pixel-inputs 1,{position + 1}."
    )
