"""Finds data in the wrong range. It ruins a calibration, and nothing else would show it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..diagnostics import Message, Setting
from .errors import DataError
from .limits import evenly
from .meaning import Meaning, Meanings
from .preprocess import Preprocess
from .samples import Samples

logger = logging.getLogger(__name__)

_BRIGHT = 16  # normalised values stay below this, and the pixels of an image do not
_LOOKED_AT = 2**16  # about this many values stand for a whole input
_NUMBERS = Message(Setting("scale"), ", ", Setting("mean"), " and ", Setting("std"))
_TO_UNIT_RANGE = Message("If it was trained on 0 to 1, set ", Setting("scale"), " to 1/255.")


def guesses(samples: Samples, example: Sequence[Tensor]) -> Iterator[str]:
    """Say where the range of images rests on a default."""
    for position in samples.image_inputs:
        meaning, like = samples.meanings[position], example[position]
        if like.is_floating_point() and not meaning.is_stated:
            yield Message(
                "No preprocessing was given, so the model sees images as values from 0 to 1. "
                "If it was trained on another range, give its ",
                _NUMBERS,
                ".",
            )
        elif _lacks_scale(meaning, like):
            raw = (
                "The preprocessing has no scale, so the model sees images as values from 0 to 255. "
            )
            yield Message(raw, _TO_UNIT_RANGE)


def check_samples(samples: Samples, example: Sequence[Tensor], stated: Meanings) -> None:
    """Refuse samples that the model would see in another range than its real inputs."""
    images = samples.image_inputs
    for position, like in enumerate(example):
        meaning = samples.meanings.get(position)
        if meaning and position in stated:
            _check_agreement(stated[position], meaning)
        if not like.is_floating_point():
            continue
        if meaning and position in images:
            _check_reading(meaning, like)
        if tensors := list(samples.tensors(position)):
            _check_tensors(_some_values(tensors), like, meaning, position)


def check_inputs(inputs: Sequence[Tensor], meanings: Meanings) -> None:
    """Refuse an input of ``run`` that is plainly in the other form: pixels, or the model's own."""
    for position, meaning in meanings.items():
        fits = position < len(inputs) and inputs[position].shape[1:] == meaning.shape[1:]
        if not (fits and meaning.is_image and meaning.is_stated):
            continue
        x = inputs[position].float()
        if meaning.takes_pixels and _is_normalised(x, meaning):
            way_out = "Give pixels, as preprocess.pixels_for(x) makes them."
        elif not meaning.takes_pixels and _are_pixels(_some_values([x]), meaning):
            way_out = "Give what the model takes, as preprocess.seen(pixels) makes it."
        else:
            continue
        low, high = meaning.range
        kind = "pixels" if meaning.takes_pixels else "values"
        fault = (
            f"Input {position + 1} has values from {_span(x)}, and takes {kind} from "
            f"{low:.5g} to {high:.5g}. {way_out}"
        )
        if not _is_noise(x, meaning):
            raise DataError(fault)
        logger.warning(fault)  # noise is an image in neither form


def _check_agreement(stated: Meaning, read: Meaning) -> None:
    ours, theirs = stated.preprocess, read.preprocess
    pairs = zip(*(one.gain_and_offset(stated.shape) for one in (ours, theirs)), strict=True)
    same_colours = ours.model_order == theirs.model_order or stated.channels == 1
    if not same_colours or not all(a.allclose(b, rtol=1e-3) for a, b in pairs):
        raise DataError(
            f"The samples are read with {_numbers(theirs)}, and the input is declared with "
            f"{_numbers(ours)}. Give both the same Preprocess, or the images without Photographs."
        )


def _check_reading(meaning: Meaning, like: Tensor) -> None:
    """A default stands only if the example, which is what the model sees, bears it out."""
    if not meaning.is_stated and not 0 <= like.min() < like.max() <= 1:
        cause = "Images were given with no preprocessing, so the range that the model takes is "
        raise DataError(Message(cause, "unknown. Give its ", _NUMBERS, ". ", _TO_UNIT_RANGE))
    if _lacks_scale(meaning, like):
        cause = (
            "The preprocessing has no scale, and the example's values are too small for pixels. "
        )
        way_out = " If the model takes 0 to 255, give an example in that range."
        raise DataError(Message(cause, _TO_UNIT_RANGE, way_out))


def _check_tensors(values: Tensor, like: Tensor, meaning: Meaning | None, position: int) -> None:
    if not len(values):
        return
    has = f"The samples of input {position + 1} have values from {_span(values)}, and "
    if meaning and meaning.is_stated:
        is_odd = _is_unlike(values, meaning) and not _is_unlike(_some_values([like]), meaning)
        if meaning.is_image and (is_odd or _are_pixels(values, meaning)):
            low, high = meaning.model_range
            raise DataError(
                f"{has}the preprocessing gives the model {low:.3g} to {high:.3g}. Floats must be "
                "what the model sees, as preprocess.seen(pixels) makes it. Or give the images."
            )
        return
    is_image = Meaning(Preprocess(), tuple(like.shape), False).is_image
    if is_image and values.min() >= 0 and values.median() >= _BRIGHT > like.abs().max():
        raise DataError(
            f"{has}the example from {_span(like)}. They look like raw pixels. Give what the "
            "model sees. If it does take pixels, give an example in that range."
        )


def _lacks_scale(meaning: Meaning, like: Tensor) -> bool:
    is_raw = meaning.model_range == (0, meaning.white)
    return is_raw and like.is_floating_point() and bool(like.abs().max() < _BRIGHT)


def _are_pixels(values: Tensor, meaning: Meaning) -> bool:
    """Whether they are in the range of pixels, and often far above what the model sees."""
    low, high = meaning.model_range
    above = (values > high + (high - low) / 10).float().mean()
    return bool(len(values) and values.min() >= 0 and above > 0.02)


def _is_unlike(values: Tensor, meaning: Meaning) -> bool:
    """Whether no image gives such values: many lie outside the range, or all in a corner of it."""
    low, high = meaning.model_range
    margin = (high - low) / 10
    if ((values < low - margin) | (values > high + margin)).float().mean() > 0.4:
        return True
    if meaning.white != 255 or len(values) < 100:
        return False
    lacks_mean = low < -0.5 and 0 <= values.min() < values.max() <= 1
    return bool(lacks_mean or values.abs().max() < _BRIGHT < margin)


def _is_normalised(x: Tensor, meaning: Meaning) -> bool:
    """Whether it is too small for pixels, and is negative or ends at 1 as well."""
    gain, _ = meaning.preprocess.gain_and_offset(meaning.shape)
    is_small = meaning.white > 1 and gain.abs().max() < 1 / _BRIGHT and x.abs().max() < _BRIGHT
    return bool(is_small and (x.min() < 0 or x.max() <= 1) and (x - x.round()).abs().max() > 0.01)


def _is_noise(x: Tensor, meaning: Meaning) -> bool:
    """Whether neighbours differ as much as any two pixels do."""
    planes = x.movedim(meaning.axis, 1)
    steps, spread = planes.diff().abs().mean(), (planes - planes.mean((2, 3), True)).abs().mean()
    return not steps <= spread


def _some_values(tensors: Sequence[Tensor]) -> Tensor:
    """Give finite values from all over these tensors."""
    chosen = (tensors[index].detach().flatten() for index in evenly(64, len(tensors)))
    each = _LOOKED_AT // min(64, len(tensors))
    values = torch.cat([x[:: len(x) // each | 1].float().cpu() for x in chosen])
    return values[values.isfinite()]


def _span(values: Tensor) -> str:
    return f"{values.min():.3g} to {values.max():.3g}"


def _numbers(preprocess: Preprocess) -> str:
    scale, mean, std = preprocess.scale, preprocess.mean, preprocess.std
    return f"scale {scale:.4g}, mean {mean} and std {std} in {preprocess.model_order}"
