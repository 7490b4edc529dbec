"""Puts any failure into words for someone at a command line."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from ..diagnostics import ExportError
from ..verify import MismatchError
from .loading import Inputs, one_line

_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_AS_FLAGS = {
    "stop_at=[...]": "--stop-at MODULE",
    "stop_at ": "--stop-at ",
    "keep_branches=True": "--keep-branches",
    "runtime='caffe'": "--runtime caffe",
    "samples=[x]": "--samples FILE",
    "input_names has": "--input-name gives",
    "output_names has": "--output-name gives",
    "Give several inputs as one tuple, and keyword inputs as a dict": "Give one --input for each",
}


class UsageError(ExportError):
    """The command line itself is wrong."""


class ModelError(ExportError):
    """The model's own forward pass raised."""


def explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, MismatchError):  # the summary has the figures
        return (
            "The net does not match the model, and no file was changed. --layers shows each "
            "layer's error. Check the weights and the flags, or accept it with --tolerance."
        )
    if isinstance(error, ExportError):
        return in_flags(str(error))
    return f"Unexpected {one_line(error)}. Run again with --traceback to see where."


def in_flags(message: str) -> str:
    """The library's messages name Python's arguments."""
    for argument, flag in _AS_FLAGS.items():
        message = message.replace(argument, flag)
    return re.sub(rf"stop_at=\[({_QUOTED}(?:, {_QUOTED})*)\]", _as_stop_flags, message)


def _as_stop_flags(argument: re.Match[str]) -> str:
    return " ".join(f"--stop-at {path}" for path in re.findall(_QUOTED, argument[1]))


@contextmanager
def forward_explained(model: nn.Module, inputs: Inputs) -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except (Exception, SystemExit) as error:
        path = _failing_module(model, error)
        if path is None:
            raise
        given = ", ".join(
            f"{'x'.join(map(str, tensor.shape))}:{str(tensor.dtype).removeprefix('torch.')}"
            for _, tensor in inputs
        )
        raise ModelError(
            f"The model itself fails on the input {given}{path and f', in module {path!r}'}: "
            f"{one_line(error)}. "
            "Check the number, order, shapes and types of the --input flags."
        ) from error


def _failing_module(model: nn.Module, error: BaseException) -> str | None:
    """The path of the innermost module that was running, if any was."""
    paths = {id(module): path for path, module in model.named_modules()}
    owners = [id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((paths[owner] for owner in reversed(owners) if owner in paths), None)
