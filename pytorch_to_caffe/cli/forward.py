"""Tells a failure of the model's own forward pass from a fault of this package."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..diagnostics import ExportError
from ..diagnostics.wording import one_line
from .loading import Inputs


class ModelError(ExportError):
    """The model's own forward pass raised."""


@contextmanager
def forward_explained(
    model: nn.Module, inputs: Inputs, samples: Iterable[Sequence[Tensor]] = ()
) -> Iterator[None]:
    """After a raw error, blame the model only if it also fails when it runs by itself."""
    try:
        yield
    except ExportError:
        raise
    except (Exception, SystemExit):
        _run_alone(
            model, inputs, "input", "the number, order, shapes and types of the --input flags"
        )
        for sample in samples:
            _run_alone(model, inputs.like(sample), "sample", "the values of --samples")
        raise


def _run_alone(model: nn.Module, inputs: Inputs, kind: str, suspect: str) -> None:
    for module in model.modules():
        module.training = False  # an exported program refuses eval()
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.float32)
    fed = inputs.like([x.to(dtype) if x.is_floating_point() else x for _, x in inputs])
    try:
        with torch.no_grad():
            model(*fed.args, **fed.kwargs)
    except (Exception, SystemExit) as error:
        given = ", ".join(
            f"{'x'.join(map(str, tensor.shape))}:{str(tensor.dtype).removeprefix('torch.')}"
            for _, tensor in inputs
        )
        path = _failing_module(model, error)
        raise ModelError(
            f"The model itself fails on the {kind} {given}{path and f', in module {path!r}'}: "
            f"{one_line(error)}. Check {suspect}."
        ) from error


def _failing_module(model: nn.Module, error: BaseException) -> str:
    """Find the path of the innermost module that was running."""
    paths = {id(module): path for path, module in model.named_modules()}
    owners = [id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((paths[owner] for owner in reversed(owners) if owner in paths), "")
