"""Reads and writes image files with Pillow."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..diagnostics import Message, Setting
from ..diagnostics.progress import tracked
from .errors import DataError
from .limits import MOST_PIXELS
from .paths import IMAGE_ENDINGS

if TYPE_CHECKING:
    from PIL.Image import Image

_SHOWN = 10
_FULL = 65535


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


def read_image(path: Path, grey: bool, white: int = 255, is_sure: bool = False) -> Image:
    """Read pixels from 0 to ``white``. Deep ones are the file's own levels, in one float channel.

    With ``is_sure`` the user has stated the depth. Transparency is dropped, as torchvision and
    OpenCV drop it when a model is trained.
    """
    require_pillow()
    from PIL import ExifTags, ImageOps

    with _opened(path) as image:
        top = _top_level(image)
        image.load()
        exif = image.getexif()
        for tag in set(exif) - {ExifTags.Base.Orientation}:
            del exif[tag]  # Pillow writes the tags back, and fails on those that a camera got wrong
        ImageOps.exif_transpose(image, in_place=True)
        image.info.pop("transparency", None)
        if white > 255:
            return _own_levels(image, path, top, white)
        if top > 255:
            image = _in_8_bits(image, path, is_sure or top < _FULL)
        return image.convert("L" if grey else "RGB")


def shrinks_tall_images_first() -> bool:
    """Tell whether Pillow resizes down the columns first, where that saves most. Old ones never do.

    It rounds between its two passes, so the board's program must take them in the same order.
    """
    if not find_spec("PIL"):
        return False
    from PIL.Image import fromarray

    image = fromarray(np.random.default_rng(0).integers(0, 256, (64, 16), np.uint8))
    return image.resize((12, 12)) == image.resize((16, 12)).resize((12, 12))


def as_png(pixels: NDArray[np.uint8]) -> bytes:
    """Make a file of pixels of the shape (H, W, C), in RGB or grey."""
    require_pillow()
    from PIL.Image import fromarray

    file = io.BytesIO()
    fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(file, "PNG")
    return file.getvalue()


def _top_level(image: Any) -> int:
    """Give the largest level that the file can hold. Pillow forgets it once the file is loaded."""
    codec, *_, arguments = image.tile[0] if image.tile else ("", "")
    if codec.startswith("ppm") and image.mode != "1":
        return int(arguments[-1])
    is_deep = image.mode.startswith(("I", "F")) or re.search(
        r"(L|A|RGBX?|CMYK);16[BLN]", str(arguments)
    )
    return _FULL if is_deep else 255


def _levels(image: Image) -> NDArray[Any]:
    levels = np.asarray(image)
    if image.mode == "F" or levels.min() < 0 or levels.max() > _FULL:
        raise ValueError("its pixels are neither 8-bit nor 16-bit, so their range is unknown")
    return levels


def _in_8_bits(image: Image, path: Path, fills_16_bits: bool) -> Image:
    """Pillow clips deep grey at 255, which turns it white. Of deep colour it keeps 8 bits."""
    from PIL.Image import fromarray

    if image.mode.startswith(("I", "F")):
        image = fromarray(np.rint(_levels(image) / 257).astype(np.uint8))
    if not fills_16_bits and np.asarray(image.convert("RGB")).max() < 64:
        cause = (
            f"{path} is a 16-bit file whose levels fit in 14 bits, and the preprocessing is for "
        )
        raise DataError(
            Message(
                cause + "8 bits. State it in the file's own levels, such as ",
                Setting("scale"),
                " 1/4095 for 12 bits, or set ",
                Setting("bits"),
                " to the camera's depth. If 65535 is white, give ",
                Setting("bits", 8),
                ".",
            )
        )
    return image


def _own_levels(image: Image, path: Path, top: int, white: int) -> Image:
    from PIL.Image import fromarray

    expected = f"the preprocessing is for pixels from 0 to {white}"
    if top <= 255:
        cause = f"{path} has 8 bits, and {expected}. Give the camera's deep images, or set "
        raise DataError(Message(cause, Setting("scale"), " and ", Setting("bits"), " for 8 bits."))
    if not image.mode.startswith(("I", "F")):
        raise DataError(
            f"Pillow reads only 8 bits of the deep colour image {path}, and {expected}. "
            "Save its levels as uint16 in a .npy file, in the input's shape."
        )
    levels = np.rint(_levels(image) * (top / _FULL))  # Pillow stretches a .pgm to 16 bits
    if levels.max() > white:
        cause = f"{path} has levels up to {levels.max():.0f}, and {expected}. Check "
        raise DataError(Message(cause, Setting("scale"), ", or set ", Setting("bits"), "."))
    return fromarray(levels.astype(np.float32))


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
            if image.width * image.height > MOST_PIXELS:
                raise PIL.Image.DecompressionBombError
            yield image
    except DataError:
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise DataError(
            f"The image {path} has more than {MOST_PIXELS:,} pixels, which is the limit. "
            "Remove it, or save it smaller."
        ) from None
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
