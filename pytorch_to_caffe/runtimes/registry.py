"""Finds a runtime by its name, and installs its tool."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..diagnostics import VerificationError
from .builtin import BuiltIn
from .dumps import Dumps
from .environment import Environment
from .real_caffe import Caffe
from .runtime import Files, Runtime
from .tooling import HasTooling, tooling_of, toolings


class _Runtimes(Mapping[str, type[Runtime]]):
    """Loads the vendors' toolings only when it is read, because they import this package."""

    def _all(self) -> dict[str, type[Runtime]]:
        vendors = (runtime for tooling in toolings() for runtime in tooling.runtimes)
        found: list[type[Runtime]] = [BuiltIn, Caffe, *vendors]
        return {runtime.name: runtime for runtime in found}

    def __getitem__(self, name: str) -> type[Runtime]:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


RUNTIMES: Mapping[str, type[Runtime]] = _Runtimes()


def load(runtime: str, files: Files, dumps: str | os.PathLike[str] | None = None) -> Runtime:
    """Load the files into the named runtime, or give the reader of a device's dumps."""
    tooling = tooling_of(files.target)
    own = {each.name: each for each in tooling.runtimes}  # a user's target is in no list
    known = {**RUNTIMES, **own}
    if runtime not in known:
        raise VerificationError(f"Unknown runtime {runtime!r}. Choose one of: {', '.join(known)}.")
    if dumps is None:
        settings = tooling.settings if runtime in own else {}
        return known[runtime](files, **settings)
    folder = Path(dumps)
    vendors = (reader for each in (tooling, *toolings()) for reader in each.dump_readers)
    readers: list[type[Dumps]] = [Dumps, *vendors]
    return next((reader for reader in readers if reader.files_in(folder)), Dumps)(files, folder)


def default_runtime(target: HasTooling | str) -> str:
    """Name the first of the target's own runtimes that is installed, or else the built-in one."""
    own = (runtime for runtime in tooling_of(target).runtimes if runtime.may_be_default)
    return next((runtime.name for runtime in own if runtime.is_available()), BuiltIn.name)


def environments() -> dict[str, Environment]:
    """Give the tools that ``install_runtime`` knows, by name."""
    found = (runtime.environment for runtime in RUNTIMES.values())
    return {environment.name: environment for environment in found if environment}


def install_runtime(name: str, show_progress: bool = False) -> Path:
    """Install a runtime's tool into an environment of its own, and return that folder."""
    known = environments()
    if name not in known:
        raise VerificationError(f"Cannot install {name!r}. Choose one of: {', '.join(known)}.")
    return known[name].install(show_progress)
