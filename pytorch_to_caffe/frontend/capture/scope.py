"""Knows which module, call and source line is running."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType

import torch

from ... import torch_private
from ...diagnostics import Origin
from ...torch_private import registered_children

_LIBRARIES = tuple(Path(file).resolve().parent for file in (torch.__file__, torch_private.__file__))
_PYTHON = Path(contextlib.__file__).resolve().parent
_STARTS_THE_PASS = str(Path(__file__).with_name("tracer.py"))


def module_paths(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """Map each path to its module. Unlike ``named_modules``, keep every path of a shared one."""
    return dict(_paths_from("", (model,)))


def _paths_from(
    path: str, lineage: tuple[torch.nn.Module, ...]
) -> Iterator[tuple[str, torch.nn.Module]]:
    yield path, lineage[-1]
    for name, child in registered_children(lineage[-1]):
        if child is not None and not any(child is outer for outer in lineage):
            yield from _paths_from(f"{path}.{name}" if path else name, (*lineage, child))


def enclosing(path: str) -> list[str]:
    """List the paths of the modules around one, from the innermost out to the model's ``""``."""
    parts = path.split(".") if path else []
    return [".".join(parts[:depth]) for depth in reversed(range(len(parts)))]


class Scope:
    """Follows the pass from module to module, and gives each operator its origin."""

    def __init__(self, modules: Mapping[str, torch.nn.Module]) -> None:
        self.path = ""
        """The path of the innermost running module."""
        self._modules = modules
        self._paths: defaultdict[int, list[str]] = defaultdict(list)
        for path, module in modules.items():
            self._paths[id(module)].append(path)
        self._calls: Counter[int] = Counter()  # that the running module has made, by callee
        self._call: str | None = None

    @contextlib.contextmanager
    def in_module(self, module: torch.nn.Module) -> Iterator[None]:
        outer = self.path, self._calls, self._call
        if id(module) in self._paths:  # one made on the fly belongs to its caller
            self.path, self._calls, self._call = self._path_of(module), Counter(), None
        try:
            yield
        finally:
            self.path, self._calls, self._call = outer

    def _path_of(self, module: torch.nn.Module) -> str:
        """Choose the path of a shared module that lies in the block which is calling it."""
        paths = self._paths[id(module)]
        if len(paths) == 1:
            return paths[0]
        for block in filter(None, [self.path, *enclosing(self.path)]):
            if inside := [path for path in paths if path.startswith(f"{block}.")]:
                paths = inside
                break
        # A caller that has it both as its own child and deeper down means its own.
        paths = [path for path in paths if path.rpartition(".")[0] == self.path] or paths
        parent = paths[0].rpartition(".")[0]
        if not isinstance(self._modules[parent], (torch.nn.Sequential, torch.nn.ModuleList)):
            return paths[0]
        places = [path for path in paths if path.rpartition(".")[0] == parent]
        self._calls[id(module)] += 1  # a list that holds it several times calls them in order
        return places[(self._calls[id(module)] - 1) % len(places)]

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
        path = self.path
        return Origin(
            operator=operator,
            call=self._call or f"torch.{operator}",
            module=path,
            in_leaf=bool(path) and next(self._modules[path].children(), None) is None,
            file=frame.f_code.co_filename if frame else "",
            line=frame.f_lineno if frame else 0,
        )


def _users_frame() -> FrameType | None:
    """Find the innermost frame of the model's own code, or else of one of PyTorch's modules."""
    frame: FrameType | None = sys._getframe()
    fallback = None
    while frame and not starts_the_pass(frame):
        if is_users(frame):
            return frame
        if frame.f_code.co_name == "forward":
            fallback = fallback or frame
        frame = frame.f_back
    return fallback


def starts_the_pass(frame: FrameType) -> bool:
    return frame.f_code.co_filename == _STARTS_THE_PASS


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs the model's code, and not Python's, PyTorch's or this package's."""
    return not _is_library(frame.f_code.co_filename)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@functools.cache
def _is_library(file: str) -> bool:
    parents = Path(file).resolve().parents
    is_installed = any(folder.name in ("site-packages", "dist-packages") for folder in parents)
    if file.startswith("<frozen") or (_PYTHON in parents and not is_installed):
        return True
    return any(library in parents for library in _LIBRARIES)
