"""What the user says of their tool, in Python or in TOML."""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...diagnostics import ExportError, Message
from ...passes.legalize import Arithmetic

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ARITHMETICS = {arithmetic.value.lower(): arithmetic for arithmetic in Arithmetic}


@dataclass(frozen=True)
class Declaration:
    """The keys of a target's TOML file. What is left out is as in the base."""

    name: str
    base: str = "caffe"
    """The built-in target to start from, perhaps with settings."""
    arithmetic: str | None = None
    layers: Sequence[str] | None = None
    """All the layer types that the tool has."""
    extra_layers: Sequence[str] = ()
    without: Sequence[str] = ()
    """Layer types and forms that the tool lacks or gets wrong."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    schema: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Further fields by message, each as ``"repeated uint32 = 1"``."""

    def __post_init__(self) -> None:
        for key in ("name", "base", "arithmetic"):
            value = getattr(self, key)
            is_text = isinstance(value, str) and bool(value.strip())
            _require(is_text or (key, value) == ("arithmetic", None), key, "a name in quotes")
        for key in ("layers", "extra_layers", "without"):
            names = getattr(self, key)
            is_list = isinstance(names, (list, tuple, set, frozenset))
            if (key, names) != ("layers", None):
                _require(is_list and _are(names, str), key, 'a list of names, such as ["ReLU"]')
                object.__setattr__(
                    self, key, sorted(names) if isinstance(names, (set, frozenset)) else list(names)
                )
        sizes = self.flat_limits.values() if isinstance(self.limits, Mapping) else [None]
        are_sizes = all(type(size) is int and size >= 0 for size in sizes)
        _require(are_sizes, "limits", "a table of integers, such as kernel = 11")
        tables = self.schema.values() if isinstance(self.schema, Mapping) else [None]
        are_fields = _are(tables, Mapping) and all(_are(t.values(), str) for t in tables if t)
        _require(are_fields, "schema", "a table of messages, each with its fields as text")
        object.__setattr__(self, "limits", self.flat_limits)
        if self.arithmetic is not None:
            require_known([self.arithmetic.lower()], ARITHMETICS, "arithmetic")

    @property
    def flat_limits(self) -> dict[str, int]:
        """The limits, with those of one layer type under names such as ``Pooling.kernel``."""
        flat: dict[str, int] = {}
        for key, value in self.limits.items():
            inner = value if isinstance(value, Mapping) else None
            flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
        return flat

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Declaration:
        """Read a TOML file. Without a ``name``, the target is named after the file."""
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or f"it is not TOML in UTF-8 ({error})"
            raise ExportError(f"Cannot read the target {path}: {reason}.") from None
        try:
            return cls.of(**{"name": Path(path).stem, **table})
        except ExportError as error:
            raise ExportError(Message(f"{path}: ", error.message)) from None

    @classmethod
    def of(cls, /, **keys: Any) -> Declaration:
        require_known(keys, [field.name for field in dataclasses.fields(cls)], "key")
        return cls(**keys)

    def as_toml(self, notes: Mapping[str, str] | None = None) -> str:
        """Write it as ``read`` takes it. ``notes`` has comments for the names in ``without``."""
        lines = []
        for key, value in vars(self).items():
            if isinstance(value, str):
                lines.append(f"{key} = {_text(value)}")
            elif isinstance(value, list) and (value or key == "layers"):
                said = notes or {} if key == "without" else {}
                items = [
                    f"    {_text(n)}," + (f"  # {said[n]}" if n in said else "") for n in value
                ]
                lines += [f"{key} = [", *items, "]"]
        if self.limits:
            lines += ["", "[limits]", *(f"{k} = {v}" for k, v in self.flat_limits.items())]
        for message, fields in self.schema.items():
            lines += ["", f"[schema.{message}]", *(f"{k} = {_text(v)}" for k, v in fields.items())]
        return "\n".join(lines) + "\n"


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Refuse a misspelt name, since leaving it out would let a wrong net through."""
    for name in names:
        if name not in known:
            by_lower = {each.lower(): each for each in known}
            close = difflib.get_close_matches(name.lower(), by_lower, 1, 0.75)
            hint = f"Did you mean {by_lower[close[0]]!r}?" if close else ""
            raise ExportError(
                f"Unknown {kind} {name!r}. {hint or 'Choose from: ' + ', '.join(known) + '.'}"
            )


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML has the same escapes


def _are(items: Iterable[object], kind: type) -> bool:
    return all(isinstance(item, kind) for item in items)


def _require(holds: bool, key: str, wanted: str) -> None:
    if not holds:
        raise ExportError(f"The target's {key} must be {wanted}.")
