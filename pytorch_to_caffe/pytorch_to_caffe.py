"""The calls that scripts for the older exporters make. They act on the latest export."""

from __future__ import annotations

import threading
from typing import Any

from torch import nn

from caffe_proto import embed_weights, load_schema

from .api.compile import Frontend
from .api.export import Export, export_with
from .api.options import OPTIONS, Options
from .backend.files import StrPath
from .diagnostics import ExportError
from .frontend.capture import Rp

__all__ = [
    "Rp",
    "layer_names",
    "log",
    "save_caffemodel",
    "save_prototxt",
    "torch_to_caffe_names",
    "trans_net",
]

torch_to_caffe_names: dict[str, str] = {}
"""Module path to the last Caffe layer that it made."""
layer_names: dict[nn.Module, str] = {}
"""Module to module path."""


class _Log:
    """``log.cnet.net`` is the latest export's ``NetParameter``. Edits made to it are saved."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Export | None = None
        self._own = threading.local()  # a thread saves its own export, whatever others do meanwhile

    @property
    def cnet(self) -> _Log:
        return self

    @property
    def net(self) -> Any:
        """Its weights are filled in on first use, so a script that only saves never pays for it."""
        if (result := self._current()) is None:
            return load_schema().NetParameter()
        embed_weights(result._net)
        return result.net

    def to_save(self) -> Export:
        if (result := self._current()) is None:
            raise ExportError("Nothing to save: no export has succeeded. Call trans_net first.")
        return result

    def _current(self) -> Export | None:
        return getattr(self._own, "export", self._latest)

    def keep(self, result: Export | None) -> None:
        with self._lock:
            self._latest = self._own.export = result
            torch_to_caffe_names.clear()
            layer_names.clear()
            if result is not None:
                torch_to_caffe_names.update(result.name_map)
                for path, module in result._modules.items():
                    layer_names.setdefault(module, path)  # a shared one goes by its first path


log = _Log()


def trans_net(
    net: nn.Module, input_var: Any, name: str = "TransferedPytorchModel", **options: Any
) -> Export:
    """Export layer for layer, under the classic names. It takes ``export``'s options."""
    log.keep(None)
    kwargs = options.pop("kwargs", None)
    if unknown := [option for option in options if option not in OPTIONS]:
        raise ExportError(
            f"Unknown option {unknown[0]!r}. Choose from: kwargs, {', '.join(OPTIONS)}."
        )
    settings = Options(name=name, **{"optimize": False, **options})
    result = export_with(Frontend(net, input_var, kwargs, settings), classic=True)
    log.keep(result)
    return result


def save_prototxt(save_name: StrPath) -> None:
    log.to_save().save(save_name, None)


def save_caffemodel(save_name: StrPath) -> None:
    log.to_save().save(None, save_name)
