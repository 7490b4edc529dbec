"""A target's settings as text, such as ``arch=B2304,depthwise=false``."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..diagnostics import ExportError

_SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_settings(kind: Any, text: str) -> dict[str, Any]:
    """Read keyword arguments for a target's class. Each takes the type of its annotation."""
    types = {field.name: str(field.type) for field in dataclasses.fields(kind) if field.init}
    settings = {}
    for item in filter(None, map(str.strip, text.split(","))):
        name, has_value, value = map(str.strip, item.partition("="))
        if not has_value or name not in types:
            known = ", ".join(f"{each}=..." for each in types) or "none"
            raise ExportError(f"{kind.name} has no setting {item!r}. Its settings are: {known}.")
        settings[name] = _value(name, value, types[name].removesuffix(" | None"))
    return settings


def _value(name: str, text: str, annotation: str) -> Any:
    try:
        if annotation == "bool":
            return _SWITCH[text.lower()]
        return int(text) if annotation == "int" else text
    except (KeyError, ValueError):
        wanted = "true or false" if annotation == "bool" else "an integer"
        raise ExportError(f"The setting {name} takes {wanted}, not {text!r}.") from None
