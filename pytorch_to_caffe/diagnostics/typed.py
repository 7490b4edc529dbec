"""Turns plain data, such as parsed JSON or TOML, into a typed object, or says what is wrong."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeVar

from .errors import ExportError
from .wording import listed

T = TypeVar("T")

_UNKNOWN_KEY = ("unexpected_keyword_argument", "extra_forbidden")


def load_typed(
    cls: type[T], data: object, what: str, extra: Literal["forbid", "ignore"] = "forbid"
) -> T:
    """Build a dataclass, a ``TypedDict`` or any other annotated type from plain data.

    ``what`` names the data in an error, such as ``"The manifest out/manifest.json"``.
    ``extra`` says what happens to a key that the type lacks.
    """
    import pydantic  # it takes a tenth of a second, and most exports do not need it

    try:
        return pydantic.TypeAdapter(cls).validate_python(data, extra=extra)
    except pydantic.ValidationError as error:
        problems = dict.fromkeys(_problem(cls, details) for details in error.errors())
        raise ExportError(f"{what} is wrong. {listed(problems, 3, separator=' ')}") from None


def load_settings(cls: type[T], text: str, name: str) -> T:
    """Build a dataclass from settings such as ``arch=B2304,mhz=300``."""
    items = [item.partition("=") for item in text.split(",") if item.strip()]
    if bare := [key.strip() for key, equals, _ in items if not equals]:
        raise ExportError(f"{name} has no setting {bare[0]!r}. Write each one as NAME=VALUE.")
    settings = {key.strip(): value.strip() for key, _, value in items}
    if not settings:
        with contextlib.suppress(TypeError):  # a setting has no default
            return cls()
    return load_typed(cls, settings, f"A setting of {name}")


def require_known(names: Iterable[str], known: Collection[str], noun: str) -> None:
    """Refuse the first name that is not known, and suggest the nearest known one."""
    for name in names:
        if name not in known:
            raise ExportError(f"Unknown {noun} {name!r}. {suggestion(name, known)}")


def suggestion(name: str, known: Collection[str]) -> str:
    """Give a sentence with the known name that is nearest to ``name``, or else with all of them."""
    by_lower = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name.lower(), by_lower, 1, 0.75):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose one of: {', '.join(known)}." if known else "There are none to choose from."


def _problem(cls: type, details: Mapping[str, Any]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in details["loc"])
    place = "".join(steps).removeprefix(".")
    if details["type"] in _UNKNOWN_KEY:
        if len(details["loc"]) > 1 or not dataclasses.is_dataclass(cls):
            return f"Unknown key {place!r}."
        keys = [field.name for field in dataclasses.fields(cls) if field.init]
        return f"Unknown key {place!r}. {suggestion(place, keys)}"
    if details["type"].startswith("missing"):
        return f"The key {place!r} is missing."
    cause = details["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return f"{place or 'It'} is {reprlib.repr(details['input'])}: {cause}."
