"""Records what Xilinx's own quantizer makes of the nets in vitis_nets.py, for the tests.

python -m sweeps.vitis_record tests/fixtures/vitis

vai_q_caffe must be on PATH. tests/vitis_recordings.py reads the files, and says what they hold.
"""

from __future__ import annotations

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from caffe_proto import load_schema, write_net
from pytorch_to_caffe.targets.dpu.data_layers import with_image_source
from pytorch_to_caffe.targets.dpu.programs import QUANTIZER
from pytorch_to_caffe.targets.dpu.quantizer import Quantized
from pytorch_to_caffe.targets.dpu.steps import read_positions

from .vitis_nets import NETS, Sketch, sketch_of


def quantize_images(sketch: Sketch, folder: Path) -> Quantized:
    """Run the quantizer as a user does: on a calibration prototxt, and images in a list."""
    for listing, batches in (("train", sketch.pixels[:-1]), ("test", sketch.pixels[-1:])):
        names = []
        for number, planes in enumerate(np.concatenate(batches)):
            names.append(f"{listing}{number}.png")
            Image.fromarray(planes[::-1].transpose(1, 2, 0)).save(folder / names[-1])  # as BGR
        (folder / f"{listing}.txt").write_text("".join(f"{name} 0\n" for name in names))
    net = with_image_source(sketch.net, "train.txt", "", 2, [sketch.mean], sketch.scale)
    net.message.layer[1].image_data_param.source = "test.txt"
    write_net(net, folder / "float.prototxt")
    write_net(sketch.net, caffemodel=folder / "float.caffemodel")
    flags = (
        "quantize -model float.prototxt -weights float.caffemodel -auto_test -test_iter 1 "
        f"-calib_iter {len(sketch.pixels) - 1} -method {sketch.method}"
    )
    result, _ = Quantized(folder).deploy_files
    return Quantized(folder, QUANTIZER.run(flags.split(), folder, result, DECENT_DEBUG="3"))


def layers_in(caffemodel: Path):
    return load_schema().NetParameter.FromString(caffemodel.read_bytes()).layer


def record(name: str, destination: Path) -> dict:
    sketch = sketch_of(name)
    inputs = (sketch.pixels - np.float32(sketch.mean)) * np.float32(sketch.scale)
    arrays = {"calibration": inputs[:-1], "input": inputs[-1]}
    for layer, weights in sketch.weights.items():
        arrays |= {f"float/{layer}/{n}": weight for n, weight in enumerate(weights)}
    with tempfile.TemporaryDirectory() as folder:
        quantized = quantize_images(sketch, Path(folder))
        results = Path(folder, "quantize_results")
        arrays |= {f"blob/{blob}": quantized.blob(blob) for blob in quantized.writers}
        for layer in layers_in(results / "deploy.caffemodel"):
            for n, blob in enumerate(layer.blobs if layer.type != "FixedNeuron" else []):
                arrays[f"rounded/{layer.name}/{n}"] = np.float32(blob.data).reshape(blob.shape.dim)
        nodes, before = {}, None
        for layer in layers_in(results / "quantize_train_test.caffemodel"):
            if layer.type == "FixedNeuron":
                nodes[layer.top[0]] = [before, int(layer.blobs[0].data[0])]
            else:
                before = layer.name
        deployed = read_positions(results / "quantize_info.txt")
    (destination / f"{name}.prototxt").write_text("".join(sketch.lines))
    np.savez_compressed(destination / f"{name}.npz", **arrays)
    answers = {"nodes": nodes, "deployed": deployed, "warnings": quantized.adjustments}
    return {"rule": NETS[name].__doc__, "method": sketch.method, **answers}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not QUANTIZER.path:
        parser.error(QUANTIZER.absence)
    text = json.dumps({name: record(name, folder) for name in NETS}, indent=1)
    short_lists = re.sub(r"\[[^][]*\d\s*\]", lambda found: json.dumps(json.loads(found[0])), text)
    (folder / "positions.json").write_text(short_lists + "\n")


if __name__ == "__main__":
    main()
