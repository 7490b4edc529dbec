"""Takes a trained ResNet-18 to a device file with a deployment's own script, and measures INT8.

python -m sweeps.device_files rknn CALIBRATION_IMAGES TEST_IMAGES
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes
from pytorch_to_caffe.targets import find_target

IMAGENET = p2c.Preprocess(
    1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), resize=256, crop=224
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("toolchain", choices=["rknn", "sophgo"])
    parser.add_argument("calibration", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--folder", type=Path, help="keep the deployment there")
    options = parser.parse_args()
    target = find_target(options.toolchain)
    runtimes.install_runtime(target.name, show_progress=sys.stderr.isatty())
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    deployment = p2c.deploy(
        model,
        torch.randn(1, 3, 224, 224),
        target=target,
        preprocess=IMAGENET,
        calibration=options.calibration,
    )
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary, "resnet18")
        deployment.save(folder)
        before, bundler = set(folder.iterdir()), target.bundler()
        command = [bundler.environment.python, folder / bundler.script.name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        for made in set(folder.iterdir()) - before:
            print(f"{made.name}: {made.stat().st_size:,} bytes", flush=True)
    print(deployment.simulate_int8(samples=options.test))


if __name__ == "__main__":
    main()
