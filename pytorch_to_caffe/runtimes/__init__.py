"""Things that run a saved net: the built-in runner, real Caffe, a target's tools, or dumps."""

from .dumps import Dumps
from .install import caffe_home, environments, install_caffe, install_runtime
from .real_caffe import Caffe
from .registry import RUNTIMES, default_runtime, load
from .runtime import Blobs, Files, RunError, Runtime

__all__ = [
    "RUNTIMES",
    "Blobs",
    "Caffe",
    "Dumps",
    "Files",
    "RunError",
    "Runtime",
    "caffe_home",
    "default_runtime",
    "environments",
    "install_caffe",
    "install_runtime",
    "load",
]
