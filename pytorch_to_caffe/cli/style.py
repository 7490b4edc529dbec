"""Shows the options that a message names as the command's flags."""

from __future__ import annotations

import functools
import shlex
from argparse import Action
from typing import Any

from ..diagnostics import Setting, python_style, render
from .parser import parsers

_OTHER_NAMES = {"args": "input", "kwargs": "input", "image_list": "calibration_list"}
_GROUPS = {"preprocess": "the preprocessing flags"}


def for_command(text: str) -> str:
    return render(text, flag_style)


def flag_style(setting: Setting) -> str:
    """Show a setting as it is typed, such as ``--stop-at a --stop-at b``."""
    option, value = setting
    if (action := _actions().get(_OTHER_NAMES.get(option, option))) is None:
        return _GROUPS.get(option) or python_style(setting)
    flag = next(name for name in action.option_strings if name.startswith("--"))
    if value is None or value is True:
        return flag
    if value is False:
        return f"--no-{flag.removeprefix('--')}"
    is_repeated = isinstance(value, (list, tuple)) and "Append" in type(action).__name__
    return " ".join(
        f"{flag} {_typed(item, action)}" for item in (value if is_repeated else [value])
    )


def _typed(value: Any, action: Action) -> str:
    if value is ...:
        return str(action.metavar or action.dest.upper())
    if isinstance(value, (list, tuple)):
        return ",".join(_typed(item, action) for item in value)
    return shlex.quote(str(value))


@functools.cache
def _actions() -> dict[str, Action]:
    """Every flag, by the name of its option in Python."""
    _, commands = parsers()
    every = (action for command in commands.values() for action in command._actions)
    return {action.dest: action for action in every if action.option_strings}
