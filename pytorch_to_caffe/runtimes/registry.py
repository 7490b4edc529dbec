"""Finds the runtimes, dump readers and layers that the targets bring."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..diagnostics import VerificationError
from .builtin import BuiltIn
from .dumps import Dumps
from .real_caffe import Caffe
from .runtime import Files, Runtime
from .tooling import tooling_of, toolings

if TYPE_CHECKING:
    from ..targets import Target


class _Runtimes(Mapping[str, type[Runtime]]):
    """Asks the targets only when it is read, because they import this package."""

    def _all(self) -> dict[str, type[Runtime]]:
        brought = (runtime for own in toolings().values() for runtime in own.runtimes)
        found: list[type[Runtime]] = [BuiltIn, Caffe, *brought]
        return {runtime.name: runtime for runtime in found}

    def __getitem__(self, name: str) -> type[Runtime]:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())


RUNTIMES: Mapping[str, type[Runtime]] = _Runtimes()


def load(runtime: str, files: Files, dumps: str | os.PathLike[str] | None = None) -> Runtime:
    """The named runtime with these files in it, or the reader of a device's dumps."""
    own = [tooling_of(files.target)] if files.target else []  # it may be in no list
    known = {**RUNTIMES, **{kind.name: kind for tooling in own for kind in tooling.runtimes}}
    if runtime not in known:
        raise VerificationError(f"Unknown runtime {runtime!r}. Choose one of: {', '.join(known)}.")
    if dumps is None:
        return known[runtime](files)
    folder, tried = Path(dumps), [*own, *toolings().values()]
    readers: list[type[Dumps]] = [
        Dumps,
        *(reader for tooling in tried for reader in tooling.dump_readers),
    ]
    return next((reader for reader in readers if reader.files_in(folder)), Dumps)(files, folder)


def default_runtime(target: Target | str) -> str:
    """The first of the target's own runtimes that is installed, or else the built-in runner."""
    own = (runtime for runtime in tooling_of(target).runtimes if runtime.may_be_default)
    return next((runtime.name for runtime in own if runtime.is_available()), BuiltIn.name)
