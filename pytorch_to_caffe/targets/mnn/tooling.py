"""MNN as a runtime."""

from __future__ import annotations

from pathlib import Path

from ...runtimes.builtin_forks import interp
from ...runtimes.compiled import Compiled
from ...runtimes.environment import Environment
from ...runtimes.tooling import Tooling


class MnnRuntime(Compiled):
    name = "mnn"
    script = Path(__file__).with_name("worker.py")
    environment = Environment(
        name="mnn",
        title="MNN 3.6.1",
        notice="300 MB on disk; BSD licence",
        folder="mnn-3.6.1",
        variable="PYTORCH_TO_CAFFE_MNN_PYTHON",
        module="MNN",
        conda=("python 3.11.*", "pip"),
        pip=("numpy==1.26.4",),
        wheel="MNN==3.6.1",  # exactly this release, because the worker calls a private function
    )


TOOLING = Tooling([MnnRuntime], layers={"Interp": interp}, schema="mnn")
