"""Installs the tool of a runtime, by name."""

from __future__ import annotations

from pathlib import Path

from ..diagnostics import VerificationError
from .environment import Environment
from .real_caffe import CAFFE
from .registry import RUNTIMES


def environments() -> dict[str, Environment]:
    """The tools that ``install_runtime`` knows."""
    found = (runtime.environment for runtime in RUNTIMES.values())
    return {environment.name: environment for environment in found if environment}


def install_runtime(name: str, show_progress: bool = False) -> Path:
    """Install a runtime's tool into an environment of its own, and return that folder."""
    known = environments()
    if name not in known:
        raise VerificationError(f"Cannot install {name!r}. Choose one of: {', '.join(known)}.")
    return known[name].install(show_progress)


def caffe_home() -> Path:
    return CAFFE.home


def install_caffe(show_progress: bool = False) -> Path:
    """Install BVLC Caffe 1.0 unless it is there, and return its folder. It downloads 460 MB."""
    return CAFFE.install(show_progress)


def caffe_python() -> Path:
    return CAFFE.python
