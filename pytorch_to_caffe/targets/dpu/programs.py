"""Finds and starts the programs of the user's own Vitis AI."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

# Both programs log through glog, or through a copy of it that has its own prefix.
_LOG_LINE = re.compile(
    r"^(?:([WEF])\d{4,8} [\d:.]+ +\d+ \S+\] |\[UNILOG\]\[([WEF])[A-Z]+\] ?)(.*)", re.MULTILINE
)


class ProgramFailed(Exception):
    """A program refused a net, or crashed on it. The message has its own last words."""


@dataclass(frozen=True)
class Program:
    name: str
    variable: str
    """The environment variable that gives its path, if it is not on PATH."""

    @property
    def path(self) -> Path | None:
        found = shutil.which(os.environ.get(self.variable) or self.name)
        return Path(found).absolute() if found else None

    @property
    def absence(self) -> str:
        """Why it cannot be found."""
        if given := os.environ.get(self.variable):
            return f"{self.variable} is {given!r}, which is no program"
        return f"{self.name} is not on PATH, and {self.variable} is not set"

    def run(self, arguments: list[str], folder: Path, result: Path, **variables: str) -> list[str]:
        """Run it in a folder, where it must write the file ``result``. Returns its warnings."""
        try:
            ended = subprocess.run(
                [self.path or self.name, *arguments],
                cwd=folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise ProgramFailed(f"{self.name} did not start: {error.strerror}") from None
        # A script in front of a program may lose its exit status.
        if ended.returncode or not result.exists():
            raise ProgramFailed(f"{self.name} {_last_words(ended.stdout, ended.returncode)}")
        return _logged(ended.stdout, "W")


QUANTIZER = Program("vai_q_caffe", "PYTORCH_TO_CAFFE_VAI_Q_CAFFE")
COMPILER = Program("vai_c_caffe", "PYTORCH_TO_CAFFE_VAI_C_CAFFE")


def _logged(log: str, levels: str) -> list[str]:
    lines = (text for glog, unilog, text in _LOG_LINE.findall(log) if (glog or unilog) in levels)
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))


def _last_words(log: str, status: int) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip(" ^~")]
    if said := _logged(log, "EF"):
        return f"stopped with: {' '.join(said)}"
    if thrown := re.findall(r"^ +what\(\): +(.*)", log, re.MULTILINE):  # by C++, and never caught
        return f"aborted with: {thrown[-1]}"
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    if len(lines) > 1 and lines[-1] == "AssertionError":  # only the line of source says why
        return f"stopped at: {lines[-2]}"
    return f"stopped with: {lines[-1]}" if lines else f"ended with status {status}, and no result"
