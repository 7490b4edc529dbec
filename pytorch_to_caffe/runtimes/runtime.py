"""What all runtimes have in common."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from caffe_proto import Array, FormatError, Net, Schema, read_net, read_prototxt

from ..diagnostics import VerificationError
from .environment import Environment

Blobs = dict[str, Array]


@dataclass(frozen=True)
class Files:
    prototxt: Path
    caffemodel: Path
    schema: Schema | None = None
    target: Any = None
    """The target that they are for, or its name. Without it, every target's layers are tried."""

    @functools.cached_property
    def structure(self) -> Net:
        """The net without its weights."""
        return self.read(weights=False)

    def read(self, weights: bool = True) -> Net:
        try:
            if weights:
                return read_net(self.prototxt, self.caffemodel, self.schema)
            return Net(read_prototxt(self.prototxt, self.schema), {})
        except FormatError as error:
            raise VerificationError(str(error)) from None
        except OSError as error:
            raise VerificationError(f"Cannot read {error.filename}: {error.strerror}.") from None


class RunError(VerificationError):
    """A runtime refused the net, or crashed on it."""

    def __init__(self, runtime: str, reason: str, layer: str | None = None) -> None:
        where = f"the layer {layer!r}" if layer else "the net"
        super().__init__(f"{runtime} could not run {where}: {reason}")
        self.runtime = runtime
        self.reason = reason
        self.layer = layer
        """The name of the layer to blame, if one could be found."""


class Runtime(ABC):
    name: ClassVar[str]
    environment: ClassVar[Environment | None] = None
    """How its tool is installed, if that needs a Python of its own."""
    tolerance: ClassVar[float] = 1e-3
    """The relative error that its arithmetic may leave in a right net."""
    resizes: ClassVar[bool] = True
    """Whether a loaded net takes another batch size than its prototxt declares."""
    may_be_default: ClassVar[bool] = True
    """Whether its target is verified in it, where it is installed, when no runtime is named."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.notes: list[str] = []
        """What the user should know about the runs so far. Verification shows them as warnings."""

    @classmethod
    def is_available(cls) -> bool:
        return cls.environment is None or cls.environment.is_available

    @abstractmethod
    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """The wanted blobs after one pass. The input blobs take the shapes of what is fed."""

    def arranged(self, blob: Array, shape: tuple[int, ...]) -> Array:
        """A blob in the shape that Caffe gives it, if this runtime is known to give another."""
        return blob


def same_order(blob: Array, shape: tuple[int, ...]) -> bool:
    """Whether a blob has this shape, but for axes of size 1."""
    return blob.squeeze().shape == tuple(size for size in shape if size != 1)
