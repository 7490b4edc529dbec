"""Loads the MODEL of a command."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ...diagnostics.wording import listed
from ...frontend.capture import unwrapped
from ...importer import load_caffe
from ...ir import Shape
from ...torch_private import describe, operator_name, tree_unflatten
from .choice import entries
from .failures import LoadError
from .files import read_file
from .source import build, is_reference, search_for_imports


@dataclass(frozen=True)
class Model:
    module: nn.Module
    name: str
    keywords: Sequence[str] | None
    """The inputs that ``forward`` takes by name. None if it takes all of them so."""
    shapes: Mapping[str, Shape | None] = field(default_factory=dict)
    """The inputs that its file declares."""


def load_caffe_model(prototxt: str, caffemodel: Path | None) -> Model:
    module = load_caffe(prototxt, caffemodel)
    return Model(module, module.net_name, list(module.input_shapes), module.input_shapes)


def load_model(text: str, key: str | None = None, trust: bool = False) -> Model:
    """``text`` names a callable or a file. ``key`` picks one of several models in a file."""
    search_for_imports(Path.cwd())  # as `python -m` does, and an installed script does not
    if is_reference(text):
        return _from_module(build(text))
    path = Path(text)
    if path.suffix == ".py" or not path.exists():
        raise LoadError(
            f"{text} is no saved model, and names no callable. Give MODEL as an existing file, "
            "as file.py:callable or as package.module:callable."
        )
    found = _pick(read_file(path, trust), key, path)
    return _from_module(found) if isinstance(found, nn.Module) else _from_program(found, path)


def _pick(content: object, key: str | None, path: Path) -> nn.Module | ExportedProgram:
    nested = dict(entries(content))
    found = {k: v for k, v in nested.items() if isinstance(v, (nn.Module, ExportedProgram))}
    if not found:
        has_weights = any(isinstance(value, Tensor) for value in nested.values())
        held = "a state dict" if has_weights else f"a {type(content).__name__}"
        raise LoadError(
            f"{path} holds {held}, but no model. Name the code that builds the model, and "
            f"give its weights apart: file.py:callable --weights {path}"
        )
    keys = listed(map(repr, found))
    if key is None and len(found) > 1:
        raise LoadError(f"{path} holds several models: {keys}. Choose one with --model-key.")
    if key is not None and key not in found:
        raise LoadError(f"{path} has nothing usable under {key!r}. Choose from: {keys}.")
    return next(iter(found.values())) if key is None else found[key]


def _from_module(module: nn.Module) -> Model:
    module = unwrapped(module)
    if isinstance(module, torch.jit.ScriptModule):
        return _from_script(module)
    parameters = inspect.signature(module.forward).parameters.values()
    keywords = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_order = any(p.kind < p.KEYWORD_ONLY for p in parameters)
    return Model(module, type(module).__name__, keywords if takes_order else None)


def _from_script(module: torch.jit.ScriptModule) -> Model:
    name = str(module.original_name)
    forward = getattr(module, "forward", None)
    if not isinstance(forward, torch.ScriptMethod):
        raise LoadError(f"The TorchScript module {name} has no forward. Save one that has.")
    return Model(module, name, [argument.name for argument in forward.schema.arguments[1:]])


def _from_program(program: ExportedProgram, path: Path) -> Model:
    if any(map(_trains, program.graph.nodes)):
        raise LoadError(
            f"{path} was exported in training mode, which its graph has fixed. "
            "Call model.eval() before torch.export.export."
        )
    nesting = program.call_spec.in_spec
    _, kwargs = tree_unflatten([None] * nesting.num_leaves, nesting)
    module: nn.Module
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about PyTorch's own internals
        try:
            module = torch.export.unflatten(program)  # so that layers are named after modules
        except Exception:  # it cannot rebuild every program
            module = program.module()
    return Model(module, path.stem, list(kwargs))


def _trains(node: torch.fx.Node) -> bool:
    """Whether it is a dropout that drops, or a batch norm that updates its statistics."""
    if operator_name(node.target) is None:
        return False
    given = describe(node.target).arguments(node.args, node.kwargs)
    drops = given.get("train") and given.get("p")
    return bool(drops or (given.get("training") and given.get("running_mean") is not None))
