"""Reads each kind of container. One that can run code is read only if it is trusted."""

from __future__ import annotations

import logging
import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.package.package_importer import PackageImporter
from torch.torch_version import TorchVersion

from ...diagnostics.wording import one_line
from .containers import PICKLE_START, Container, identify
from .failures import LoadError, untrusted
from .inert import read_inert

_FIRST_SAFE_TORCH = "2.10"  # before it, weights_only=True can corrupt memory: CVE-2026-24747


def read_file(path: Path, trust: bool) -> object:
    """Read a file whole, with every object in it."""
    container = identify(path)
    with _explained(path, container):
        return _READERS[container](path) if trust else _read_data(path, container)


def read_weights(path: Path, trust: bool) -> object:
    """Read a file for its tensors. Objects that may not or cannot be built stay inert."""
    try:
        return read_file(path, trust)
    except _NeedsCode:
        with _explained(path, Container.CHECKPOINT):
            return read_inert(path)


class _NeedsCode(LoadError):
    """A checkpoint holds more than tensors and plain values."""


@contextmanager
def _explained(path: Path, container: Container) -> Iterator[None]:
    try:
        with _quiet():
            yield
    except LoadError:
        raise
    except (ImportError, AttributeError) as error:
        kind = _NeedsCode if container is Container.CHECKPOINT else LoadError
        raise kind(
            f"{path} needs code that cannot be imported ({one_line(error)}). Put its source on "
            "PYTHONPATH, or save the state dict and give MODEL as file.py:callable."
        ) from error
    except Exception as error:  # an unpickler can raise anything
        raise LoadError(
            f"{path} is {container.value} that is truncated, damaged or not for PyTorch "
            f"{torch.__version__} ({one_line(error)}). Copy or save it again."
        ) from error


def _read_data(path: Path, container: Container) -> object:
    """Read tensors and plain values alone."""
    if container is Container.SAFETENSORS:
        return _read_safetensors(path)
    if container is not Container.CHECKPOINT:
        raise untrusted(path, f"is {container.value}")
    if TorchVersion(torch.__version__) < _FIRST_SAFE_TORCH:
        reason = f"is a pickle, and PyTorch {torch.__version__} reads none safely"
        raise LoadError(
            f"{untrusted(path, reason)} Or use PyTorch {_FIRST_SAFE_TORCH} or later, "
            "or a safetensors file."
        )
    try:
        with path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise _NeedsCode(untrusted(path, "holds pickled Python objects").message) from error


def _read_checkpoint(path: Path) -> object:
    with path.open("rb") as file:  # given a path, torch.load would go by its extension
        return torch.load(file, map_location="cpu", weights_only=False)


def _read_safetensors(path: Path) -> object:
    try:
        from safetensors.torch import load_file
    except ImportError:
        raise LoadError(
            f"{path} is a safetensors file. To read it: pip install 'pytorch_to_caffe[safetensors]'"
        ) from None
    return load_file(path)


def _read_exported_program(path: Path) -> object:
    with path.open("rb") as file:
        return torch.export.load(file)


def _read_package(path: Path) -> object:
    """Every pickle in it, by its path."""
    importer, found = PackageImporter(str(path)), {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.namelist():
            _, *package, resource = entry.split("/")
            with archive.open(entry) as content:
                is_pickle = content.read(1) == PICKLE_START
            if is_pickle and package[:1] != [".data"]:
                loaded = importer.load_pickle(".".join(package), resource, map_location="cpu")
                found["/".join([*package, resource])] = loaded
    return found


_READERS: dict[Container, Callable[[Path], object]] = {
    Container.CHECKPOINT: _read_checkpoint,
    Container.SAFETENSORS: _read_safetensors,
    Container.TORCHSCRIPT: lambda path: torch.jit.load(path, map_location="cpu"),
    Container.EXPORTED_PROGRAM: _read_exported_program,
    Container.PACKAGE: _read_package,
    Container.PICKLE: lambda path: pickle.loads(path.read_bytes()),
}


@contextmanager
def _quiet() -> Iterator[None]:
    """PyTorch's loaders warn that their formats are old, and log tracebacks that they handle."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
