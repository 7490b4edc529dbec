"""Real Caffe and OpenCV, each in one worker process that restarts when it dies."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..diagnostics.errors import VerificationError
from . import worker
from .install import caffe_python
from .runtime import Blobs, Files, Runtime

# Run by -c, so that this folder's modules do not shadow the worker's imports.
_RUN_SCRIPT = f"import runpy; runpy.run_path({worker.__file__!a}, run_name='__main__')"


class _Worker:
    def __init__(self, python: str, kind: str) -> None:
        self._command = [python, "-c", _RUN_SCRIPT, kind]
        self._kind = kind
        self._lock = threading.Lock()
        self._process: Any = None
        atexit.register(self._stop)

    def ask(self, request: dict[str, Any], inputs: Blobs) -> tuple[dict[str, Any], Blobs]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            try:
                worker.send(self._process.stdin, request, inputs)
                reply, blobs = worker.receive(self._process.stdout)
            except (EOFError, BrokenPipeError):
                reply, blobs = {"error": self._last_words()}, {}
                self._stop()
            except BaseException:  # such as Ctrl-C: half a message may be left in the pipe
                self._stop()
                raise
        if "error" in reply:
            raise VerificationError(f"{self._kind} could not run the net: {reply['error'].strip()}")
        return reply, blobs

    def _start(self) -> None:
        self._stop()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        pipe, environment = subprocess.PIPE, {**os.environ, "GLOG_minloglevel": "2"}
        try:
            self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment
            )
        except OSError as error:
            raise VerificationError(f"Cannot start {self._command[0]}: {error.strerror}.") from None

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            with contextlib.suppress(BrokenPipeError), self._log, self._process:
                self._process = None

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        fatal = [line for line in lines if re.match(r"F\d{4}|\[libprotobuf ERROR", line)]
        return " ".join(fatal or lines[-1:]) or f"it ended with status {status}"


@functools.cache
def _worker(python: str, kind: str, process: int) -> _Worker:
    return _Worker(python, kind)


class External(Runtime):
    def __init__(self, files: Files, python: str) -> None:
        super().__init__(files)
        self.seconds = 0.0
        """How long the last pass took in the worker."""
        self._python, self._key = python, uuid.uuid4().hex
        layers = files.structure.message.layer
        self._writers = {
            top: (layer.name, n) for layer in layers for n, top in enumerate(layer.top)
        }

    def _ask(self, inputs: Blobs, wanted: Sequence[str], variant: Any = None) -> Blobs:
        request = {
            "key": [self._key, variant],
            "files": [
                str(Path(path).resolve()) for path in (self.files.prototxt, self.files.caffemodel)
            ],
            "wanted": [(name, *self._writers.get(name, ("", 0))) for name in wanted],
        }
        reply, blobs = _worker(self._python, self.name, os.getpid()).ask(request, inputs)
        self.seconds = reply["seconds"]
        return blobs


class Caffe(External):
    name = "caffe"

    def __init__(self, files: Files) -> None:
        super().__init__(files, str(caffe_python()))

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        return self._ask(inputs, wanted)


class OpenCV(External):
    name = "opencv"

    def __init__(self, files: Files) -> None:
        if importlib.util.find_spec("cv2") is None:
            raise VerificationError(
                "OpenCV is not installed. Run: pip install 'pytorch_to_caffe[opencv]'"
            )
        super().__init__(files, sys.executable)

    def run(self, inputs: Blobs, wanted: Sequence[str]) -> Blobs:
        """Asking for inner blobs stops it from fusing layers, so the outputs get their own pass.

        Of an inner layer it keeps only the first top, so the others are left out.
        """
        outputs = self.files.structure.outputs
        inner = [name for name in wanted if name not in outputs and not self._writers[name][1]]
        blobs = self._ask(inputs, inner, variant=inner) if inner else {}
        return {**blobs, **self._ask(inputs, outputs)}
