"""The few operations that every op type is written in. Each language implements them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

from ...diagnostics import Origin
from ...ir import Node, Shape
from ...ir.ops import Margins
from ...ir.plan import Transfer
from ...ir.weight import as_array, without_repeats
from .constants import Constant, Constants
from .text import described


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...


T = TypeVar("T", bound=Shaped)


class Axes(NamedTuple):
    """A run of axes. NumPy is told which; C gets the sizes before, in and after the run."""

    shape: Shape
    first: int
    last: int | None = None


class Sizes(NamedTuple):
    """Arguments that only C needs, because a NumPy array knows its shape."""

    sizes: Sequence[int | Shape]


Setting = int | Shape | Axes | Sizes | None


class Writer(ABC, Generic[T]):
    """Writes the statements of one step. ``T`` stands for an array in that language."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._stem = ""
        self._named: Counter[str] = Counter()
        self._origin: Origin | None = None

    def begin(self, identifier: str) -> None:
        """Name the arrays from here on after this identifier."""
        self._stem = identifier

    def start(self, node: Node, identifier: str) -> None:
        """Give the statements from here on to this node."""
        self.begin(identifier)
        for origin in () if isinstance(node.op, Transfer) else node.origins:
            if origin is not self._origin:
                self.comment(described(origin, self._origin))
            self._origin = origin

    def name(self, role: str = "") -> str:
        """Make an identifier for one more array of the current node."""
        stem = f"{self._stem}_{role}" if role else self._stem
        self._named[stem] += 1
        return stem if self._named[stem] == 1 else f"{stem}_v{self._named[stem]}"

    def constant(self, role: str, values: Tensor) -> T:
        """Give a constant. An axis that only repeats the same memory is stored once."""
        stored = self._constants.add(self.name(role), as_array(without_repeats(values)))
        return self.expand(self.load(stored), tuple(values.shape))

    @abstractmethod
    def finish(self, x: T, is_shared: bool) -> T:
        """Make an array ready to be read by later nodes. ``is_shared``: by more than one."""

    @abstractmethod
    def comment(self, lines: Sequence[str]) -> None:
        """Say where the next statements come from. The lines may hold any text."""

    @abstractmethod
    def load(self, constant: Constant) -> T: ...

    @abstractmethod
    def reshape(self, x: T, shape: Shape) -> T: ...

    @abstractmethod
    def transpose(self, x: T, order: Shape) -> T: ...

    @abstractmethod
    def narrow(self, x: T, axis: int, start: int, length: int) -> T: ...

    @abstractmethod
    def expand(self, x: T, shape: Shape) -> T:
        """Broadcast to this shape."""

    @abstractmethod
    def concat(self, parts: Sequence[T], axis: int) -> T: ...

    @abstractmethod
    def pad(self, x: T, margins: Margins, value: float) -> T:
        """Widen each axis. No margin is negative."""

    @abstractmethod
    def formula(self, template: str, *operands: T | float) -> T:
        """Compute an expression such as ``"exp({}) * {}"`` for each element, with broadcasting.

        It may use what both languages have: arithmetic, comparisons, and ``formulas.FUNCTIONS``.
        """

    @abstractmethod
    def matmul(self, a: T, b: T) -> T:
        """Multiply matrices. The axes before the last two broadcast."""

    @abstractmethod
    def calls(self, kernel: str, results: Sequence[Shape], *arguments: T | Setting) -> list[T]:
        """Call a function that the kernels of both languages have under this name."""

    def call(self, kernel: str, result: Shape, *arguments: T | Setting) -> T:
        return self.calls(kernel, [result], *arguments)[0]

    @abstractmethod
    def lookup(self, table: T, ids: T) -> T:
        """Compute ``table[ids]``. An id outside the table ends the run with an error."""
