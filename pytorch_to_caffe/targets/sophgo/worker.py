"""Runs a net in TPU-MLIR's interpreter, inside a worker process."""

# mypy: disable-error-code="import-not-found"
import os
import runpy
import tempfile
from pathlib import Path
from typing import Any

import tpu_mlir  # noqa: F401  (it puts the modules below on the path)

# isort: split
import pymlir
from transform.CaffeConverter import CaffeConverter
from utils.mlir_shell import mlir_lowering, mlir_opt_for_top

# The script that users get, so that what is simulated is what they build.
script = runpy.run_path(str(Path(__file__).with_name("make_model.py")))


def load(prototxt: str, caffemodel: str, chip: Any = None, calibration: Any = None) -> Any:
    """With a chip, compile the net for it and compute as the chip does. Otherwise use float32."""
    pymlir.set_mem_mode("value_mem")
    module, folder = pymlir.module(), tempfile.TemporaryDirectory()
    os.chdir(folder.name)  # it reads and writes weights in the working folder
    if chip is None:
        CaffeConverter("net", prototxt, caffemodel, [], []).generate_mlir("plain.mlir")
        mlir_opt_for_top("plain.mlir", "net.mlir")
        module.load("net.mlir")
    else:
        script["build"](prototxt, caffemodel, chip, calibration, Path(folder.name))
        # The device file's own simulator is far slower than the interpreter.
        mlir_lowering("net.mlir", "chip.mlir", "INT8", chip, cali_table="table")
        module.load("chip.mlir")

    def run(inputs: Any, wanted: Any) -> Any:
        os.chdir(folder.name)
        for name in module.input_names:
            module.set_tensor(name, inputs[name], inputs[name].shape)
        module.invoke()
        # Its passes rename outputs, but keep them in Caffe's order, which is alphabetical.
        blobs = sorted(blob for blob, _, _ in wanted)
        tensors = [module.get_tensor(name) for name in module.output_names]
        return dict(zip(blobs, tensors, strict=True))

    return run
