"""Loads a state dict into a model, and keeps track of what did not fit."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from torch import Tensor, nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

from ...diagnostics.wording import listed, one_line
from .choice import State, choose
from .failures import LoadError, untrusted
from .files import read_weights
from .inert import Record

_BOOKKEEPING = ("num_batches_tracked", "n_averaged")
_AVERAGERS_OWN = {"decay", "initted", "num_updates", "step", "steps", "updates"}
"""What a wrapper that keeps a moving average saves beside the weights."""
_OBSERVER_SWITCHES = ("observer_enabled", "static_enabled")


@dataclass(frozen=True)
class Weights:
    """Which part of which file was loaded."""

    path: Path
    key: str
    prefix: str
    warnings: list[str]
    missing: list[str]
    misshapen: dict[str, str]
    """Both shapes, by key."""

    def require(self, read: Collection[str]) -> None:
        """Refuse the file unless every one of these keys was loaded."""
        misshapen = {key: shapes for key, shapes in self.misshapen.items() if key in read}
        if causes := list(_causes([key for key in self.missing if key in read], misshapen)):
            raise _misfit(self.path, "; ".join(causes))


def load_weights(
    model: nn.Module,
    path: Path,
    key: str | None = None,
    trust: bool = False,
    allow_surplus: bool = False,
) -> Weights:
    """Load what fits. The caller must then ``require`` the keys that it reads."""
    wanted, warnings = {name for name in model.state_dict() if not name.endswith(_BOOKKEEPING)}, []
    key, prefix, state, rivals = choose(read_weights(path, trust), wanted, key, path)
    if rivals:
        under = ".".join(filter(None, [key, prefix.rstrip(".")]))
        warnings.append(
            f"The weights under {under!r} were loaded. Those under {listed(map(repr, rivals))} "
            "fit too: choose with --weights-key."
        )
    state = _prepared(state, prefix, model)
    if unread := [name for name, value in state.items() if isinstance(value, Record)]:
        raise untrusted(path, f"holds {unread[0]} as a pickled {state[unread[0]].name}")
    with _observers_kept_off(model):
        missing, misshapen, surplus = _load(model, state, path)
    if surplus and (missing or misshapen) and (not allow_surplus or len(surplus) == len(state)):
        causes = [*_causes(missing, misshapen), f"surplus keys: {listed(surplus)}"]
        raise _misfit(path, "; ".join(causes))
    if surplus:
        if not allow_surplus:
            raise LoadError(
                f"{path} has surplus keys, which the model lacks: {listed(surplus)}. Build the "
                "model as it was trained, or leave them out with --allow-surplus-keys."
            )
        warnings.append(f"These surplus keys were left out: {listed(surplus)}.")
    # An export can tell whether it reads a parameter or a buffer, but not any other kind of state.
    plain = chain(
        model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False)
    )
    weights = Weights(path, key, prefix, warnings, missing, misshapen)
    weights.require({*missing, *misshapen} - dict(plain).keys())
    if unloaded := [*missing, *misshapen]:
        warnings.append(
            "These weights are absent or of another shape, but the export does not read them: "
            f"{listed(unloaded)}."
        )
    return weights


def _prepared(state: State, prefix: str, model: nn.Module) -> State:
    # A state dict's attributes say in which version each module saved it. Some modules insist
    # on one, so a file without them, such as safetensors, is taken to be of the model's own.
    own, prepared = model.state_dict(), model.state_dict()
    prepared.clear()
    for key, value in state.items():
        is_weight = isinstance(value, Tensor) and not _is_averagers_own(str(key), prefix)
        if is_weight or str(key).removeprefix(prefix) in own:  # not the epoch
            prepared[str(key)] = value
    vars(prepared).update(getattr(state, "__dict__", {}))
    if prefix:
        consume_prefix_in_state_dict_if_present(prepared, prefix)
    return prepared


def _is_averagers_own(key: str, prefix: str) -> bool:
    """Tell whether a key belongs to a wrapper around the model, such as ``ema.decay``."""
    owner, _, name = key.rpartition(".")
    return name in _AVERAGERS_OWN and bool(prefix) and prefix.startswith(owner)


@contextlib.contextmanager
def _observers_kept_off(model: nn.Module) -> Iterator[None]:
    """A checkpoint of quantisation-aware training would switch frozen observers on again."""
    switches = (x for name, x in model.named_buffers() if name.endswith(_OBSERVER_SWITCHES))
    off = [switch for switch in switches if not switch.any()]
    yield
    for switch in off:
        switch.zero_()


def _load(
    model: nn.Module, state: State, path: Path
) -> tuple[list[str], dict[str, str], list[str]]:
    """Return the missing keys, the misshapen ones, and those that the model has no place for."""
    misshapen = {}
    if _misshapen(state, model):
        with contextlib.suppress(Exception):  # observers resize their buffers as they load
            model.load_state_dict(state, strict=False)
        misshapen = _misshapen(state, model)
    for key in misshapen:
        del state[key]  # type: ignore[attr-defined]
    try:
        absent, surplus = model.load_state_dict(state, strict=False)
    except Exception as error:  # modules bring their own loading code
        raise _misfit(path, one_line(error)) from error
    own = model.state_dict(keep_vars=True)
    loaded = {id(own[key]) for key in own.keys() & state.keys()}  # tied weights are saved once
    missing = [key for key in absent if id(own.get(key)) not in loaded and key not in misshapen]
    missing, surplus = (
        [k for k in ks if not k.endswith(_BOOKKEEPING)] for ks in (missing, surplus)
    )
    return missing, misshapen, surplus


def _misshapen(state: State, model: nn.Module) -> dict[str, str]:
    return {
        key: f"{list(given.shape)} in the file, {list(own.shape)} in the model"
        for key, own in model.state_dict(keep_vars=True).items()
        if isinstance(own, Tensor)
        and not nn.parameter.is_lazy(own)
        and isinstance(given := state.get(key), Tensor)
        and given.shape != own.shape
        and (given.shape, own.shape) != ((1,), ())  # PyTorch 0.3 had no scalars
    }


def _causes(missing: list[str], misshapen: dict[str, str]) -> Iterator[str]:
    if misshapen:
        yield f"shapes differ for {listed(f'{key} ({both})' for key, both in misshapen.items())}"
    if missing:
        yield f"missing keys: {listed(missing)}"


def _misfit(path: Path, cause: str) -> LoadError:
    return LoadError(
        f"The weights in {path} do not fit the model: {cause}. "
        "Build the model with the arguments that it was trained with."
    )
