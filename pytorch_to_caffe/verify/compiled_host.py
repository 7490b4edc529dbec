"""Compiles a saved deployment's C, and runs it with a Python ``forward``."""

from __future__ import annotations

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from caffe_proto import Array

from ..diagnostics import VerificationError
from ..runtimes import Blobs

# Under a sanitizer, the leak check needs ptrace, and host.c never allocates.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def compiler() -> str:
    return os.environ.get("CC", "cc")


def compile_c(sources: Sequence[Path], program: Path, flags: Sequence[str]) -> None:
    command: list[Any] = [compiler(), "-std=c99", *flags, *sources, "-lm", "-o", program]
    compiled = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if compiled.returncode:
        raise VerificationError(f"{sources[0]} does not compile:\n{compiled.stderr[:2000]}")


class HostError(VerificationError):
    """``host_run`` did not return HOST_OK."""


class CompiledHost:
    """``host.c`` with ``host_driver.c``, which talks to this class through pipes."""

    def __init__(self, folder: Path | str, flags: Sequence[str] = ("-O1",)) -> None:
        self._folder, self._build = Path(folder).absolute(), tempfile.TemporaryDirectory()
        self._program = Path(self._build.name) / "host"
        sources = [self._folder / "host.c", Path(__file__).with_name("host_driver.c")]
        compile_c(sources, self._program, [*flags, f"-I{self._folder}"])
        self.seconds = 0.0
        """The CPU time that ``host_run`` took in the last run."""

    def run(
        self, forward: Callable[[str, Blobs], Blobs], *inputs: Array, repeats: int = 1
    ) -> list[Array]:
        """Do what ``host.run`` does."""
        command: list[Any] = [self._program, self._folder / "host.bin", str(repeats)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=NO_LEAK_CHECK) as process:
            assert process.stdin and process.stdout
            try:
                message, outputs = _talk(process.stdin, process.stdout, forward, inputs)
            except (ValueError, OSError):  # it has died, or it describes other blobs
                message = None
        if message is None or process.returncode:
            raise VerificationError(
                f"The C in {self._folder} does not run as a deployment's does. It ended with "
                f"status {process.returncode}. Restore host.c, host.h and host.bin."
            )
        if message["status"]:
            raise HostError(f"host_run returned {message['status']}.")
        self.seconds = message["seconds"]
        return outputs


def _talk(
    to_c: IO[bytes],
    from_c: IO[bytes],
    forward: Callable[[str, Blobs], Blobs],
    inputs: Sequence[Array],
) -> tuple[Any, list[Array]]:
    """Feed the inputs, and run each net that the C asks for. Give its last message and outputs."""

    def send(x: Array, shape: list[int]) -> None:
        to_c.write(np.asarray(x, np.float32).reshape(shape).tobytes())
        to_c.flush()

    def receive(shape: list[int]) -> Array:
        return np.frombuffer(from_c.read(4 * math.prod(shape)), np.float32).reshape(shape).copy()

    for (_, shape), x in zip(json.loads(from_c.readline())["inputs"], inputs, strict=True):
        send(x, shape)
    while "stem" in (message := json.loads(from_c.readline())):
        fed = {_name(digits): receive(shape) for digits, shape in message["inputs"]}
        got = forward(message["stem"], fed)
        for digits, shape in message["outputs"]:
            send(got[_name(digits)], shape)
    return message, [receive(shape) for _, shape in message["outputs"]]


def _name(digits: str) -> str:
    return bytes.fromhex(digits).decode()
