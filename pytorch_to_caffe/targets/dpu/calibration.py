"""The prototxt from which Xilinx's quantizer reads its calibration images."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from caffe_proto import Net

from ...diagnostics import ExportError


def with_image_source(
    net: Net, source: str, root_folder: str, batch_size: int, mean: Sequence[float], scale: float
) -> Net:
    """The same net, fed by an ImageData layer in place of its input."""
    shapes = list(net.inputs.values())
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (1, 3):
        raise ExportError(
            f"ImageData feeds one input with 1 or 3 channels, and this net takes {shapes}. "
            "Write the data layer for it yourself."
        )
    ((name, (_, channels, height, width)),) = net.inputs.items()
    if len(mean) not in (0, 1, channels):
        raise ExportError(
            f"mean has {len(mean)} values. Give one, or one for each of {channels} channels."
        )
    message = copy.deepcopy(net.message)
    for field in ("input", "input_dim", "layer"):
        message.ClearField(field)
    message.layer.add(
        name=name,
        type="ImageData",
        top=[name, f"{name}_label"],
        include=[{"phase": "TRAIN"}],  # the phase that the quantizer calibrates in
        transform_param={"mirror": False, "mean_value": mean, "scale": scale},
        image_data_param={
            "source": source,
            "root_folder": root_folder and root_folder.rstrip("/") + "/",
            "batch_size": batch_size,
            "shuffle": False,
            "new_height": height,
            "new_width": width,
            "is_color": channels == 3,
        },
    )
    message.layer.extend(layer for layer in net.message.layer if layer.type != "Input")
    return Net(message, net.weights)
