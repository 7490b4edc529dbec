"""Knows which module, call and source line is running."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from ..diagnostics import Origin

_LIBRARIES = tuple(
    Path(file).resolve().parent for file in (torch.__file__, str(Path(__file__).parent))
)
_STARTS_THE_PASS = str(Path(__file__).with_name("program.py"))


class Scope:
    def __init__(self, model: torch.nn.Module) -> None:
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._module = model
        self._call: str | None = None

    @contextlib.contextmanager
    def in_module(self, module: torch.nn.Module) -> Iterator[None]:
        outer = self._module, self._call
        if id(module) in self._paths:  # one made on the fly belongs to its caller
            self._module, self._call = module, None
        try:
            yield
        finally:
            self._module, self._call = outer

    @contextlib.contextmanager
    def in_call(self, call: str) -> Iterator[None]:
        outer = self._call
        self._call = outer or call  # the outermost is the one that the user wrote
        try:
            yield
        finally:
            self._call = outer

    def origin(self, operator: str) -> Origin:
        frame = _users_frame()
        path = self._paths[id(self._module)]
        return Origin(
            operator=operator,
            call=self._call or f"torch.{operator}",
            module=path,
            in_leaf=bool(path) and next(self._module.children(), None) is None,
            file=frame.f_code.co_filename if frame else "",
            line=frame.f_lineno if frame else 0,
        )


def _users_frame() -> FrameType | None:
    """The innermost frame of the model's own code, or else of one of PyTorch's modules."""
    frame: FrameType | None = sys._getframe()
    fallback = None
    while frame and frame.f_code.co_filename != _STARTS_THE_PASS:
        if not _is_library(frame.f_code.co_filename):
            return frame
        if frame.f_code.co_name == "forward":
            fallback = fallback or frame
        frame = frame.f_back
    return fallback


@functools.cache
def _is_library(file: str) -> bool:
    parents = Path(file).resolve().parents
    return file == contextlib.__file__ or any(library in parents for library in _LIBRARIES)
