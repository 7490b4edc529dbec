"""The body of a C function, and the place in the arena of each buffer that it makes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..text import indented
from .syntax import comment
from .views import Buffer, View

_ALIGNMENT = 4  # floats
_LONGEST_PART = 100  # statements


class Statement(NamedTuple):
    lines: list[str]
    buffers: list[Buffer]
    is_comment: bool = False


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
        self.arena = Arena()
        self.homes: dict[Buffer, str] = {}
        """The buffers that lie outside the arena, each with its address."""

    @property
    def code(self) -> str:
        """The statements without the comments, which hold the user's text."""
        return "\n".join("\n".join(one.lines) for one in self._statements if not one.is_comment)

    def comment(self, lines: Sequence[str]) -> None:
        self._statements.append(Statement(["", *comment(lines)], [], is_comment=True))

    def add(self, lines: list[str], views: Sequence[View]) -> None:
        """Add a statement, with every view that it reads or writes."""
        self._statements.append(Statement(lines, list(dict.fromkeys(v.buffer for v in views))))

    def function(self, name: str, parameters: Mapping[str, str], before: str) -> str:
        """Write the whole function, and so fill the arena.

        ``parameters`` gives types by name. ``before`` is the text that leads up to its type.
        """
        addresses, parts = self._addresses(), list(self._parts())
        if len(parts) == 1:
            return _function(before + f"int {name}", parameters, parts[0], addresses)
        functions, calls = [], [Statement(["int status = HOST_OK;"], [])]
        for number, part in enumerate(parts, 1):
            own = f"part_{number}_of_{name}"
            functions.append(_function(f"static int {own}", parameters, part, addresses))
            call = f"if ((status = {own}({', '.join(parameters)}))) return status;"
            calls.append(Statement([call], []))
        return "\n\n".join([*functions, _function(before + f"int {name}", parameters, calls, {})])

    def _addresses(self) -> dict[Buffer, str]:
        last_use = {buffer: one for one in self._statements for buffer in one.buffers}
        addresses = dict(self.homes)
        for statement in self._statements:
            for buffer in statement.buffers:
                if buffer not in addresses and not buffer.is_given:
                    addresses[buffer] = f"arena + {self.arena.take(buffer)}"
            for buffer in statement.buffers:
                if last_use[buffer] is statement:
                    self.arena.free(buffer)
        return addresses

    def _parts(self) -> Iterator[list[Statement]]:
        """Cut a long body, because a compiler's time grows faster than a function's length."""
        part: list[Statement] = []
        length = 0
        for statement in self._statements:
            if length >= _LONGEST_PART:
                yield part
                part, length = [], 0
            part.append(statement)
            length += not statement.is_comment
        yield part


def _function(
    head: str,
    parameters: Mapping[str, str],
    statements: Sequence[Statement],
    addresses: Mapping[Buffer, str],
) -> str:
    lines, declared, used = [], set(), set()
    for statement in statements:
        new = [b for b in statement.buffers if b in addresses and b not in declared]
        declared.update(new)
        own = [f"{'const ' * b.is_given}float *{b.name} = {addresses[b]};" for b in new]
        own += statement.lines
        lines += own
        if not statement.is_comment:
            used.update(re.findall(r"\w+", " ".join(own)))
    unused = [f"(void){name};" for name in parameters if name not in used]
    declarations = ",\n    ".join(c_type + name for name, c_type in parameters.items())
    body = "\n".join(indented([*unused, *lines, "return HOST_OK;"])).strip("\n")
    return f"{head}(\n    {declarations})\n{{\n{body}\n}}"
