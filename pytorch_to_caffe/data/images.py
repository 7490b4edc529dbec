"""Reads an image file with Pillow, as upright 8-bit colour or grey."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..diagnostics.progress import tracked
from .errors import DataError
from .paths import IMAGE_ENDINGS

if TYPE_CHECKING:
    from PIL.Image import Image

_SHOWN = 10


def check_images(paths: Sequence[Path]) -> None:
    """Reads only the headers, so that bad files are named together and before any long work."""
    require_pillow()
    faults = []
    for path in tracked(paths, "Checking images"):
        try:
            with _opened(path):
                pass
        except DataError as error:
            faults.append(str(error))
    if faults:
        rest = [f"{len(faults) - _SHOWN} more cannot be read."] if len(faults) > _SHOWN else []
        raise DataError("\n".join(faults[:_SHOWN] + rest))


def read_image(path: Path, grey: bool) -> Image:
    """Transparency is dropped, as torchvision and OpenCV drop it when a model is trained."""
    require_pillow()
    from PIL import ExifTags, ImageOps

    with _opened(path) as image:
        image.load()
        exif = image.getexif()
        for tag in set(exif) - {ExifTags.Base.Orientation}:
            del exif[tag]  # Pillow writes the tags back, and fails on those that a camera got wrong
        ImageOps.exif_transpose(image, in_place=True)
        image.info.pop("transparency", None)
        return _in_8_bits(image).convert("L" if grey else "RGB")


def _in_8_bits(image: Image) -> Image:
    """Pillow's own conversion clips deep images at 255, which turns them white."""
    from PIL.Image import fromarray

    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.asarray(image)
    if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
        raise ValueError("its pixels are neither 8-bit nor 16-bit, so their range is unknown")
    return fromarray(np.rint(levels / 257).astype(np.uint8))


@contextmanager
def _opened(path: Path) -> Iterator[Image]:
    import PIL.Image

    # Of Pillow's other formats, PostScript would start a program on a file of unknown origin.
    endings = PIL.Image.registered_extensions()
    formats = sorted({endings[ending] for ending in IMAGE_ENDINGS & endings.keys()})
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is no regular file")
        with path.open("rb") as file, PIL.Image.open(file, formats=formats) as image:
            yield image
    except PIL.UnidentifiedImageError:
        raise _unreadable(path, "it is damaged, or in no known image format") from None
    except Exception as error:  # damage surfaces as any of a dozen types
        raise _unreadable(path, getattr(error, "strerror", None) or str(error)) from error


def _unreadable(path: Path, reason: str) -> DataError:
    return DataError(
        f"Cannot read the image {path}: {reason.rstrip('.')}. "
        "Remove it, or save it again as JPEG or PNG."
    )


def require_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        raise DataError(
            "Reading images needs Pillow: pip install 'pytorch_to_caffe[images]'"
        ) from None
