"""Writes calibration images for a vendor's tool.

Those tools stretch an image, ignore its rotation, and end its path at the first space. So each
is a numbered PNG of the input's size.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from caffe_proto import Array

from ..data.images import as_png
from ..data.samples import Samples
from ..diagnostics.progress import tracked


def write_images(images: Samples, folder: Path, subfolder: Path) -> list[str]:
    """Write images in their true colours. Returns their paths from the folder."""
    numbers = tracked(range(len(images)), "Writing calibration images")
    return _write(map(images.png, numbers), folder, subfolder)


def write_as_images(samples: Iterable[Array], folder: Path, subfolder: Path) -> list[str]:
    """Write arrays of shape (C, H, W), with levels from 0 to 255, for a tool that reads BGR."""
    return _write(map(_png, samples), folder, subfolder)


def _png(levels: Array) -> bytes:
    return as_png(np.moveaxis(levels.round().clip(0, 255).astype(np.uint8)[::-1], 0, 2))


def _write(files: Iterable[bytes], folder: Path, subfolder: Path) -> list[str]:
    (folder / subfolder).mkdir(parents=True, exist_ok=True)
    paths = []
    for number, content in enumerate(files):
        paths.append((subfolder / f"{number:05}.png").as_posix())
        (folder / paths[-1]).write_bytes(content)
    return paths
