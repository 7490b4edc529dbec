"""Things that run a saved net: the built-in runner, real Caffe, a target's tools, or dumps."""

from .dumps import Dumps
from .real_caffe import Caffe
from .registry import RUNTIMES, default_runtime, environments, install_runtime, load
from .runtime import Blobs, Files, RunError, Runtime

__all__ = [
    "RUNTIMES",
    "Blobs",
    "Caffe",
    "Dumps",
    "Files",
    "RunError",
    "Runtime",
    "default_runtime",
    "environments",
    "install_runtime",
    "load",
]
