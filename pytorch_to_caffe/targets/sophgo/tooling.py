"""TPU-MLIR as a runtime."""

from __future__ import annotations

from pathlib import Path

from ...runtimes.builtin_forks import interp, upsample
from ...runtimes.compiled import Compiled
from ...runtimes.environment import Environment
from ...runtimes.tooling import Tooling


def _use_own_system_libraries(home: Path) -> None:
    """The wheel bundles Ubuntu 22.04's C and C++ libraries, and they crash on other systems."""
    bundled = home / "lib/python3.10/site-packages/tpu_mlir/lib/third_party"
    for name in ("libc.so.6", "libm.so.6", "libpthread.so.0", "libstdc++.so.6", "libomp.so.5"):
        (bundled / name).unlink(missing_ok=True)
    (bundled / "libstdc++.so.6").symlink_to(home / "lib" / "libstdc++.so.6")
    (bundled / "libomp.so.5").symlink_to(home / "lib" / "libomp.so")


TPU_MLIR = Environment(
    name="sophgo",
    title="TPU-MLIR 1.30.2",
    notice="2.8 GB on disk; BSD licence",
    folder="tpu-mlir-1.30.2",
    variable="PYTORCH_TO_CAFFE_SOPHGO_PYTHON",
    module="tpu_mlir",
    conda=("python 3.10.*", "pip", "pytorch-cpu 2.10.*", "numpy 1.24.*", "setuptools <80"),
    pip=(
        *("numpy==1.24.*", "scipy==1.11.1", "protobuf==3.20.3", "onnx==1.14.1"),
        *("Pillow==10.0.0", "opencv-python-headless==4.8.0.74", "scikit-image==0.21.0"),
        *("scikit-learn==1.6.1", "pandas==2.0.3", "plotly==5.15.0", "flatbuffers==24.12.23"),
        *("graphviz", "tqdm", "six", "psutil"),
    ),
    wheel="tpu-mlir==1.30.2",
    repair=_use_own_system_libraries,
)


class SophgoRuntime(Compiled):
    name = "sophgo"
    script = Path(__file__).with_name("worker.py")
    environment = TPU_MLIR


TOOLING = Tooling([SophgoRuntime], layers={"Interp": interp, "Upsample": upsample}, schema="sophgo")
