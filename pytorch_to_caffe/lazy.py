"""Lets a package import a name on first use, since importing PyTorch takes seconds."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Make a package's ``__getattr__``, which also imports the package's own modules.

    ``homes`` maps each name to the module that has it, such as ``{"export": ".api.export"}``.
    """

    def __getattr__(name: str) -> Any:
        if name in homes:
            # As `from home import name` does, so that the name may be a module of its home.
            value = getattr(__import__(package + homes[name], fromlist=[name]), name)
        elif name.isidentifier() and importlib.util.find_spec(f"{package}.{name}"):
            value = importlib.import_module(f"{package}.{name}")
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, value)
        return value

    return __getattr__
