"""Pictures of the samples that INT8 harms most. They hold the user's images."""

from __future__ import annotations

import base64
import colorsys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.images import as_png
from ..data.meaning import Meaning
from ..diagnostics import ExportError, Message, Setting
from ..ir import Plan
from ..quantize.accuracy.comparison import WorstSample
from ..quantize.simulation import Simulation
from ..tasks import Classify, Detect, Segment
from .report import Report
from .rows import Picture, Shown

MOST_PICTURES = 32
_NUMBERS_SHOWN = 6


def with_pictures(report: Report, plan: Plan, simulation: Simulation | None, count: int) -> Report:
    if not isinstance(count, int) or not 0 < count <= MOST_PICTURES:
        reason = f" is {count!r}. Give a number of samples from 1 to {MOST_PICTURES}."
        raise ExportError(Message(Setting("worst_samples"), reason))
    if simulation is None:
        reason = " needs samples that were simulated in INT8. Give "
        raise ExportError(Message(Setting("worst_samples"), reason, Setting("simulation"), "."))
    samples = simulation.worst_samples(count)
    return replace(report, pictures=[_picture(x, plan.preprocess.get(0)) for x in samples])


def _picture(sample: WorstSample, meaning: Meaning | None) -> Picture:
    row, image = sample.row, None
    height, width = (1, 1, *sample.inputs[0].shape)[-2:]
    if meaning and meaning.is_image:
        height, width = meaning.size
        pixels = meaning.preprocess.pixels_for(sample.inputs[0])[0].movedim(meaning.axis - 1, 2)
        pixels = pixels.flip(2) if meaning.preprocess.net_order == "BGR" else pixels
        image = _data_uri((pixels * (255 / meaning.white)).round().clamp(0, 255).byte().numpy())
    name = sample.path.name if sample.path else f"Sample {row.number + 1}"
    sides = (_shown(sample, result) for result in (sample.in_float, sample.in_int8))
    return Picture(name, row.agreement, row.snr_db, image, width, height, *sides)


def _shown(sample: WorstSample, result: Any) -> Shown:
    match sample.task:
        case Detect():
            return Shown(boxes=result)
        case Classify():
            return Shown(lines=[f"Class {x['class']}: {x['score']:.3g}" for x in result])
        case Segment() if result.ndim == 2:
            return Shown(labels=_data_uri(_coloured(result)))
    parts = result if sample.task is None else [result]
    return Shown(lines=[_in_short(part) for part in parts])


def _in_short(result: Any) -> str:
    if not isinstance(result, np.ndarray):
        return str(result)
    first = ", ".join(f"{x:.3g}" for x in result.ravel()[:_NUMBERS_SHOWN])
    return first + ", ..." * (result.size > _NUMBERS_SHOWN)


def _coloured(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Class 0 is black. The hues of neighbouring classes lie far apart."""
    present, places = np.unique(labels, return_inverse=True)
    colours = [colorsys.hsv_to_rgb(n * 0.618 % 1, 0.9, 255 * (n > 0)) for n in present.tolist()]
    return np.array(colours, np.uint8)[places.reshape(labels.shape)]


def _data_uri(pixels: NDArray[np.uint8]) -> str:
    return "data:image/png;base64," + base64.b64encode(as_png(pixels)).decode()
