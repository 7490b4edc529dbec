"""Exports a PyTorch model to Caffe. The net computes what the model does, or is refused."""

import logging
from typing import TYPE_CHECKING

from .diagnostics import Blocker, ExportError, SaveError, Unsupported, VerificationError
from .diagnostics.progress import show_progress
from .lazy import lazy_names

if TYPE_CHECKING:
    from . import pytorch_to_caffe, targets, tasks
    from .api.deploy import Deployment, deploy
    from .api.export import Export, export
    from .api.saved import SavedDeployment
    from .data.errors import DataError
    from .data.photographs import Photographs
    from .data.preprocess import Preprocess
    from .frontend.convert.extend import converter, custom_layer
    from .importer import load_caffe
    from .ir import primitives
    from .pytorch_to_caffe import (
        Rp,
        layer_names,
        log,
        save_caffemodel,
        save_prototxt,
        torch_to_caffe_names,
        trans_net,
    )
    from .quantize.accuracy.gate import AgreementError
    from .verify import MismatchError, Verification
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "deploy": ".api.deploy",
            "Deployment": ".api.deploy",
            "SavedDeployment": ".api.saved",
            "export": ".api.export",
            "Export": ".api.export",
            "load_caffe": ".importer",
            "primitives": ".ir",
            "converter": ".frontend.convert.extend",
            "custom_layer": ".frontend.convert.extend",
            "DataError": ".data.errors",
            "Photographs": ".data.photographs",
            "Preprocess": ".data.preprocess",
            "Rp": ".pytorch_to_caffe",
            "layer_names": ".pytorch_to_caffe",
            "log": ".pytorch_to_caffe",
            "save_caffemodel": ".pytorch_to_caffe",
            "save_prototxt": ".pytorch_to_caffe",
            "torch_to_caffe_names": ".pytorch_to_caffe",
            "trans_net": ".pytorch_to_caffe",
            "AgreementError": ".quantize.accuracy.gate",
            "MismatchError": ".verify",
            "Verification": ".verify",
        },
    )

__all__ = [
    "AgreementError",
    "Blocker",
    "DataError",
    "Deployment",
    "Export",
    "ExportError",
    "MismatchError",
    "Photographs",
    "Preprocess",
    "Rp",
    "SaveError",
    "SavedDeployment",
    "Unsupported",
    "Verification",
    "VerificationError",
    "converter",
    "custom_layer",
    "deploy",
    "export",
    "layer_names",
    "load_caffe",
    "log",
    "primitives",
    "pytorch_to_caffe",
    "save_caffemodel",
    "save_prototxt",
    "show_progress",
    "targets",
    "tasks",
    "torch_to_caffe_names",
    "trans_net",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


logging.getLogger(__name__).addHandler(logging.NullHandler())
