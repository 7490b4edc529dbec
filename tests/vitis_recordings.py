"""What the real ``vai_q_caffe`` 1.2.5 made of small nets. sweeps/vitis_record.py records it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from caffe_proto import Net, load_schema, read_prototxt

FOLDER = Path(__file__).parent / "fixtures" / "vitis"
_POSITIONS = json.loads((FOLDER / "positions.json").read_text())
NAMES = list(_POSITIONS)


@dataclass(frozen=True)
class Recording:
    rule: str
    """What the net is there to show."""
    net: Net
    """In float, as the quantizer got it. Its input is ``data``."""
    method: int
    calibration: np.ndarray
    """Batches of two, as (batches, 2, C, H, W)."""
    input: np.ndarray
    """The batch that was tested, before it is truncated."""
    nodes: dict
    """For each blob with a rounding node: the layer before the node, and the position in tests."""
    blobs: dict
    """Each blob's final value in the test, to six digits."""
    rounded: dict
    """Each layer's folded and rounded weights, as the test uses them."""
    deployed: dict
    """Each layer's positions after adjustment: bottoms, tops, weights, bias. Some have none."""
    warnings: list
    """The adjustments, in the quantizer's words."""


def recording(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        arrays = dict(file)
    weights, blobs = {"float": {}, "rounded": {}}, {}
    for key, array in arrays.items():
        kind, _, rest = key.partition("/")
        if kind == "blob":
            blobs[rest] = array
        elif kind in weights:
            weights[kind].setdefault(rest.partition("/")[0], []).append(array)
    return Recording(
        net=Net(
            read_prototxt(FOLDER / f"{name}.prototxt", load_schema("xilinx")), weights["float"]
        ),
        calibration=arrays["calibration"],
        input=arrays["input"],
        blobs=blobs,
        rounded=weights["rounded"],
        **_POSITIONS[name],
    )
