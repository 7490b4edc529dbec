"""Makes a .rknn file of each net in this folder. Run it with the Python that has RKNN-Toolkit2.

device.json names the chip, and gives each net's arguments for RKNN.config. A net is quantised to
INT8 if calibration/STEM holds samples for it, as .npz files with one array for each input.
Otherwise it stays in float16.
"""

# mypy: disable-error-code="import-not-found"
import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rknn.api import RKNN


def build(prototxt: Any, caffemodel: Any, chip: str, calibration: Any, **config: Any) -> Any:
    """Load and build one net, and return the toolkit's object for it."""
    rknn = RKNN()
    checked(rknn.config, target_platform=chip, **config)
    log = checked(rknn.load_caffe, str(prototxt), str(caffemodel))
    check_nothing_skipped(log, Path(prototxt).read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_dataset(Path(calibration), Path(folder)) if calibration else None
        checked(rknn.build, do_quantization=bool(dataset), dataset=dataset)
    return rknn


def write_dataset(calibration: Path, folder: Path) -> str:
    """The toolkit wants a text file with one line for each sample, and a .npy for each input."""
    lines = []
    for number, path in enumerate(sorted(calibration.glob("*.npz"))):
        with np.load(path) as sample:
            names = [f"{number}_{place}.npy" for place in range(len(sample.files))]
            for place, key in enumerate(sample.files):
                np.save(folder / names[place], sample[key])
        lines.append(" ".join(names) + "\n")
    (folder / "dataset.txt").write_text("".join(lines))
    return str(folder / "dataset.txt")


def check_nothing_skipped(log: str, prototxt: str) -> None:
    """The toolkit reports success after it skips a layer that it lacks. Only its log tells."""
    harmless = re.findall(r'name: "(.*)"\s+type: "Silence"', prototxt)  # they compute nothing
    for layer in re.findall(r"OP in Layer (.*) Current not support", log):
        if layer not in harmless:
            raise RuntimeError(f"the toolkit does not support the layer {layer!r}, and skips it")


def checked(step: Any, *args: Any, **options: Any) -> str:
    """Run one step of the toolkit, and return its log."""
    with collected_output() as lines:
        status = step(*args, **options)
    if status:
        errors = [line for line in lines if line.startswith("E ")]
        raise RuntimeError(" ".join(errors) or f"{step.__name__} failed")
    return "\n".join(lines)


@contextlib.contextmanager
def collected_output() -> Any:
    """Yield a list that gets the lines printed in the block, by native code too, when it ends."""
    lines: Any = []
    originals = os.dup(1), os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, original in enumerate(originals, 1):
                os.dup2(original, number)
                os.close(original)
            file.seek(0)
            text = re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace"))
            lines += text.splitlines()
            print(text, end="", file=sys.stderr, flush=True)


def main() -> None:
    here = Path(__file__).resolve().parent
    device = json.loads((here / "device.json").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default=device["chip"], help="default: %(default)s")
    parser.add_argument("--float", action="store_true", help="keep float16, and do not quantise")
    options = parser.parse_args()
    for stem, config in device["nets"].items():
        samples = here / "calibration" / stem
        quantise = not options.float and any(samples.glob("*.npz"))
        files = here / f"{stem}.prototxt", here / f"{stem}.caffemodel"
        rknn = build(*files, options.chip, samples if quantise else None, **config)
        checked(rknn.export_rknn, str(here / f"{stem}.rknn"))
        print(f"Wrote {stem}.rknn for {options.chip}, in {'INT8' if quantise else 'float16'}.")


if __name__ == "__main__":
    main()
