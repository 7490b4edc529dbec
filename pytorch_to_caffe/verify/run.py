"""Verifies one export: checks the arguments, and puts its files into a runtime."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .. import runtimes
from ..ambient import float32_defaults
from ..data.loading import Data
from ..diagnostics import Message, Setting, VerificationError
from ..runtimes import Dumps, Files, RunError, Runtime
from ..runtimes.builtin import BuiltIn
from .chain import MaxChange, check_max_change, with_defaults
from .outcome import Verification
from .samples import Trials
from .saved import SavedNet
from .session import Session
from .subject import Subject

StrPath = str | os.PathLike[str]


def verify(
    subject: Subject,
    runtime: str | None,
    *,
    samples: int | Data,
    tolerance: float | None,
    max_change: MaxChange,
    layers: bool,
    files: tuple[StrPath, StrPath] | None,
    dumps: StrPath | None,
) -> Verification:
    """The arguments are those of ``Export.verify``."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise VerificationError(f"The tolerance must be a number from 0 up, not {tolerance}.")
    check_max_change(max_change)
    if subject.changes and subject.emitted.has_custom_layers:
        warning = (
            "A graph with custom layers cannot be run, so the files are compared with the model."
        )
        subject = replace(subject, changes=(), warnings=[*subject.warnings, warning])
    max_change = with_defaults(max_change, (change.name for change in subject.changes))
    program = subject.program
    with float32_defaults(), _loaded(subject, runtime, files, dumps) as loaded:
        trials = Trials(program.run, program.example.tensors, samples, subject.preprocess)
        if isinstance(loaded, Dumps) and (trials.own is None or trials.count != 1):
            start = "Dumps need the one input that the device ran on, in "
            raise VerificationError(Message(start, Setting("samples", [...]), "."))
        saved = SavedNet(loaded, subject.graph, subject.preprocess, subject.target.is_chip)
        tolerance = loaded.tolerance if tolerance is None else tolerance
        return Session(subject, saved, trials, tolerance, max_change, layers).verification()


@contextmanager
def _loaded(
    subject: Subject, name: str | None, paths: tuple[StrPath, StrPath] | None, dumps: StrPath | None
) -> Iterator[Runtime]:
    """The files in their runtime. If it refuses a layer, the error names the call behind it."""
    name = runtimes.default_runtime(subject.target) if name is None else name
    with tempfile.TemporaryDirectory() as folder:
        prototxt, caffemodel = paths or (
            Path(folder, "net.prototxt"),
            Path(folder, "net.caffemodel"),
        )
        own = subject.emitted.has_custom_layers or not isinstance(subject.target.schema, str)
        schema = subject.emitted.schema if own else None
        files = Files(Path(prototxt), Path(caffemodel), schema, subject.target)
        if paths is None:
            subject.save(files.prototxt, files.caffemodel)
        elif name != BuiltIn.name or dumps is not None:
            files.read()  # real Caffe would run a file that lacks weights
        try:
            yield runtimes.load(name, files, dumps)
        except RunError as error:
            node = next((node for node in subject.graph.nodes if node.name == error.layer), None)
            if node is None:
                raise
            place = f" ({node.origin.location})" if node.origin.location else ""
            reason = f"{error.reason}\nThe layer comes from {node.origin}{place}."
            raise RunError(error.runtime, reason, error.layer) from None
