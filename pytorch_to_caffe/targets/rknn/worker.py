"""Runs a net in RKNN-Toolkit2's simulator, inside a worker process."""

import runpy
from pathlib import Path
from typing import Any

# The script that users get, so that what is verified is what they build.
script = runpy.run_path(str(Path(__file__).with_name("make_rknn.py")))


def load(prototxt: str, caffemodel: str, chip: str = "rk3588", calibration: Any = None) -> Any:
    rknn = script["build"](prototxt, caffemodel, chip, calibration)
    script["checked"](rknn.init_runtime)  # with no target, this is the simulator

    def run(inputs: Any, wanted: Any) -> Any:
        outputs = rknn.inference(list(inputs.values()), data_format=["nchw"] * len(inputs))
        if len(outputs) != len(wanted):
            raise RuntimeError(f"it gave {len(outputs)} outputs, and the net has {len(wanted)}")
        return {blob: outputs[n] for n, (blob, _, _) in enumerate(wanted)}  # they have no names

    return run
