"""Exports a PyTorch model to Caffe. The net computes what the model does, or is refused."""

import logging

from . import pytorch_to_caffe
from .api.export import export
from .api.result import Export
from .convert import primitives
from .convert.extend import converter, custom_layer
from .data.preprocess import Preprocess
from .diagnostics import Blocker, ExportError, SaveError, Unsupported, VerificationError
from .pytorch_to_caffe import (
    Rp,
    layer_names,
    log,
    save_caffemodel,
    save_prototxt,
    torch_to_caffe_names,
    trans_net,
)
from .verify import MismatchError, Verification

__all__ = [
    "Blocker",
    "Export",
    "ExportError",
    "MismatchError",
    "Preprocess",
    "Rp",
    "SaveError",
    "Unsupported",
    "Verification",
    "VerificationError",
    "converter",
    "custom_layer",
    "export",
    "layer_names",
    "log",
    "primitives",
    "pytorch_to_caffe",
    "save_caffemodel",
    "save_prototxt",
    "torch_to_caffe_names",
    "trans_net",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
