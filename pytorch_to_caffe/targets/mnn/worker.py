"""Converts a net and runs it in MNN, inside a worker process.

MNN's ``mnnconvert`` command and the package ``MNN.tools`` install a library and upload facts about
the machine and the model. So neither is ever imported: this calls the native converter beneath.
"""

# mypy: disable-error-code="import-not-found"
import tempfile
from pathlib import Path
from typing import Any

import _tools
import MNN
import numpy as np

expr = MNN.expr
WINOGRAD_MEMORY_LEVEL = 3  # of MNN's HintMode


def convert(prototxt: str, caffemodel: str, output: Path) -> None:
    files = "--prototxt", prototxt, "--modelFile", caffemodel, "--MNNModel", str(output)
    _tools.mnnconvert(["mnnconvert", "-f", "CAFFE", *files])
    if not output.exists():  # its only sign of failure
        raise RuntimeError("the converter refused it")


def load(prototxt: str, caffemodel: str) -> Any:
    folder = tempfile.TemporaryDirectory()
    convert(prototxt, caffemodel, Path(folder.name, "net.mnn"))

    def run(inputs: Any, wanted: Any) -> Any:
        file = str(Path(folder.name, "net.mnn"))
        # An output has the name of its blob, or of its layer if the converter replaced that.
        known = expr.load_as_dict(file)
        names = {blob: name for blob, layer, _ in wanted for name in (layer, blob) if name in known}
        # Winograd convolutions round so coarsely that they would hide a fault of the net.
        manager = MNN.nn.create_runtime_manager(({"numThread": 1},))
        manager.set_hint(WINOGRAD_MEMORY_LEVEL, 0)
        module = MNN.nn.load_module_from_file(
            file, list(inputs), list(names.values()), runtime_manager=manager
        )
        fed = [expr.const(x, list(x.shape), expr.NCHW) for x in inputs.values()]
        outputs = module.forward([expr.convert(x, expr.NC4HW4) for x in fed])
        if len(outputs) != len(names):
            raise RuntimeError("the converted net gave no result")
        plain = [expr.convert(output, expr.NCHW) for output in outputs]
        return {blob: np.array(plain[n].read()) for n, blob in enumerate(names)}

    return run
