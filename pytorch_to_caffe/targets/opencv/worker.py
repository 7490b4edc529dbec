"""Runs a net in OpenCV, inside a worker process."""

from typing import Any

import cv2
import numpy as np


def load(prototxt: str, caffemodel: str, fuse: bool = True) -> Any:
    net = cv2.dnn.readNetFromCaffe(prototxt, caffemodel)
    net.enableFusion(fuse)

    def run(inputs: Any, wanted: Any) -> Any:
        for name, array in inputs.items():
            # Unwrapped, an array of rank 3 would be taken for an image with channels.
            net.setInput(cv2.Mat(np.atleast_1d(array), wrap_channels=False), name)
        known = set(net.getLayerNames())  # it renames a Convolution after its top
        tops = net.forwardAndRetrieve([by if by in known else name for name, by, _ in wanted])
        return {name: tops[n][place] for n, (name, _, place) in enumerate(wanted)}

    return run
