"""Runs the saved files of a deployment: ``host.py``, and each net in a runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from caffe_proto import Array, Schema

from ... import runtimes
from ...diagnostics import ExportError, VerificationError
from ...ir import Shape
from ...runtimes import Blobs, Files
from ...targets import Target

ArrayForward = Callable[[str, Blobs], Blobs]
"""What ``host.run`` takes: it runs the net of this stem on these blobs."""


class SavedNets:
    """An ``ArrayForward`` that runs each net from its two files."""

    def __init__(
        self,
        folder: Path,
        outputs: Mapping[str, Mapping[str, Shape]],
        runtime: str,
        target: Target | None,
        schemas: Mapping[str, Schema] | None = None,
    ) -> None:
        """``outputs`` gives each net's output blobs, by its stem."""
        self._outputs = outputs
        self.runtimes = {}
        for stem in outputs:
            paths = folder / f"{stem}.prototxt", folder / f"{stem}.caffemodel"
            files = Files(*paths, (schemas or {}).get(stem), target)
            if runtime != "builtin":
                files.read()  # real Caffe would run a file that lacks weights
            self.runtimes[stem] = runtimes.load(runtime, files)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(n for runtime in self.runtimes.values() for n in runtime.notes))

    def __call__(self, stem: str, blobs: Blobs) -> Blobs:
        runtime, shapes = self.runtimes[stem], self._outputs[stem]
        got = runtime.run(blobs, list(shapes))
        if missing := [name for name in shapes if name not in got]:
            raise VerificationError(f"{runtime.files.prototxt} gives no blob {missing[0]!r}.")
        return {name: runtime.arranged(got[name], shape) for name, shape in shapes.items()}


def tolerance_of(runtime: str, given: float | None) -> float:
    if runtime not in runtimes.RUNTIMES and given is None:
        return runtimes.Runtime.tolerance
    if given is not None and not 0 <= given < float("inf"):
        raise VerificationError(f"The tolerance must be a number from 0 up, not {given}.")
    return runtimes.RUNTIMES[runtime].tolerance if given is None else given


def run_host(path: Path, forward: ArrayForward, inputs: Sequence[Array]) -> list[Array]:
    """Call ``run`` of a saved ``host.py``. Nothing is left behind in its folder."""
    try:
        names = {"__name__": "host", "__file__": str(path)}
        exec(compile(path.read_bytes(), path, "exec"), names)
        return list(names["run"](forward, *inputs))  # type: ignore[operator]
    except ExportError:
        raise
    except Exception as error:  # the file may have been edited in any way
        raise VerificationError(f"{path} failed: {type(error).__name__}: {error}") from error
