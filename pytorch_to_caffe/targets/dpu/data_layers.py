"""Puts the data layers that Xilinx's quantizer needs in place of a net's inputs."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from caffe_proto import Net

from ...diagnostics import ExportError

PHASES = ("TRAIN", "TEST")  # the quantizer calibrates in the first, and tests in the second


def image_shape(net: Net) -> tuple[int, ...]:
    """The channels, height and width of the pictures that the net takes."""
    shapes = list(net.inputs.values())
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (1, 3):
        raise ExportError(
            f"ImageData feeds one input with 1 or 3 channels, and this net takes {shapes}. "
            "Write the data layer for it yourself."
        )
    return shapes[0][1:]


def with_image_source(
    net: Net, source: str, root_folder: str, batch_size: int, mean: Sequence[float], scale: float
) -> Net:
    """The same net, fed by an ImageData layer in place of its input."""
    (channels, height, width), (name,) = image_shape(net), net.inputs
    if len(mean) not in (0, 1, channels):
        raise ExportError(
            f"mean has {len(mean)} values. Give one, or one for each of {channels} channels."
        )
    if batch_size < 1 or not scale or not all(map(math.isfinite, [*mean, scale])):
        raise ExportError(
            "Calibration needs a batch size from 1 up, finite means, and a scale other than zero."
        )
    layer = {
        "name": name,
        "type": "ImageData",
        "top": [name, f"{name}_label"],
        "transform_param": {"mirror": False, "mean_value": mean, "scale": scale},
        "image_data_param": {
            "source": source,
            "root_folder": root_folder and root_folder.rstrip("/") + "/",
            "batch_size": batch_size,
            "shuffle": False,
            "new_height": height,
            "new_width": width,
            "is_color": channels == 3,
        },
    }
    return Net(with_data_layers(net.message, [layer]), net.weights)


def with_data_layers(message: Any, layers: Sequence[dict[str, Any]]) -> Any:
    """A copy of a ``NetParameter``, with these layers in place of its inputs in each phase.

    The quantizer leaves a layer out of the deploy files only if it is included in one phase.
    """
    fed = copy.deepcopy(message)
    for field in ("input", "input_dim", "input_shape", "layer"):
        fed.ClearField(field)
    for phase in PHASES:
        for layer in layers:
            fed.layer.add(**layer, include=[{"phase": phase}])
    for layer in message.layer:
        if layer.type != "Input":
            fed.layer.append(layer)
        if not layer.top:  # the quantizer crashes when it dumps a Silence
            fed.layer[-1].exclude.add(phase="TEST")
    return fed
