"""Runs every net of a folder in OpenVINO 2024, as `pytorch-to-caffe probe` asks of a tool.

    python probe_openvino.py FOLDER

It needs OpenVINO's own environment, and nothing of pytorch_to_caffe. See docs/targets/own.md.
"""

import os
import sys
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # it is on by default
os.environ["CI"] = "true"  # the same, for older releases of its telemetry

import numpy as np
import openvino
from openvino.tools.mo import convert_model


def run(prototxt, data):
    caffemodel = prototxt.with_suffix(".caffemodel")
    model = convert_model(
        str(caffemodel), input_proto=str(prototxt), framework="caffe", compress_to_fp16=False
    )
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled(data)["out"]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for prototxt in sorted(folder.glob("*.prototxt")):
        try:
            np.save(
                folder / "results" / prototxt.stem, run(prototxt, np.load(folder / "input.npy"))
            )
        except Exception as error:
            print(f"{prototxt.stem} is refused: {str(error).strip().splitlines()[0][:150]}")
