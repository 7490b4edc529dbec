"""Verifies a saved folder, and executes none of its code unless the user trusts it."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ...backend.files import HOST
from ...diagnostics import Message, Setting
from ...verify import Verification
from ...verify.compiled_host import compiler
from ...verify.hosts import UntrustedError
from .checksums import check_files, with_files_checked

_NOT_RUN = Message(
    f"The folder's {HOST} and host.c were not executed. To run them too, set ",
    Setting("trust", True),
    ".",
)


def verify_folder(
    folder: Path,
    run: Callable[..., Verification],
    trust: bool,
    own_code: Callable[[], bytes | None],
) -> Verification:
    """``run(code=...)`` verifies the values with the host's steps in that form."""
    try:
        result = _trusting(folder, run) if trust else _without_trust(folder, run, own_code())
    except UntrustedError:
        check_files(folder)  # this needs no code, and damage is the worse news
        raise
    return with_files_checked(result, folder)


def _trusting(folder: Path, run: Callable[..., Verification]) -> Verification:
    result = run(code="python")
    if not result.ok or not (folder / "host.c").is_file():  # the check of the files names it
        return result
    if not shutil.which(compiler()):
        return _noting(result, "host.c was not run, since there is no C compiler. Set CC.")
    in_c = run(code="c")
    return result if in_c.ok else _noting(in_c, f"{HOST} matches. The mismatch is in host.c.")


def _without_trust(
    folder: Path, run: Callable[..., Verification], own_code: bytes | None
) -> Verification:
    if own_code is None:
        return _noting(run(code="plan"), _NOT_RUN)
    if (path := folder / HOST).is_file() and path.read_bytes() != own_code:
        raise UntrustedError(f"{path} is not the code that this deployment writes")
    return run(code="python")


def _noting(verification: Verification, warning: str) -> Verification:
    return replace(verification, warnings=[warning, *verification.warnings])
