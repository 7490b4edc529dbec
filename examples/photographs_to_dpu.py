"""Takes a ResNet-18 from a checkpoint and images to a program for a KV260, and runs it here.

python examples/photographs_to_dpu.py [FOLDER] [SIZE]
"""

import shlex
import subprocess
import sys
from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image
from torchvision.models import ResNet18_Weights

from pytorch_to_caffe.cli import main

folder = Path(sys.argv[1] if sys.argv[1:] else "out")
size = int(sys.argv[2]) if sys.argv[2:] else 224
checkpoint, images = folder / "resnet18.pth", folder / "images"
images.mkdir(parents=True, exist_ok=True)

# You would bring these two. Here the images are parts of scikit-image's sample images.
torch.save(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict(), checkpoint)
for name in ("astronaut", "chelsea", "coffee", "rocket"):
    image = Image.fromarray(getattr(skimage.data, name)())
    for part in range(12):
        left, top = (part % 4) * image.width // 12, (part // 4) * image.height // 8
        box = left, top, left + image.width * 3 // 4, top + image.height * 3 // 4
        image.crop(box).save(images / f"{name}_{part}.jpg")

words = [
    *("deploy", "torchvision.models:resnet18", "--weights", str(checkpoint)),
    *("--input", f"1x3x{size}x{size}", "--target", "dpu:board=kv260,vitis_ai=3.5"),
    *("--scale", "1/255", "--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225"),
    *("--calibration", str(images), "--task", "classify:top=1", "-o", str(folder / "dpu")),
]
print("$ pytorch-to-caffe", shlex.join(words), flush=True)
if status := main(words):
    sys.exit(status)

Image.fromarray(skimage.data.chelsea()).save(folder / "cat.ppm")
(folder / "classes.txt").write_text("\n".join(ResNet18_Weights.DEFAULT.meta["categories"]), "utf-8")
for command in "make --silent -C dpu pc", "dpu/app --names classes.txt cat.ppm":
    print("$", command, flush=True)
    print(subprocess.check_output(command.split(), cwd=folder, text=True), end="")
