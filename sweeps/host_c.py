"""Compiles a saved deployment's C, and runs it with a Python ``forward``.

    outputs = CompiledHost(folder).run(forward, *inputs)  # as host.run

Warnings are errors, and the sanitizers are on. A missing compiler is an error too.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

Blobs = Mapping[str, Any]

WARNINGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, and host.c never allocates


def compile_c(sources: Sequence[Path], program: Path, flags: Sequence[str]) -> None:
    command = [os.environ.get("CC", "cc"), *WARNINGS, *flags, *sources, "-lm", "-o", program]
    compiled = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if compiled.returncode:
        raise RuntimeError(f"The C does not compile:\n{compiled.stderr[:4000]}")


class HostError(RuntimeError):
    """``host_run`` did not return HOST_OK."""

    def __init__(self, status: int) -> None:
        super().__init__(f"host_run returned {status}.")
        self.status = status


class CompiledHost:
    """``host.c`` with ``host_driver.c``, which talks to this class through pipes."""

    def __init__(self, folder: Path | str, flags: Sequence[str] = SANITIZERS) -> None:
        self._folder, self._build = Path(folder), tempfile.TemporaryDirectory()
        self._program = Path(self._build.name) / "host"
        sources = [self._folder / "host.c", Path(__file__).with_name("host_driver.c")]
        compile_c(sources, self._program, [*flags, f"-I{self._folder}"])
        self.seconds = 0.0
        """The CPU time that ``host_run`` took in the last run."""

    def run(
        self, forward: Callable[[str, Blobs], Blobs], *inputs: Any, repeats: int = 1
    ) -> list[Any]:
        command = [self._program, self._folder / "host.bin", str(repeats)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=NO_LEAK_CHECK, **pipes) as process:
            for (_, shape), x in zip(_message(process.stdout)["inputs"], inputs, strict=True):
                _send(process.stdin, x, shape)
            while "stem" in (message := _message(process.stdout)):
                fed = {_name(n): _receive(process.stdout, shape) for n, shape in message["inputs"]}
                got = forward(message["stem"], fed)
                for name, shape in message["outputs"]:
                    _send(process.stdin, got[_name(name)], shape)
            outputs = [_receive(process.stdout, shape) for _, shape in message["outputs"]]
        if process.returncode:
            raise RuntimeError(f"The C ended with status {process.returncode}.")
        if message["status"]:
            raise HostError(message["status"])
        self.seconds = message["seconds"]
        return outputs


def _name(digits: str) -> str:
    return bytes.fromhex(digits).decode()


def _message(pipe: IO[bytes]) -> dict[str, Any]:
    if not (line := pipe.readline()):
        raise RuntimeError("The C crashed. Its own message is on stderr.")
    return json.loads(line)


def _send(pipe: IO[bytes], x: Any, shape: list[int]) -> None:
    pipe.write(np.asarray(x, np.float32).reshape(shape).tobytes())
    pipe.flush()


def _receive(pipe: IO[bytes], shape: list[int]) -> Any:
    return np.frombuffer(pipe.read(4 * int(np.prod(shape))), np.float32).reshape(shape).copy()
