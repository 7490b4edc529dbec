"""Where in the user's model something happened."""

from __future__ import annotations

import linecache
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Origin:
    """One call that the model made. Every layer and every refusal points to one."""

    operator: str
    """PyTorch's name for it, such as ``conv2d`` or ``add_``."""
    call: str
    """The same in the user's words, such as ``F.conv2d`` or ``Tensor.__iadd__``."""
    module: str = ""
    """The path of the innermost running module. The model itself is ``""``."""
    in_leaf: bool = False
    """Whether that module has no children, so that its path alone describes the call."""
    file: str = ""
    line: int = 0

    @property
    def is_call(self) -> bool:
        """False for the layers that only serve the net's inputs and outputs."""
        return self not in (THE_INPUT, THE_OUTPUT)

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        if not self.is_call or self is THE_MODEL:
            return self.call
        return f"{self.call} in {repr(self.module) if self.module else 'the model itself'}"


THE_MODEL = Origin("forward", "the model")
THE_INPUT = Origin("input", "the input")
THE_OUTPUT = Origin("output", "the output")
