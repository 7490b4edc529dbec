"""Gives a prototxt random weights in real Caffe, and runs it. Caffe's own Python runs this script.

Arguments: the prototxt, and a folder for ``net.caffemodel`` and for every blob in ``blobs.npz``.
"""

import sys

import caffe
import numpy as np

prototxt, folder = sys.argv[1:]
net, random = caffe.Net(prototxt, caffe.TEST), np.random.RandomState(0)
for layer in net.layers:
    for blob in layer.blobs:
        size = (2 / np.prod(blob.data.shape[1:])) ** 0.5 if blob.data.ndim > 1 else 0.3
        low = 0.5 if layer.type in ("BatchNorm", "Scale") else -1.7 * size
        blob.data[...] = random.uniform(low, max(1.7 * size, 3 * low), blob.data.shape)
net.save(folder + "/net.caffemodel")
inputs = {name: random.randn(*net.blobs[name].data.shape).astype("f4") for name in net.inputs}
net.forward(**inputs)
np.savez(
    folder + "/blobs.npz", **dict(inputs, **{name: net.blobs[name].data for name in net.outputs})
)
