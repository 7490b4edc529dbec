"""Text that names options, so that Python and the command line can each show their own form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """An option, by its name in Python, inside a message.

    Without a value it is the bare name. The value ``...`` stands for one that the user chooses.
    """

    option: str
    value: Any = None


Style = Callable[[Setting], str]


def python_style(setting: Setting) -> str:
    """Show a setting as a keyword argument, such as ``stop_at=['head']``."""
    if setting.value is None:
        return setting.option
    return f"{setting.option}={_literal(setting.value)}"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "..." if value is ... else repr(value)


class Message(str):
    """A string in Python's style that remembers its parts, so it can be shown in another style."""

    parts: tuple[str | Setting, ...]

    def __new__(cls, *parts: str | Setting) -> Message:
        message = super().__new__(cls, _joined(parts, python_style))
        message.parts = parts
        return message

    @classmethod
    def joined(cls, separator: str, items: Iterable[str]) -> Message:
        return cls(*[part for item in items for part in (separator, item)][1:])


def render(text: str, style: Style) -> str:
    """Show a message in a style. A plain string names no option, and is returned as it is."""
    return _joined(text.parts, style) if isinstance(text, Message) else text


def _joined(parts: Iterable[str | Setting], style: Style) -> str:
    return "".join(style(p) if isinstance(p, Setting) else render(p, style) for p in parts)
