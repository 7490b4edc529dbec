"""Chooses the state dict to load, among a checkpoint's entries and the prefixes of their keys."""

from __future__ import annotations

import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.export import ExportedProgram

from ...diagnostics.wording import listed
from .failures import LoadError

State = Mapping[str, Any]

_DEEPEST = 4
# Where several fit equally, a moving average wins, as in the training tools. Then the first
# of these wins.
_USUAL_KEYS = ("", "state_dict", "model_state_dict", "model", "net", "network", "params", "module")


class Choice(NamedTuple):
    key: str
    """The entry of the checkpoint."""
    prefix: str
    """What stands before the model's own keys, such as ``module.``."""
    state: State
    """The entry, without the keys that belong to another choice."""
    rivals: list[str]
    """How to name the others that fit as well."""


def choose(content: object, wanted: Collection[str], asked: str | None, path: Path) -> Choice:
    """Find the best fit for the keys ``wanted``. ``asked`` is an entry, a prefix, or both."""
    found = dict(_state_dicts(content))
    if not found:
        raise LoadError(
            f"{path} holds no state dict. Save one with torch.save(model.state_dict())."
        )
    narrowed = found if asked is None else _narrowed(found, asked)
    if not narrowed:
        choices = [_name(*place) for place in _best_places(found, wanted)]
        raise LoadError(
            f"{path} has nothing usable under {asked!r}. "
            f"Choose from: {listed(map(repr, dict.fromkeys([*choices, *found])))}."
        )
    (key, prefix), *others = places = _best_places(narrowed, wanted)
    theirs = tuple(p for k, p in others if k == key and not prefix.startswith(p))
    state = _only(narrowed[key], lambda name: not name.startswith(theirs))
    keys = Counter(k for k, _ in places)
    return Choice(key, prefix, state, [_name(k, p * (keys[k] > 1)) for k, p in others])


def entries(content: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
    """Give the content itself under ``""``, then all that is nested in it, under dotted keys."""
    yield ".".join(keys), content
    if isinstance(content, Mapping) and len(keys) < _DEEPEST:
        for key, value in content.items():
            if isinstance(key, str):
                yield from entries(value, (*keys, key))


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


def _narrowed(found: Mapping[str, State], asked: str) -> dict[str, State]:
    if asked in found:
        return {asked: found[asked]}
    start = asked if asked.endswith((".", "_")) else f"{asked}."
    narrowed = {}
    for key, state in found.items():
        prefix = start.removeprefix(f"{key}.") if key else start
        if part := _only(state, methodcaller("startswith", prefix)):
            narrowed[key] = part
    return narrowed


def _best_places(found: Mapping[str, State], wanted: Collection[str]) -> list[tuple[str, str]]:
    """List the entries and prefixes under which the most keys fit, the preferred one first."""
    fits: Counter[tuple[str, str]] = Counter()
    for key, state in found.items():
        fits[key, ""] = 0
        for name in map(str, state):
            starts = [0, *(at + 1 for at, letter in enumerate(name) if letter == ".")]
            fits.update((key, name[:start]) for start in starts if name[start:] in wanted)
    most = max(fits.values())
    best = [place for place, fit in fits.items() if fit == most]
    best.sort(key=lambda place: (_rank(place[0]), _rank(place[1].partition(".")[0])))
    best.sort(key=lambda place: _averaging(found, *place), reverse=True)
    return best if most else best[:1]


def _averaging(found: Mapping[str, State], key: str, prefix: str) -> int:
    """Count how often a place is named an exponential moving average (EMA)."""
    if key == "ema_state_dict" and "steps" in found[key]:  # MMEngine swaps the two as it saves
        return 0
    return re.split("[._]", f"{key}.{prefix}".lower()).count("ema")


def _rank(key: str) -> int:
    return _USUAL_KEYS.index(key) if key in _USUAL_KEYS else len(_USUAL_KEYS)


def _name(key: str, prefix: str) -> str:
    return ".".join(filter(None, [key, prefix.rstrip(".")]))


def _only(state: State, keeps: Callable[[str], bool]) -> State:
    part = OrderedDict((name, value) for name, value in state.items() if keeps(str(name)))
    vars(part).update(getattr(state, "__dict__", {}))
    return part
