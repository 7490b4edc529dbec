"""Things that run a saved net: the built-in runner, real Caffe, OpenCV, or a device's dumps."""

from __future__ import annotations

import os
from pathlib import Path

from ..diagnostics.errors import VerificationError
from .builtin import BuiltIn
from .dumps import Dumps
from .external import Caffe, OpenCV
from .install import caffe_home, install_caffe
from .runtime import Blobs, Files, Runtime

RUNTIMES: dict[str, type[Runtime]] = {"builtin": BuiltIn, "caffe": Caffe, "opencv": OpenCV}

__all__ = [
    "RUNTIMES",
    "Blobs",
    "Caffe",
    "Dumps",
    "Files",
    "Runtime",
    "caffe_home",
    "install_caffe",
    "load",
]


def load(runtime: str, files: Files, dumps: str | os.PathLike[str] | None = None) -> Runtime:
    if runtime not in RUNTIMES:
        raise VerificationError(
            f"Unknown runtime {runtime!r}. Choose one of: {', '.join(RUNTIMES)}."
        )
    return RUNTIMES[runtime](files) if dumps is None else Dumps(files, Path(dumps))
