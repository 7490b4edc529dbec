"""Finds a state dict in a checkpoint, and loads it into a model whole or not at all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

from ...diagnostics.wording import listed, one_line
from .failures import LoadError
from .files import read_file
from .nesting import entries, entry_at

State = Mapping[str, Any]

# Where several state dicts fit equally, the first of these wins.
_USUAL_KEYS = ("", "state_dict", "model_state_dict", "model", "net", "network", "params", "module")


@dataclass(frozen=True)
class Weights:
    """Which part of which file was loaded."""

    path: Path
    key: str
    prefix: str
    warnings: list[str]


def load_weights(
    model: nn.Module,
    path: Path,
    key: str | None = None,
    trust: bool = False,
    allow_surplus: bool = False,
) -> Weights:
    found = dict(_state_dicts(read_file(path, trust)))
    if not found:
        raise LoadError(
            f"{path} holds no state dict. Save one with torch.save(model.state_dict())."
        )
    wanted, warnings = model.state_dict().keys(), []
    if key is None:
        key, *others = _best_fitting(found, wanted)
        if others:
            warnings.append(
                f"The weights under {key!r} were loaded. Those under {listed(map(repr, others))} "
                "fit too: choose with --weights-key."
            )
    state = entry_at(found, key, path)
    prefix, _ = _best_prefix(state, wanted)
    if surplus := _load(model, _prepared(state, prefix, model), path):
        if not allow_surplus:
            raise LoadError(
                f"{path} has surplus keys, which the model lacks: {listed(surplus)}. Build the "
                "model as it was trained, or leave them out with --allow-surplus-keys."
            )
        warnings.append(f"These surplus keys were left out: {listed(surplus)}.")
    return Weights(path, key, prefix, warnings)


def _state_dicts(content: object) -> Iterator[tuple[str, State]]:
    for key, value in entries(content):
        if isinstance(value, nn.Module):
            yield key, value.state_dict()
        elif isinstance(value, ExportedProgram):
            yield key, value.state_dict
        elif isinstance(value, Mapping) and any(
            isinstance(name, str) and isinstance(item, Tensor) for name, item in value.items()
        ):
            yield key, value


def _best_fitting(found: Mapping[str, State], wanted: Collection[str]) -> list[str]:
    fits = {key: _best_prefix(state, wanted)[1] for key, state in found.items()}
    best = [key for key, fit in fits.items() if fit == max(fits.values())]
    usual = [key for key in _USUAL_KEYS if key in best]
    ranked = usual + [key for key in best if key not in usual]
    return ranked if fits[ranked[0]] else ranked[:1]


def _best_prefix(state: State, wanted: Collection[str]) -> tuple[str, int]:
    """What wrappers put before the keys, such as ``module.``, and how many fit without it."""
    fits = Counter({"": 0})
    for key in map(str, state):
        starts = [0, *(at + 1 for at, letter in enumerate(key) if letter == ".")]
        fits.update(key[:start] for start in starts if key[start:] in wanted)
    return fits.most_common(1)[0]


def _prepared(state: State, prefix: str, model: nn.Module) -> State:
    # A state dict's attributes say in which version each module saved it. Some modules insist
    # on one, so a file without them, such as safetensors, is taken to be of the model's own.
    own, prepared = model.state_dict(), model.state_dict()
    prepared.clear()
    for key, value in state.items():
        if isinstance(value, Tensor) or str(key).removeprefix(prefix) in own:  # not the epoch
            prepared[str(key)] = value
    vars(prepared).update(getattr(state, "__dict__", {}))
    if prefix:
        consume_prefix_in_state_dict_if_present(prepared, prefix)
    return prepared


def _load(model: nn.Module, state: State, path: Path) -> list[str]:
    """Returns the keys that the model has no place for."""
    own = model.state_dict(keep_vars=True)
    if misshapen := list(_misshapen(state, own)):
        raise _misfit(path, f"shapes differ for {listed(misshapen)}")
    try:
        absent, surplus = model.load_state_dict(state, strict=False)
    except Exception as error:  # modules bring their own loading code
        raise _misfit(path, one_line(error)) from error
    loaded = {id(own[key]) for key in own.keys() & state.keys()}  # tied weights are saved once
    missing = [
        key
        for key in absent
        if id(own.get(key)) not in loaded and not key.endswith("num_batches_tracked")
    ]
    if missing:
        also = f"; surplus keys: {listed(surplus)}" if surplus else ""
        raise _misfit(path, f"missing keys: {listed(missing)}{also}")
    return surplus


def _misshapen(state: State, own: State) -> Iterator[str]:
    for key, given in state.items():
        wanted = own.get(key)
        # Buffers are left to their modules: observers resize theirs to whatever is loaded.
        fixed = isinstance(wanted, nn.Parameter) and not nn.parameter.is_lazy(wanted)
        if fixed and isinstance(given, Tensor) and given.shape != own[key].shape:
            yield f"{key} ({list(given.shape)} in the file, {list(own[key].shape)} in the model)"


def _misfit(path: Path, cause: str) -> LoadError:
    return LoadError(
        f"The weights in {path} do not fit the model: {cause}. "
        "Build the model with the arguments that it was trained with."
    )
