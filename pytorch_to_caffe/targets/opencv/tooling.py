"""OpenCV's DNN module as a runtime."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from caffe_proto import Array

from ...diagnostics import VerificationError
from ...runtimes.external import External
from ...runtimes.runtime import Blobs, Files, same_order
from ...runtimes.tooling import Tooling
from .runner import LAYERS


class OpenCV(External):
    name = "opencv"
    script = Path(__file__).with_name("worker.py")

    def __init__(self, files: Files) -> None:
        if not self.is_available():
            raise VerificationError(
                "OpenCV is not installed. Run: pip install 'pytorch_to_caffe[opencv]'"
            )
        super().__init__(files)

    @classmethod
    def is_available(cls) -> bool:
        return importlib.util.find_spec("cv2") is not None

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """Inner blobs read back right only without fusion, so the outputs get their own pass.

        Of an inner layer it keeps only the first top, so the others are left out.
        """
        net = self.files.structure
        outputs, later = net.outputs, {top for layer in net.message.layer for top in layer.top[1:]}
        inner = [name for name in wanted if name not in outputs and name not in later]
        blobs = self.ask(inputs, inner, variant=inner, fuse=False) if inner else {}
        return {**blobs, **self.ask(inputs, outputs)}

    def arranged(self, blob: Array, shape: tuple[int, ...]) -> Array:
        """It has no rank below 2."""
        lifted = len(shape) < blob.ndim == 2 and same_order(blob, shape)
        return blob.reshape(shape) if lifted else blob


TOOLING = Tooling([OpenCV], layers=LAYERS, schema="opencv")
