"""Runs ``vai_q_caffe`` on tensors, and reads what it writes."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_encoding, text_format

from caffe_proto import Array, Net, load_schema, prototxt_text
from caffe_proto.writer import caffemodel_chunks

from .data_layers import Layer, main_input, with_data_layers
from .dumps import file_stem, read_text_dump
from .programs import QUANTIZER


@dataclass(frozen=True)
class Quantized:
    """What one run of the quantizer left in its folder."""

    folder: Path
    warnings: Sequence[str] = ()

    @property
    def adjustments(self) -> list[str]:
        """Where it moved a position to suit the hardware. Its other warnings come for any net."""
        return [warning for warning in self.warnings if "adjust the fix position" in warning]

    @property
    def deploy_files(self) -> tuple[Path, Path]:
        results = self.folder / "quantize_results"
        return results / "deploy.prototxt", results / "deploy.caffemodel"

    @functools.cached_property
    def writers(self) -> dict[str, str]:
        """The last layer to write each blob. Folding removes some blobs, and renames writers."""
        text = (self.folder / "quantize_results/quantize_train_test.prototxt").read_text("utf-8")
        net = text_format.Parse(text, load_schema().NetParameter(), allow_unknown_field=True)
        return {layer.top[0]: layer.name for layer in net.layer if layer.top}

    def blob(self, name: str) -> Array:
        return read_text_dump(self.folder / "dump_gpu" / f"{file_stem(self.writers[name])}.txt")


def quantize(
    message: Any,
    caffemodel: Path,
    inputs: Mapping[str, Array],
    folder: Path,
    rounded: bool = True,
    level: int = 3,
) -> Quantized:
    """Calibrate a net on these inputs in a new folder, and then run it on them.

    Without ``rounded``, the quantizer folds the net as always, but leaves every layer in float.
    ``level`` is its ``DECENT_DEBUG``, which chooses the form of the dumps.
    """
    shapes = {name: x.shape for name, x in inputs.items()}
    fed = with_data_layers(
        message, shapes, lambda name, top: _tensor_source(name, top, shapes[name]), rounded
    )
    values = {f"{name}/values": [x] for name, x in inputs.items()}
    sources = Net(type(message)(layer=[{"name": name, "type": "Bias"} for name in values]), values)
    folder.mkdir()
    (folder / "float.prototxt").write_text(prototxt_text(fed), "utf-8")
    # The quantizer folds by the caffemodel's own list of layers, so that stays as it is. Bytes
    # after the end of a protobuf message add to it.
    with Path(shutil.copyfile(caffemodel, folder / "float.caffemodel")).open("ab") as file:
        file.writelines(caffemodel_chunks(sources))
    flags = "quantize -model float.prototxt -weights float.caffemodel -calib_iter 1"
    arguments = [*flags.split(), "-auto_test", "-test_iter", "1", "-input_blob", main_input(inputs)]
    if not rounded:
        names = (text_encoding.CEscape(layer.name, False) for layer in fed.layer)
        lines = (f'ignore_layer: "{name}"\n' for name in names)
        (folder / "ignored.prototxt").write_text("".join(lines), "utf-8")
        arguments += ["-ignore_layers_file", "ignored.prototxt"]
    last_written, _ = Quantized(folder).deploy_files
    return Quantized(
        folder, QUANTIZER.run(arguments, folder, last_written, DECENT_DEBUG=str(level))
    )


def _tensor_source(name: str, top: str, shape: tuple[int, ...]) -> list[Layer]:
    """Data layers that give the tensor which the caffemodel holds for ``NAME/values``.

    A Bias layer on zeros needs no file of its own. The quantizer takes the Power after it for a
    data layer.
    """
    zeros, values = f"{name}/zeros", f"{name}/values"
    size, whole = {"shape": [{"dim": shape}]}, {"axis": 0, "num_axes": -1}
    return [
        {"name": zeros, "type": "Input", "top": [zeros], "input_param": size},
        {"name": values, "type": "Bias", "bottom": [zeros], "top": [values], "bias_param": whole},
        {"name": top, "type": "Power", "bottom": [values], "top": [top]},
    ]
