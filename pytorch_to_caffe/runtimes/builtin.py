"""Runs a net by Caffe's rules, with nothing to install."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..diagnostics.errors import VerificationError
from .builtin_layers import LAYERS
from .runtime import Blobs, Files, Runtime


class BuiltIn(Runtime):
    name = "builtin"

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        net = files.read()
        self._layers = [layer for layer in net.message.layer if layer.type != "Input"]
        self._weights = {name: list(map(torch.from_numpy, w)) for name, w in net.weights.items()}
        if unknown := sorted({layer.type for layer in self._layers} - LAYERS.keys()):
            raise VerificationError(
                f"The built-in runner does not know the layer type {', '.join(unknown)}. "
                "Verify with runtime='caffe', in a Caffe that has it."
            )

    @torch.no_grad()
    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        blobs = {name: torch.tensor(array, dtype=torch.float32) for name, array in inputs.items()}
        last_read = {name: n for n, layer in enumerate(self._layers) for name in layer.bottom}
        owners: dict[str, Any] = {}
        kept = set(wanted)
        for position, layer in enumerate(self._layers):
            owner = owners.setdefault(layer.param[0].name, layer) if _shares(layer) else layer
            weights = self._weights.get(owner.name, [])
            if owner.type == "Parameter" and _shares(owner):  # its top is its weights
                weights = [blobs.get(owner.top[0], _initial(owner, weights))]
                kept.add(owner.top[0])
            blobs.update(_forward(layer, weights, [blobs[name] for name in layer.bottom]))
            for name in set(layer.bottom).difference(kept, layer.top):
                if last_read[name] == position:
                    del blobs[name]
        return {name: blobs[name].numpy() for name in wanted}


def _shares(layer: Any) -> bool:
    return bool(layer.param and layer.param[0].name)


def _initial(parameter: Any, weights: list[Tensor]) -> Tensor:
    return weights[0] if weights else torch.zeros(()).expand(*parameter.parameter_param.shape.dim)


def _forward(layer: Any, weights: list[Tensor], bottoms: list[Tensor]) -> dict[str, Tensor]:
    try:
        tops = LAYERS[layer.type](layer, weights, *bottoms)
    except (RuntimeError, ValueError, IndexError, TypeError, ZeroDivisionError) as error:
        raise VerificationError(
            f"The {layer.type} layer {layer.name!r} cannot run: {error}"
        ) from None
    return dict(zip(layer.top, [tops] if isinstance(tops, Tensor) else tops, strict=False))
