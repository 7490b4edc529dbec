"""Puts the data layers that Xilinx's quantizer needs in place of a net's inputs."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from caffe_proto import Net, load_schema

from ...diagnostics import ExportError

PHASES = ("TRAIN", "TEST")  # the quantizer calibrates in the first, and tests in the second

Layer = dict[str, Any]  # the fields of a LayerParameter
Source = Callable[[str, str], list[Layer]]
"""Gives the layers that write an input's values, from the input's name and a name for their top."""


def image_shape(net: Net) -> tuple[int, ...]:
    """The channels, height and width of the images that the net takes."""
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
    return Net(with_data_layers(net.message, net.inputs, lambda *_: [layer]), net.weights)


def main_input(names: Collection[str]) -> str:
    """The input for the quantizer's flag ``-input_blob``. A blob named ``data`` must be the one."""
    return "data" if "data" in names else next(iter(names))


def with_data_layers(
    message: Any, shapes: Mapping[str, Sequence[int]], source: Source, rounded: bool = True
) -> Any:
    """A copy of a ``NetParameter``, in which data layers write the inputs in each phase.

    The quantizer leaves a layer out of the deploy files if it is included in one phase. It gives
    only the main input an Input layer and a rounding node, so the others bring their own.
    """
    if len(shapes) > 1 and not hasattr(message.layer[0], "fixed_param"):  # read as stock Caffe
        message = load_schema("xilinx").NetParameter.FromString(message.SerializeToString())
    fed = copy.deepcopy(message)
    for field in ("input", "input_dim", "input_shape", "layer"):
        fed.ClearField(field)

    def add_twins(layers: list[Layer]) -> None:
        for phase, layer in itertools.product(PHASES, layers):
            fed.layer.add(**layer, include=[{"phase": phase}])

    main = main_input(shapes)
    for name, shape in shapes.items():
        if name != main:
            fed.layer.add(
                name=name, type="Input", top=[name], input_param={"shape": [{"dim": shape}]}
            )
            add_twins([*source(name, f"{name}/fed"), *_overwrite(name, f"{name}/fed")])
            if rounded:
                node = {"name": f"{name}_fixed", "bottom": [name], "top": [name]}
                fed.layer.add(**node, type="FixedNeuron", fixed_param={"follow_data_layer": True})
    add_twins(source(main, main))  # the quantizer takes the last data layer for the input
    for layer in message.layer:
        if layer.type != "Input":
            fed.layer.append(layer)
        if not layer.top:  # the quantizer crashes when it dumps a Silence
            fed.layer[-1].exclude.add(phase="TEST")
    return fed


def _overwrite(blob: str, values: str) -> list[Layer]:
    clear = {"name": f"{blob}/clear", "type": "Power", "power_param": {"scale": 0}}
    fill = {"name": f"{blob}/fill", "type": "Bias", "bias_param": {"axis": 0}}
    return [
        clear | {"bottom": [blob], "top": [blob]},
        fill | {"bottom": [blob, values], "top": [blob]},
    ]
