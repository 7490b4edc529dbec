"""Reads the snapshot that RKNN-Toolkit2's ``accuracy_analysis`` writes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from caffe_proto import Array

from ...diagnostics import VerificationError
from ...runtimes import Dumps, Files
from ...runtimes.dumps import read_numbers

_NAME_MAP = "map_name_to_file.txt"
_SOURCES = ("runtime", "simulator", "golden")  # the board, the simulator, and the float model


class SnapshotDumps(Dumps):
    """A snapshot, or one of its subfolders. The toolkit dumps the result of each layer."""

    def __init__(self, files: Files, folder: Path) -> None:
        source = _source(folder) or folder
        super().__init__(files, source)
        if source != folder:
            self.notes.append(f"Of this snapshot, only the folder {source.name} was compared.")

    @classmethod
    def files_in(cls, folder: Path) -> dict[str, Path]:
        if not (source := _source(folder)):
            return {}
        name_map = source.absolute().parent / _NAME_MAP
        try:
            rows = map(str.split, name_map.read_text("utf-8").splitlines())
        except (OSError, ValueError) as error:
            raise VerificationError(f"Cannot read {name_map}: {error}. Copy it again.") from None
        paths = {row[0]: source / row[1] for row in rows if len(row) == 2}
        return {name: path for name, path in paths.items() if path.is_file()}

    def present(self) -> Iterable[Path]:
        """The subfolder ``npy`` only repeats the text files."""
        return self.folder.glob("*.txt")

    def names_for(self, blob: str, layer: str) -> list[str]:
        """A blob's own name holds its values before the in-place layers, so it will not do."""
        return [layer if blob in self.in_place else blob]

    def read(self, blob: str, path: Path) -> Array:
        return read_numbers(path)


def _source(folder: Path) -> Path | None:
    """Find the subfolder to read: the one that was named, or else the one nearest to the board."""
    if folder.name in _SOURCES and (folder.absolute().parent / _NAME_MAP).is_file():
        return folder
    if not (folder / _NAME_MAP).is_file():
        return None
    return next((folder / name for name in _SOURCES if (folder / name).is_dir()), None)
