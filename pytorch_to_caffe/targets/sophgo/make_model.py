"""Makes a .cvimodel or .bmodel of each net in this folder. Run it with the Python of TPU-MLIR.

device.json lists the nets and names the chip. A net is quantised to INT8 if calibration/STEM holds
samples for it, as .npz files with one array for each input. Otherwise it stays in floating point.
"""

# mypy: disable-error-code="import-not-found"
import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tpu_mlir  # it also sets the environment variables that its tools need

TOOLS = Path(tpu_mlir.__file__).parent / "python" / "tools"
CVIMODEL_CHIPS = ("cv180x", "cv181x", "cv182x", "cv183x")


def build(prototxt: Any, caffemodel: Any, chip: str, calibration: Any, folder: Path) -> Path:
    """Compile one net in an empty folder, and return the path of the device file there."""

    def run(tool: str, *arguments: str) -> None:
        command = [sys.executable, str(TOOLS / f"{tool}.py"), *arguments]
        if subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL).returncode:
            raise RuntimeError(f"{tool} failed")

    # The tools put paths into shell commands unquoted, so they only get plain names.
    (folder / "net.prototxt").symlink_to(Path(prototxt).resolve())
    (folder / "net.caffemodel").symlink_to(Path(caffemodel).resolve())
    files = "--model_def=net.prototxt", "--model_data=net.caffemodel"
    run("model_transform", "--model_name=net", *files, "--channel_format=none", "--mlir=net.mlir")
    precision = ["--quantize=BF16" if chip in CVIMODEL_CHIPS else "--quantize=F32"]
    if calibration:
        (folder / "samples").symlink_to(Path(calibration).resolve())
        run("run_calibration", "net.mlir", "--dataset=samples", "-o", "table")
        precision = ["--quantize=INT8", "--calibration_table=table"]
    model = "net.cvimodel" if chip in CVIMODEL_CHIPS else "net.bmodel"
    run("model_deploy", "--mlir=net.mlir", f"--processor={chip}", *precision, f"--model={model}")
    return folder / model


def main() -> None:
    here = Path(__file__).resolve().parent
    device = json.loads((here / "device.json").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default=device["chip"], help="default: %(default)s")
    parser.add_argument("--float", action="store_true", help="do not quantise")
    options = parser.parse_args()
    for stem in device["nets"]:
        samples = here / "calibration" / stem
        quantise = not options.float and any(samples.glob("*.npz"))
        files = here / f"{stem}.prototxt", here / f"{stem}.caffemodel"
        with tempfile.TemporaryDirectory() as folder:
            model = build(*files, options.chip, samples if quantise else None, Path(folder))
            shutil.copyfile(model, here / f"{stem}{model.suffix}")
        precision = "INT8" if quantise else "floating point"
        print(f"Wrote {stem}{model.suffix} for {options.chip}, in {precision}.")


if __name__ == "__main__":
    main()
