"""Makes a .rknn file of each net in this folder. Run it with the Python that has RKNN-Toolkit2.

device.json names the chip, and gives each net's arguments for RKNN.config. A net is quantised to
INT8 if calibration/STEM holds samples for it, as .npz files with one array for each input.
Otherwise it stays in float16. Some chips have only one of the two.
"""

# mypy: disable-error-code="import-not-found"
import argparse
import contextlib
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rknn.api import RKNN


def build(
    prototxt: Any,
    caffemodel: Any,
    chip: str,
    calibration: Any,
    cpu_operators: Any = None,
    **config: Any,
) -> Any:
    """Load and build one net, and return the toolkit's object for it.

    ``cpu_operators`` are all that the chip's runtime has. None means that it has every one.
    """
    prototxt, caffemodel = Path(prototxt).resolve(), Path(caffemodel).resolve()
    rknn = RKNN(verbose=cpu_operators is not None)  # only then does it log where an operator runs
    checked(rknn.config, target_platform=chip, **config)
    with tempfile.TemporaryDirectory() as folder:
        dataset = write_dataset(Path(calibration), Path(folder)) if calibration else None
        with working_in(folder):  # a verbose toolkit leaves files there
            log = checked(rknn.load_caffe, str(prototxt), str(caffemodel))
            check_nothing_skipped(log, prototxt.read_text(encoding="utf-8"))
            log = checked(rknn.build, do_quantization=bool(dataset), dataset=dataset)
    if cpu_operators is not None:
        check_cpu_operators(log, chip, cpu_operators)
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


def check_cpu_operators(log: str, chip: str, known: Any) -> None:
    """The toolkit builds a net that needs operators which the board lacks. It would not load."""
    rows = re.findall(r"\] \d+ +(\w+) +\w+ +(CPU|NPU) .* (\S+) *$", log, re.MULTILINE)
    if not rows:
        raise RuntimeError("the toolkit's log does not say where the operators run")
    lacking = [
        name
        for operator, unit, name in rows
        if unit == "CPU"
        and re.sub(r"^ex|13$", "", operator) not in [*known, "InputOperator", "OutputOperator"]
    ]
    if lacking:
        raise RuntimeError(
            f"the {chip} cannot run {', '.join(lacking)}. Deploy with -t rknn:chip={chip}. If you "
            "did, end the model before that layer"
        )


def checked(step: Any, *args: Any, **options: Any) -> str:
    """Run one step of the toolkit, and return its log."""
    with collected_output() as lines:
        status = step(*args, **options)
    if status:
        errors = [line for line in lines if line.startswith("E ")]
        raise RuntimeError(" ".join(errors) or f"{step.__name__} failed")
    return "\n".join(lines)


@contextlib.contextmanager
def working_in(folder: str) -> Any:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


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
            print(re.sub(r"(?m)^D .*\n", "", text), end="", file=sys.stderr, flush=True)


def main() -> None:
    here = Path(__file__).resolve().parent
    device = json.loads((here / "device.json").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--chip", default=device["chip"], choices=device["chips"], help="default: %(default)s"
    )
    parser.add_argument("--float", action="store_true", help="keep float16, and do not quantise")
    options = parser.parse_args()
    chip, has = options.chip, device["chips"][options.chip]
    if platform.machine() == "aarch64":
        parser.error("the toolkit for ARM64 cannot load Caffe files. Run this on x86-64")
    if options.float and not has["float16"]:
        parser.error(f"the {chip} runs only INT8. Leave out --float")
    for stem, config in device["nets"].items():
        samples = here / "calibration" / stem
        quantise = has["int8"] and not options.float and any(samples.glob("*.npz"))
        if not (quantise or has["float16"]):
            parser.error(f"the {chip} runs only INT8. Deploy again with calibration data")
        files = here / f"{stem}.prototxt", here / f"{stem}.caffemodel"
        calibration = samples if quantise else None
        try:
            rknn = build(*files, chip, calibration, has["cpu_operators"], **config)
            checked(rknn.export_rknn, str(here / f"{stem}.rknn"))
        except RuntimeError as error:
            sys.exit(f"Cannot make {stem}.rknn: {error}.")
        print(f"Wrote {stem}.rknn for {chip}, in {'INT8' if quantise else 'float16'}.")


if __name__ == "__main__":
    main()
