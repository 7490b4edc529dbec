"""Runs a net in real Caffe. Caffe's own Python runs this script, and may be as old as 3.6."""

from typing import Any

import caffe


def load(prototxt: str, caffemodel: str) -> Any:
    net = caffe.Net(prototxt, caffe.TEST, weights=caffemodel)

    def run(inputs: Any, wanted: Any) -> Any:
        for name, array in inputs.items():
            if array.ndim:
                net.blobs[name].reshape(*array.shape)
            net.blobs[name].data[...] = array
        net.forward()
        return {name: net.blobs[name].data for name, _, _ in wanted}

    return run
