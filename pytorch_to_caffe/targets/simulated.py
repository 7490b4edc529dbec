"""A vendor's INT8 simulator, reached through the runtime that drives its toolchain."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from caffe_proto import Net, write_net

from ..quantize.scheme import Simulator
from ..runtimes.external import External
from ..runtimes.runtime import Blobs, Files
from .scripted import write_samples


@dataclass(frozen=True)
class ToolchainSimulator(Simulator):
    runtime: type[External]
    """Its worker script takes the settings ``chip`` and ``calibration``, a folder of samples."""
    chip: str

    def missing_tool(self) -> str | None:
        return None if self.runtime.is_available() else self.runtime.name

    @contextmanager
    def calibrated(self, net: Net, batches: Iterable[Blobs]) -> Iterator[Callable[[Blobs], Blobs]]:
        with tempfile.TemporaryDirectory() as folder:
            files = Files(Path(folder, "net.prototxt"), Path(folder, "net.caffemodel"))
            samples = Path(folder, "samples")
            runtime = self.runtime(files, chip=self.chip, calibration=str(samples))
            write_net(net, files.prototxt, files.caffemodel)
            write_samples((runtime.fed(net, batch) for batch in batches), samples)
            yield lambda inputs: runtime.run(inputs, net.outputs)
