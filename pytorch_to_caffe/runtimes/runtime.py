"""What all runtimes have in common."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from caffe_proto import Array, FormatError, Net, Schema, read_net, read_prototxt

from ..diagnostics.errors import VerificationError

Blobs = dict[str, Array]


@dataclass(frozen=True)
class Files:
    prototxt: Path
    caffemodel: Path
    schema: Schema | None = None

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


class Runtime(ABC):
    name: str

    def __init__(self, files: Files) -> None:
        self.files = files

    @abstractmethod
    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """The wanted blobs after one pass. The input blobs take the shapes of what is fed."""
