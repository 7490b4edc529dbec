"""The body of a C function, and the place in the arena of each buffer that it makes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..text import indented
from .syntax import comment
from .views import Buffer, View

_ALIGNMENT = 4  # floats


class Statement(NamedTuple):
    lines: list[str]
    buffers: list[Buffer]


class Arena:
    """Gives each buffer the lowest free place."""

    def __init__(self) -> None:
        self.size = 0
        self._places: dict[Buffer, range] = {}

    def take(self, buffer: Buffer) -> int:
        start, size = 0, -(-buffer.size // _ALIGNMENT) * _ALIGNMENT
        for taken in sorted(self._places.values(), key=lambda place: place.start):
            if start + size <= taken.start:
                break
            start = max(start, taken.stop)
        self._places[buffer] = range(start, start + size)
        self.size = max(self.size, start + size)
        return start

    def free(self, buffer: Buffer) -> None:
        self._places.pop(buffer, None)


class Body:
    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._code: list[str] = []
        self.arena = Arena()
        self.homes: dict[Buffer, str] = {}
        """The buffers that lie outside the arena, each with its address."""

    @property
    def code(self) -> str:
        """The statements without the comments, which hold the user's text."""
        return "\n".join(self._code)

    def comment(self, lines: Sequence[str]) -> None:
        self._statements.append(Statement(["", *comment(lines)], []))

    def add(self, lines: list[str], views: Sequence[View]) -> None:
        """Add a statement, with every view that it reads or writes."""
        self._statements.append(Statement(lines, list(dict.fromkeys(v.buffer for v in views))))
        self._code += lines

    def function(self, head: str, parameters: Mapping[str, str], ending: Sequence[str]) -> str:
        """Write the whole function, and so fill the arena. ``parameters`` gives types by name."""
        lines = list(self._lines())
        used = set(re.findall(r"\w+", self.code))
        unused = [f"(void){name};" for name in parameters if name not in used]
        declared = ",\n    ".join(kind + name for name, kind in parameters.items())
        body = "\n".join(indented([*unused, *lines, *ending])).strip("\n")
        return f"{head}(\n    {declared})\n{{\n{body}\n}}"

    def _lines(self) -> Iterator[str]:
        last_use = {buffer: one for one in self._statements for buffer in one.buffers}
        declared = set()
        for statement in self._statements:
            for buffer in statement.buffers:
                if buffer not in declared and (buffer in self.homes or not buffer.is_given):
                    declared.add(buffer)
                    home = self.homes.get(buffer) or f"arena + {self.arena.take(buffer)}"
                    self._code.append(home)
                    yield f"{'const ' * buffer.is_given}float *{buffer.name} = {home};"
            yield from statement.lines
            for buffer in statement.buffers:
                if last_use[buffer] is statement:
                    self.arena.free(buffer)
