"""What the user says of their tool, in Python or in TOML."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints
from tomlkit.exceptions import TOMLKitError

from ...data.text import read_text
from ...diagnostics import ExportError, Message
from ...diagnostics.typed import load_typed, require_known
from ...diagnostics.wording import reason_of
from ...passes.legalize import Arithmetic

ARITHMETICS = {arithmetic.value.lower(): arithmetic for arithmetic in Arithmetic}


def _flattened(limits: Any) -> Any:
    """Give the limits of one layer type names such as ``Pooling.kernel``."""
    if not isinstance(limits, Mapping):
        return limits
    flat: dict[str, Any] = {}
    for key, value in limits.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{measure}": size for measure, size in value.items()}
        else:
            flat[key] = value
    return flat


Name = Annotated[str, StringConstraints(pattern=r"\S")]
Names = Annotated[list[str], AfterValidator(sorted)]
Size = Annotated[int, Field(strict=True, ge=0)]


@dataclass(frozen=True)
class Declaration:
    """The keys of a target's TOML file. What is left out is as in the base."""

    name: Name
    base: Name = "caffe"
    """The built-in target to start from, perhaps with settings."""
    arithmetic: str | None = None
    layers: Names | None = None
    """All the layer types that the tool has."""
    extra_layers: Names = field(default_factory=list)
    without: Names = field(default_factory=list)
    """Layer types and forms that the tool lacks or gets wrong."""
    limits: Annotated[dict[str, Size], BeforeValidator(_flattened)] = field(default_factory=dict)
    schema: dict[str, dict[str, str]] = field(default_factory=dict)
    """Further fields by message, each as ``"repeated uint32 = 1"``."""

    def __post_init__(self) -> None:
        if self.arithmetic is not None:
            require_known([self.arithmetic.lower()], ARITHMETICS, "arithmetic")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Declaration:
        """Read a TOML file. Without a ``name``, the target is named after the file."""
        try:
            table = tomlkit.parse(read_text(path)).unwrap()
        except TOMLKitError as error:
            raise ExportError(f"The target {path} is not TOML: {error}.") from None
        except (OSError, ValueError) as error:
            raise ExportError(f"Cannot read the target {path}: {reason_of(error)}.") from None
        try:
            return cls.of(**{"name": Path(path).stem, **table})
        except ExportError as error:
            raise ExportError(Message(f"{path}: ", error.message)) from None

    @classmethod
    def of(cls, /, **keys: Any) -> Declaration:
        """Check the keys that a user gave, and their types."""
        return load_typed(cls, keys, "The declaration")
