"""Our end of a worker process, which restarts when it dies."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from ..diagnostics import VerificationError
from . import worker
from .runtime import Blobs

# Run by -c, so that this folder's modules do not shadow the worker's imports.
_RUN_WORKER = f"import runpy; runpy.run_path({worker.__file__!a}, run_name='__main__')"
# The last line of a C++ tool that gave up, without the time and the process that glog puts first.
_FATAL_LINE = re.compile(r"^(?:F\d{4} \S+ +\d+ |(?=\[libprotobuf ERROR))(.*)", re.MULTILINE)


class WorkerProcess:
    def __init__(self, python: str, script: Path) -> None:
        self._python, self._script = python, script
        self._lock = threading.Lock()
        self._process: Any = None
        self._leftovers = contextlib.ExitStack()
        atexit.register(self._stop)

    def ask(self, request: dict[str, Any], inputs: Blobs) -> tuple[dict[str, Any], Blobs]:
        """The worker's reply. It has the key ``error`` if the tool refused the net or crashed."""
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                worker.send(self._process.stdin, request, inputs)
                return worker.receive(self._process.stdout)
            except (EOFError, BrokenPipeError):
                reply = {"error": self._last_words()}
                self._stop()
                return reply, {}
            except BaseException:  # such as Ctrl-C: half a message may be left in the pipe
                self._stop()
                raise

    def _start(self) -> None:
        self._stop()
        self._log = self._leftovers.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        folder = self._leftovers.enter_context(tempfile.TemporaryDirectory())  # tools leave files
        python = os.path.abspath(self._python) if os.sep in self._python else self._python  # noqa: PTH100
        command, pipe = [python, "-c", _RUN_WORKER, str(self._script)], subprocess.PIPE
        environment = {**os.environ, "GLOG_minloglevel": "2", "TMPDIR": folder}
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment, cwd=folder
            )
            worker.receive(self._process.stdout)
        except OSError as error:
            raise VerificationError(f"Cannot start {self._python}: {error.strerror}.") from None
        except EOFError:
            raise VerificationError(f"Cannot start {self._python}: {self._last_words()}") from None

    def _stop(self) -> None:
        with self._leftovers:
            if self._process is not None:
                self._process.kill()
                with contextlib.suppress(BrokenPipeError), self._process:
                    self._process = None

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        if fatal := _FATAL_LINE.findall(log):
            return " ".join(fatal)
        if status < 0:
            if status == -signal.SIGPROF:
                return "it did not finish in the time allowed"
            return f"it crashed ({signal.strsignal(-status)})"
        return log.rpartition("\n")[2] or f"it ended with status {status}"
