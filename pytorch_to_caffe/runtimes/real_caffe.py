"""BVLC Caffe 1.0 from conda-forge: the reference for every stock layer."""

from __future__ import annotations

from pathlib import Path

from .environment import Environment
from .external import External


def _link_opencv(home: Path) -> None:
    """The package was linked against OpenCV 4.2, and gets 4.5."""
    for part in ("core", "imgcodecs", "imgproc"):
        link = home / "lib" / f"libopencv_{part}.so.4.2"
        if not link.exists():
            link.symlink_to(f"libopencv_{part}.so")


CAFFE = Environment(
    name="caffe",
    title="Caffe 1.0",
    notice="460 MB to download; BSD licence",
    folder="caffe-1.0",
    variable="PYTORCH_TO_CAFFE_PYTHON",
    module="caffe",
    conda=("caffe ==1.0 py36h3167481_210",),
    repair=_link_opencv,
)


class Caffe(External):
    name = "caffe"
    environment = CAFFE
    script = Path(__file__).with_name("real_caffe_worker.py")
