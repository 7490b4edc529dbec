"""Tells what kind of file a model or its weights came in. Nothing is unpickled or run."""

from __future__ import annotations

import pickletools
import zipfile
from enum import Enum
from pathlib import Path

from ...diagnostics.wording import one_line
from .failures import LoadError, damaged, opened

PICKLE_START = b"\x80"
_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_LEGACY_PICKLES = 5  # magic, protocol, system, content, storage keys
_CHUNK = 1 << 20


class Container(Enum):
    CHECKPOINT = "a torch.save file"
    SAFETENSORS = "a safetensors file"
    TORCHSCRIPT = "a TorchScript file"
    EXPORTED_PROGRAM = "a torch.export file"
    PACKAGE = "a torch.package"
    PICKLE = "a plain pickle"


def identify(path: Path) -> Container:
    with opened(path) as file:
        head = file.read(512)
    if head.startswith(b"PK"):
        return _identify_archive(path)
    if _LEGACY_MAGIC in head[:32]:
        _check_pickles(path, _LEGACY_PICKLES)
        return Container.CHECKPOINT
    if head[8:10] == b'{"':  # before pickles, since the header's length may start as they do
        return Container.SAFETENSORS
    if head.startswith(PICKLE_START):
        _check_pickles(path, 1)
        return Container.PICKLE
    if not head:
        raise damaged(path, "it is empty")
    if head[257:262] == b"ustar":
        raise LoadError(
            f"{path} is a tar archive. If it is in PyTorch's old tar format and you trust it, "
            "convert it with torch.save(torch.load(old, weights_only=False), new). "
            "If it only holds a checkpoint, unpack it."
        )
    if head.startswith(b"version https://git-lfs"):
        raise LoadError(f"{path} is a Git LFS pointer. Fetch the real file with `git lfs pull`.")
    raise _unknown(path)


def _identify_archive(path: Path) -> Container:
    names = _intact_entries(path)
    inner = {name.partition("/")[2] for name in names}  # PyTorch puts all in one folder
    if "code/__torch__/torch/backends/_nnapi/prepare.py" in inner:
        raise _compiled(path, "Android's NNAPI")
    if ".data/extern_modules" in inner:
        return Container.PACKAGE
    if "constants.pkl" in inner:
        return Container.TORCHSCRIPT
    if "data.pkl" in inner:
        return Container.CHECKPOINT
    if "models/model.json" in inner or "serialized_exported_program.json" in names:
        return Container.EXPORTED_PROGRAM
    if any(name.startswith("data/aotinductor/") for name in inner):
        raise _compiled(path, "AOTInductor")
    raise _unknown(path)


def _intact_entries(path: Path) -> list[str]:
    """PyTorch ignores the checksums, and would load damaged weights without a word."""
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if entry.CRC:  # torch.save can be told to leave them out
                    with archive.open(entry) as content:
                        while content.read(_CHUNK):
                            pass
            return archive.namelist()
    except Exception as error:  # damage surfaces as any of a dozen types
        detail = one_line(error) if zipfile.is_zipfile(path) else "its zip index is missing"
        raise damaged(path, detail) from error


def _check_pickles(path: Path, count: int) -> None:
    """One that is cut inside a name would seem to ask for an unknown class."""
    with opened(path) as file:
        try:
            for _ in range(count):
                for _ in pickletools.genops(file):
                    pass
        except (ValueError, MemoryError) as error:
            raise damaged(path, "its pickle breaks off") from error


def _compiled(path: Path, backend: str) -> LoadError:
    return LoadError(
        f"{path} is compiled for {backend}, and no longer holds PyTorch operators. "
        "Give the model that it was compiled from."
    )


def _unknown(path: Path) -> LoadError:
    return LoadError(
        f"{path} is in no format that PyTorch saves. Give a torch.save, safetensors, "
        "TorchScript, torch.export or torch.package file."
    )
