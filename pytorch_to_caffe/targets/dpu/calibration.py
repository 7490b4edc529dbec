"""Writes the prototxt, and if need be the images, with which Xilinx's quantizer calibrates."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from caffe_proto import Net, transaction, write_net

from ...backend.folders import replace_recorded
from ...data.loading import Data, Stated, load_calibration
from ...data.meaning import Meanings, net_inputs, taking_pixels
from ...data.paths import IMAGE_ENDINGS
from ...data.photographs import Photographs
from ...data.preprocess import Preprocess
from ...data.samples import Samples
from ...diagnostics import ExportError, SaveError
from ...diagnostics.progress import tracked
from ..images import write_as_images
from .data_layers import image_shape, with_image_source
from .image_list import check_image_list

logger = logging.getLogger(__name__)

_LIST = "list.txt"


@dataclass(frozen=True)
class Calibration:
    net: Net
    example: Sequence[Tensor]
    """The model's inputs."""
    preprocess: Meanings
    batch_size: int

    def save(
        self, prototxt: Path, images: Data, root_folder: str, mean: Sequence[float], scale: float
    ) -> None:
        """Write the prototxt for the user's own list, or for any other data with its images."""
        try:
            if isinstance(images, (str, os.PathLike)) and _is_list(Path(images)):
                self._save_for_list(prototxt, os.fspath(images), root_folder, mean, scale)
            else:
                self._save_with_images(prototxt, self._samples(images, mean, scale))
        except (OSError, ValueError) as error:
            raise SaveError.of([prototxt], error) from None

    def _save_for_list(
        self, prototxt: Path, listing: str, root_folder: str, mean: Sequence[float], scale: float
    ) -> None:
        fed = with_image_source(self.net, listing, root_folder, self.batch_size, mean, scale)
        warnings = check_image_list(listing, root_folder, prototxt.parent)
        order = self.preprocess[0].order if self.preprocess else None
        if image_shape(self.net)[0] == 3 and order != "BGR":
            warnings.append(
                "The quantizer reads the listed images as BGR, and the net takes the model's own "
                "order. If that is RGB, give the folder of images in place of the list, or export "
                "with a Preprocess that has bgr set."
            )
        write_net(fed, prototxt, keep=[listing, prototxt.parent / listing])
        for warning in warnings:
            logger.warning(warning)

    def _samples(self, data: Data, mean: Sequence[float], scale: float) -> Samples:
        with_image_source(self.net, "", "", self.batch_size, mean, scale)  # for its checks
        reading: Stated = self.preprocess
        if len(mean) or scale != 1:
            if taking_pixels(self.preprocess) or isinstance(data, Photographs):
                raise ExportError(
                    "The Preprocess already says what the model sees. Give no mean and no scale."
                )
            reading = Preprocess(scale, [value * scale for value in mean][::-1] or 0)
        return load_calibration(data, self.example, reading).singles()

    def _save_with_images(self, prototxt: Path, samples: Samples) -> None:
        folder = _images_folder(prototxt)
        mean, scale = self._encoding(samples)
        fed = with_image_source(
            self.net, str(folder / _LIST), str(folder), self.batch_size, mean, scale
        )
        fed_values = self._as_fed(samples, "Writing calibration images")
        levels = (values.numpy() / scale + np.reshape(mean, (-1, 1, 1)) for values in fed_values)
        with transaction(keep=samples.paths or ()) as saving:
            write_net(fed, saving.draft(prototxt))
            draft = saving.draft_folder(folder)
            names = write_as_images(levels, draft, Path())
            (draft / _LIST).write_bytes("".join(f"{name} 0\n" for name in names).encode())
            warnings = replace_recorded(saving, folder, draft, _listed_copies(folder))
        for warning in warnings:
            logger.warning(warning)

    def _encoding(self, samples: Samples) -> tuple[list[float], float]:
        """The means and the one scale with which 256 levels span what the net is fed."""
        if samples.paths and samples.preprocess and samples.meanings[0].white == 255:  # every level
            shape = (1, *image_shape(self.net))
            gain, offset = samples.preprocess.gain_and_offset(shape)
            ends = [(offset + level * gain).expand(shape) for level in (0, 255)]
            spanning = self._as_fed([(end,) for end in ends], "Measuring")
        else:
            spanning = self._as_fed(samples, "Measuring calibration samples")
        extremes = torch.cat([torch.stack(x.flatten(1).aminmax(dim=1)) for x in spanning]).double()
        if not extremes.isfinite().all():
            raise ExportError("A calibration sample holds an infinity or a NaN. Remove it.")
        low, high = extremes.aminmax(dim=0)
        scale = float(f"{(high - low).max() / 255:.6g}") or 1.0
        return [round(value, 3) + 0.0 for value in (-low / scale).tolist()], scale

    def _as_fed(self, samples: Sequence[Sequence[Tensor]], label: str) -> Iterator[Tensor]:
        for sample in tracked(samples, label):
            yield net_inputs(sample, self.preprocess)[0].float().reshape(image_shape(self.net))


def _is_list(path: Path) -> bool:
    return not path.expanduser().is_dir() and path.suffix.lower() not in IMAGE_ENDINGS


def _listed_copies(folder: Path) -> list[str]:
    """Name the list and its images, if the list has the form in which a save writes it."""
    listing = (folder / _LIST).read_bytes() if (folder / _LIST).is_file() else b""
    if not re.fullmatch(rb"(\d{5,}\.png 0\n)+", listing):
        return []
    return [_LIST, *listing.decode().split()[::2]]


def _images_folder(prototxt: Path) -> Path:
    return prototxt.with_suffix(".pictures")
