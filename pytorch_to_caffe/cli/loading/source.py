"""Loads a model or a metric from ``package.module:callable`` or ``file.py:callable``."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from ...diagnostics.wording import one_line
from ..values import REFERENCE
from .failures import LoadError, opened


def is_reference(text: str) -> bool:
    return REFERENCE.fullmatch(text) is not None


def build(reference: str) -> nn.Module:
    parts = REFERENCE.fullmatch(reference)
    assert parts is not None
    home, name = parts["home"], parts["name"]
    args, kwargs = _arguments(parts["call"] or "()")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # so that `verify` builds the weights that `convert` did
        built = _find(home, name, "a class, a function or a model")
        if parts["call"] or not isinstance(built, nn.Module):
            with _explained(f"Calling {name}", f"Arguments go in brackets: '{home}:{name}(a=1)'"):
                built = built(*args, **kwargs)
    if not isinstance(built, nn.Module):
        raise LoadError(
            f"{name} returned a {type(built).__name__}. Name a callable that returns an nn.Module."
        )
    return built


def load_metric(reference: str) -> Callable[..., Any]:
    """Load ``file.py:function``. A failure inside it is reported as the user's."""
    home, _, name = reference.rpartition(":")
    search_for_imports(Path.cwd())
    if not callable(function := _find(home, name, "a function")):
        raise LoadError(f"The metric {name} is a {type(function).__name__}. Name a function.")

    @functools.wraps(function)
    def metric(*outputs: Any) -> Any:
        remedy = "It must take two lists of tensors: the outputs in INT8, and those in float"
        with _explained(f"The metric {name}", remedy):
            return function(*outputs)

    return metric


def search_for_imports(folder: Path) -> None:
    if (entry := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, entry)


def _find(home: str, name: str, what: str) -> Any:
    with _explained(f"Importing {home}", "Check its name, and install what it needs"):
        module = _run(Path(home)) if home.endswith(".py") else importlib.import_module(home)
    with _explained(f"Looking for {name}", f"Name {what} in it"):
        return functools.reduce(getattr, name.split("."), module)


def _arguments(call: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        match ast.parse(f"f{call}", mode="eval").body:
            case ast.Call(ast.Name(), args, keywords) if all(k.arg for k in keywords):
                kwargs = {str(k.arg): ast.literal_eval(k.value) for k in keywords}
                return list(map(ast.literal_eval, args)), kwargs
    except (SyntaxError, ValueError, TypeError):
        pass
    raise LoadError(
        f"Cannot read the arguments {call}. Write Python literals, with text in quotes: "
        """'module:callable(10, norm="batch")'."""
    )


def _run(path: Path) -> ModuleType:
    """As Python runs a script, with its neighbours importable, but not as ``__main__``."""
    opened(path).close()
    search_for_imports(path.parent)
    name = path.stem
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _explained(action: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except LoadError:
        raise
    except SystemExit as error:
        raise LoadError(
            f"{action} tried to end the program. Put script code under "
            '`if __name__ == "__main__":`.'
        ) from error
    except Exception as error:
        raise LoadError(f"{action} failed: {one_line(error)}. {remedy}.") from error
