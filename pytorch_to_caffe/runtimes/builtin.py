"""Runs a net by Caffe's rules, with nothing to install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from caffe_proto import Array, load_schema

from ..diagnostics import Message, Setting, VerificationError
from .builtin_layers import LAYERS, LayerCode
from .runtime import Blobs, Files, RunError, Runtime
from .tooling import tooling_of, toolings


class BuiltIn(Runtime):
    name = "builtin"

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        net = files.read()
        self._layers = [layer for layer in net.message.layer if layer.type != "Input"]
        self._weights = {name: list(map(torch.from_numpy, w)) for name, w in net.weights.items()}
        types = sorted({layer.type for layer in self._layers})
        self._code = {type: code for type in types if (code := _code_for(type, files))}
        if unknown := [type for type in types if type not in self._code]:
            raise VerificationError(
                Message(
                    f"The built-in runner does not know the layer type {', '.join(unknown)}. ",
                    "Verify with ",
                    Setting("runtime", "caffe"),
                    ", in a Caffe that has it.",
                )
            )

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        got = dict(self.stream(inputs, wanted))
        return {name: got[name] for name in wanted}

    @torch.no_grad()
    def stream(self, inputs: Blobs, wanted: Sequence[str]) -> Iterator[tuple[str, Array]]:
        """Give each wanted blob as soon as it is final, and keep it no longer than it is needed."""
        blobs = {name: torch.tensor(array, dtype=torch.float32) for name, array in inputs.items()}
        last_read = {name: n for n, layer in enumerate(self._layers) for name in layer.bottom}
        owners: dict[str, Any] = {}
        last_write = {name: n for n, layer in enumerate(self._layers) for name in layer.top}
        shared = {layer.top[0] for layer in self._layers if _is_shared_parameter(layer)}
        last_use = {layer.param[0].name: layer for layer in self._layers if _shares(layer)}
        early = set(wanted) & last_write.keys() - shared
        kept = shared | set(wanted) - early
        for position, layer in enumerate(self._layers):
            owner = owners.setdefault(layer.param[0].name, layer) if _shares(layer) else layer
            weights = self._weights.get(owner.name, [])
            if _is_shared_parameter(owner):  # its top is its weights
                weights = [blobs.get(owner.top[0], _initial(owner, weights))]
                unread = last_read.get(owner.top[0], 0) < position and owner.top[0] not in wanted
                if layer is last_use[layer.param[0].name] and unread:
                    blobs.pop(owner.top[0], None)
            blobs.update(self._forward(layer, weights, [blobs[name] for name in layer.bottom]))
            for name in early.intersection(layer.top):
                if last_write[name] == position:
                    yield name, blobs[name].numpy()
            for name in set(layer.bottom).difference(kept, layer.top):
                if last_read[name] == position:
                    del blobs[name]
        yield from ((name, blobs[name].numpy()) for name in wanted if name not in early)

    def _forward(
        self, layer: Any, weights: list[Tensor], bottoms: list[Tensor]
    ) -> dict[str, Tensor]:
        try:
            tops = self._code[layer.type](layer, weights, *bottoms)
        except (RuntimeError, ValueError, IndexError, TypeError, ZeroDivisionError) as error:
            raise RunError(self.name, str(error), layer.name) from None
        return dict(zip(layer.top, [tops] if isinstance(tops, Tensor) else tops, strict=False))


def _code_for(type: str, files: Files) -> LayerCode | None:
    """Two vendors can give one type different meanings, so the files' own target decides."""
    if type in (own := tooling_of(files.target).layers):
        return own[type]
    if type in LAYERS:
        return LAYERS[type]
    vendors = [tooling for tooling in toolings() if type in tooling.layers]
    meanings = {tooling.layers[type] for tooling in vendors}
    if len(meanings) > 1:
        meanings = {tooling.layers[type] for tooling in vendors if _parses(files, tooling.schema)}
        if len(meanings) != 1:
            raise VerificationError(
                f"The layer type {type} means different things to different targets. "
                "Say which one the files are for, with Files(..., target=...)."
            )
    return next(iter(meanings), None)


def _parses(files: Files, schema: str) -> bool:
    try:
        return bool(replace(files, schema=load_schema(schema)).structure)
    except VerificationError:
        return False


def _shares(layer: Any) -> bool:
    return bool(layer.param and layer.param[0].name)


def _is_shared_parameter(layer: Any) -> bool:
    return bool(layer.type == "Parameter") and _shares(layer)


def _initial(parameter: Any, weights: list[Tensor]) -> Tensor:
    return weights[0] if weights else torch.zeros(()).expand(*parameter.parameter_param.shape.dim)
