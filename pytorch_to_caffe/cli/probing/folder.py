"""Writes the probes, and judges a tool's results."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caffe_proto import Array, files_in, transaction

from ...api.compile.emitting import emitted
from ...api.options import Options
from ...backend.files import net_files, save_net
from ...backend.folders import replace_recorded
from ...diagnostics import ExportError, SaveError
from ...ir import NetStep
from ...targets import declare
from ...targets.fork_layers import FORK_LAYERS
from .nets import PROBES, Probe

logger = logging.getLogger(__name__)

TOLERANCES = {"float32": 1e-3, "float16": 1e-2, "int8": 0.1}
"""The largest error of a right result, relative to the answer's largest value."""

_README = """\
# Probes

Each net here tries one layer type, or one form or mode of it.

1. Give each `STEM.prototxt` and `STEM.caffemodel` to your tool. Use float if it can.
2. Feed the blob `data` with `input.npy`. `input.bin` holds the same 1x4x6x10 values as raw float32.
3. Save the blob `out`, in the order NCHW, as `results/STEM.npy`. Raw float32 in `STEM.bin`, or
   numbers in `STEM.txt`, will also do. If the tool refuses a net or crashes, save nothing.
4. Run `pytorch-to-caffe probe THIS_FOLDER -o my_chip.toml`. For a tool that cannot compute in
   float32, add `--arithmetic float16` or `--arithmetic int8`.
"""
_MARK = "answers/Convolution.npy"  # tells our folder from any other


class Finding(NamedTuple):
    """What became of one probe."""

    probe: str
    fault: str
    """Empty if the result is right."""


def stem_of(probe: str) -> str:
    return re.sub("[./]", "-", probe)  # some tools cut a file's name at its first dot


def write_probes(folder: Path) -> list[str]:
    """Write each probe's two files and its answer, and the one input. Returns the stems."""
    try:
        with transaction() as saving:
            draft = saving.draft_folder(folder)
            _write(draft)
            unrecorded = files_in(draft) if (folder / _MARK).exists() else []
            warnings = replace_recorded(saving, folder, draft, unrecorded)
        (folder / "results").mkdir(exist_ok=True)
    except OSError as error:
        raise SaveError.of([folder], error) from None
    for warning in warnings:
        logger.warning(warning)
    return list(map(stem_of, PROBES))


def _write(folder: Path) -> None:
    target = declare("probe", extra_layers=FORK_LAYERS)
    options = Options(input_names=["data"], output_names=["out"])
    (folder / "README.md").write_text(_README, "utf-8")
    (folder / "answers").mkdir()
    for name, build in PROBES.items():
        probe, stem = Probe(build), stem_of(name)
        (answer,) = probe.graph.run(probe.input)
        net = emitted(NetStep(stem, probe.graph, (), ()), target, options)
        save_net(net, *net_files(net, folder))
        np.save(folder / "answers" / f"{stem}.npy", answer.numpy())
    np.save(folder / "input.npy", probe.input.numpy())
    probe.input.numpy().tofile(folder / "input.bin")


def judge(folder: Path, results: Path, arithmetic: str) -> list[Finding]:
    """Compare the tool's results with the answers. A missing result counts as a refusal."""
    if not all((folder / "answers" / f"{stem_of(name)}.npy").exists() for name in PROBES):
        raise ExportError(
            f"{folder} holds no probes, or older ones. Write them with `probe {folder}` first, and "
            "run them in your tool."
        )
    findings = [Finding(name, _fault(folder, results, name, arithmetic)) for name in PROBES]
    if fault := findings[0].fault:
        raise ExportError(
            f"Every probe starts with a Convolution, and the probe for that fails: {fault}. Save "
            f"the blob 'out' of each net as {results / 'STEM.npy'}, in float and in the order NCHW."
        )
    return findings


def _fault(folder: Path, results: Path, probe: str, arithmetic: str) -> str:
    answer = _numbers(folder / "answers" / f"{stem_of(probe)}.npy")
    if (path := next(_result_files(results, probe), None)) is None:
        return "no result"
    result = _numbers(path)
    if result.size != answer.size:
        return f"{result.size} values in place of {answer.size}"
    error = np.abs(result - answer).max() / np.abs(answer).max()
    return "" if error <= TOLERANCES[arithmetic] else f"wrong values, error {error:.2g}"


def _result_files(results: Path, probe: str) -> Iterator[Path]:
    paths = (results / f"{stem_of(probe)}{ending}" for ending in (".npy", ".bin", ".txt"))
    return filter(Path.is_file, paths)


def _numbers(path: Path) -> Array:
    try:
        if path.suffix == ".npy":
            return np.load(path).astype(np.float64).reshape(-1)
        if path.suffix == ".bin":
            return np.fromfile(path, "<f4")
        return np.array(path.read_text(encoding="utf-8-sig").split(), np.float64)
    except (OSError, ValueError, EOFError, AttributeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ExportError(f"Cannot read numbers from {path}: {reason}.") from None
