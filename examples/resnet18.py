"""Exports a pretrained ResNet-18 with the classic calls, and proves the files right in real Caffe.

python examples/resnet18.py [FOLDER]
"""

import json
import sys
from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image

import pytorch_to_caffe as p2c
from pytorch_to_caffe import runtimes

folder = Path(sys.argv[1] if sys.argv[1:] else "out")
folder.mkdir(parents=True, exist_ok=True)
prototxt, caffemodel = folder / "resnet18.prototxt", folder / "resnet18.caffemodel"

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
result = p2c.trans_net(model, torch.randn(1, 3, 224, 224), "resnet18")
p2c.save_prototxt(prototxt)
p2c.save_caffemodel(caffemodel)
(folder / "resnet18.names.json").write_text(json.dumps(p2c.torch_to_caffe_names, indent=2))
print(f"Wrote {prototxt}, {caffemodel} and the name map.")

runtimes.install_runtime("caffe", show_progress=sys.stderr.isatty())
print(result.verify("caffe", files=(prototxt, caffemodel)))

prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
cat = prepare(Image.fromarray(skimage.data.chelsea()))[None]
caffe = runtimes.load("caffe", runtimes.Files(prototxt, caffemodel))
(scores,) = caffe.run({"blob1": cat.numpy()}, result.output_names).values()

describe = timm.data.ImageNetInfo().index_to_description
top_five = {
    "PyTorch": model(cat)[0].topk(5).indices,
    "Caffe": torch.tensor(scores[0]).topk(5).indices,
}
for runtime, classes in top_five.items():
    print(f"{runtime:8}", ", ".join(describe(int(index)).split(",")[0] for index in classes))
if not torch.equal(*top_five.values()):
    sys.exit("The top five differ.")
