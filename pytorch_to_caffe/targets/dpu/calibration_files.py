"""The files from which Xilinx's quantizer calibrates a deployment's net."""

from __future__ import annotations

import math
from pathlib import Path

from caffe_proto import Array, Net, write_net

from ...data.samples import Samples
from ..bundle import BundledNet
from ..images import write_images
from .data_layers import Layer, with_data_layers, with_image_source


def write_calibration(net: BundledNet, folder: Path) -> int:
    """Write the net's calibration data and the prototxt that reads it. Returns the batches."""
    fed, batches = _fed(net, folder)
    write_net(fed, folder / f"{net.stem}.calibration.prototxt")
    return batches


def _fed(net: BundledNet, folder: Path) -> tuple[Net, int]:
    """Write a net's calibration data. Returns the net that reads it, and the number of batches."""
    data = Path("calibration", net.stem)
    listing = (data / "list.txt").as_posix()
    batch_size = next(iter(net.inputs.values()))[0]
    if (stated := net.normalization) and (net.images or not net.tensors):
        fed = with_image_source(net.net, listing, "", batch_size, stated.mean, stated.scale[0])
        count = _write_images(net.images, folder, data) if net.images else 0
        return fed, math.ceil(count / batch_size)

    def source(name: str, top: str) -> list[Layer]:
        dataset = f"input{list(net.inputs).index(name)}"  # a blob's name may not suit HDF5
        reading = {"source": listing, "batch_size": net.inputs[name][0]}
        # The quantizer copies a transform to the deploy files, where a program looks it up.
        transform = {"mean_value": stated.mean, "scale": stated.scale[0]} if stated else None
        return [
            {"name": dataset, "type": "HDF5Data", "top": [dataset], "hdf5_data_param": reading},
            {"name": top, "type": "Power", "bottom": [dataset], "top": [top]}
            | {"transform_param": transform},
        ]

    fed = Net(with_data_layers(net.net.message, net.inputs, source), net.net.weights)
    return fed, _write_tensors(net.tensors(), folder, data) if net.tensors else 0


def _write_images(images: Samples, folder: Path, data: Path) -> int:
    paths = write_images(images, folder, data)
    (folder / data / "list.txt").write_bytes("".join(f"{path} 0\n" for path in paths).encode())
    return len(paths)


def _write_tensors(inputs: list[Array], folder: Path, data: Path) -> int:
    """One file for each batch, as the quantizer holds a whole file in memory."""
    import h5py

    (folder / data).mkdir(parents=True)
    paths = [(data / f"{number:05}.h5").as_posix() for number in range(len(inputs[0]))]
    for path, *batch in zip(paths, *inputs, strict=True):
        with h5py.File(folder / path, "w") as file:
            for number, tensor in enumerate(batch):
                file.create_dataset(f"input{number}", data=tensor, dtype="<f4", track_times=False)
    (folder / data / "list.txt").write_bytes("".join(f"{path}\n" for path in paths).encode())
    return len(paths)
