"""Writes the files of a Plan's steps."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from caffe_proto import FormatError, StrPath, write_net

from ..diagnostics import ExportError, SaveError
from ..ir import NetStep, Plan
from .buffers import BufferFormat

HOST = "host.py"


def net_files(step: NetStep, folder: Path) -> tuple[Path, Path]:
    return folder / f"{step.name}.prototxt", folder / f"{step.name}.caffemodel"


def save_net(step: NetStep, prototxt: StrPath | None, caffemodel: StrPath | None) -> None:
    """Write both files, or the one that is not None. On failure, earlier files stay whole."""
    paths = [path for path in (prototxt, caffemodel) if path is not None]
    if not paths or not all(isinstance(path, (str, os.PathLike)) for path in paths):
        raise ExportError(f"Saving needs the path of a file, not {paths or None}.")
    assert step.net
    try:
        write_net(step.net, prototxt, caffemodel)
    except FormatError as error:
        raise ExportError(str(error)) from None
    except (OSError, ValueError) as error:
        raise SaveError.of(paths, error) from None


def write_steps(plan: Plan, folder: Path, buffers: Sequence[BufferFormat]) -> None:
    """Write a deployment's nets and its host's code into a folder."""
    from .host import host_files  # late, because an export does not need it

    for step in plan.nets:
        assert step.net
        write_net(step.net, *net_files(step, folder))
    for name, content in host_files(plan, buffers).items():
        (folder / name).write_bytes(content)
