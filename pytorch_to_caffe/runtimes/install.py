"""Finds real Caffe, or installs it from conda-forge into a cache folder."""

from __future__ import annotations

import asyncio
import os
import platform
import subprocess
import sys
from pathlib import Path

from ..diagnostics.errors import VerificationError

_PACKAGE = "caffe ==1.0 py36h3167481_210"
_OWN_CAFFE = "set PYTORCH_TO_CAFFE_PYTHON to a Python that can import caffe"


def caffe_home() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("PYTORCH_TO_CAFFE_CACHE") or user_cache / "pytorch_to_caffe")
    return cache.resolve() / "caffe-1.0"


def caffe_python() -> Path:
    if own := os.environ.get("PYTORCH_TO_CAFFE_PYTHON"):
        return Path(own)
    if not (caffe_home() / "ready").exists():
        raise VerificationError(
            f"Real Caffe is not installed. Run `pytorch-to-caffe install-caffe`, or {_OWN_CAFFE}."
        )
    return caffe_home() / "bin" / "python"


def install_caffe(show_progress: bool = False) -> Path:
    """Install BVLC Caffe 1.0 unless it is there, and return its folder. It downloads 460 MB."""
    home = caffe_home()
    if (home / "ready").exists():
        return home
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise VerificationError(
            f"conda-forge has Caffe for x86-64 Linux only. Build it, and {_OWN_CAFFE}."
        )
    try:
        asyncio.run(_fetch(home, show_progress))
        for part in ("core", "imgcodecs", "imgproc"):  # it was linked against 4.2, and gets 4.5
            link = home / "lib" / f"libopencv_{part}.so.4.2"
            if not link.exists():
                link.symlink_to(f"libopencv_{part}.so")
        subprocess.run(
            [home / "bin" / "python", "-c", "import caffe"], check=True, capture_output=True
        )
    except ImportError:
        raise VerificationError(
            "The installer needs: pip install 'pytorch_to_caffe[caffe]'"
        ) from None
    except Exception as error:  # rattler's errors share no other base
        raise VerificationError(f"Caffe could not be installed into {home}: {error}") from None
    (home / "ready").touch()
    return home


async def _fetch(home: Path, show_progress: bool) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=home.parent / "index")
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [_PACKAGE], gateway, virtual_packages=system)
    await rattler.install(
        records, home, cache_dir=home.parent / "packages", show_progress=show_progress
    )
