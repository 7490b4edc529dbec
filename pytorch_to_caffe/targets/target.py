"""What describes a target."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from caffe_proto import Schema

from ..backend.emit import NameRules, usual_in_place
from ..diagnostics import Blocker
from ..ir import Graph, Node, Pass
from ..passes.legalize import Arithmetic, Lowering, Rule
from ..passes.legalize.stock import stock_rules

if TYPE_CHECKING:
    from ..quantize.scheme import Scheme, Simulator
    from ..runtimes.tooling import Tooling
    from .bundle import Bundler


class Target:
    """A reader of Caffe files. A subclass says where it differs from Caffe 1.0."""

    name: str
    layer_types: frozenset[str]
    arithmetic: Arithmetic
    schema: str | Schema = "caffe"
    """The stem of the ``.proto`` in its folder, if it has fields of its own."""
    naming: NameRules = NameRules()
    input_ranks: Sequence[int] = range(33)
    max_inputs: int | None = None
    max_outputs: int | None = None
    always_copies_batch: bool = False
    """A Reshape's first size must be written as 0."""
    shares_weights: bool = False
    takes_input_dim: bool = False
    """It reads the ``input_dim`` lines that the classic calls write."""
    substitutions: Sequence[Rule] = ()
    """The rules that change values for its sake. The user allows each by name."""

    @property
    def is_chip(self) -> bool:
        return self.arithmetic is not Arithmetic.FLOAT32

    def tooling(self) -> Tooling:
        """Give what runs its nets. Import it here, because an export alone does not need it."""
        from ..runtimes.tooling import Tooling

        return Tooling()

    def int8(self) -> Scheme | Simulator | None:
        """Give its INT8 arithmetic, or the vendor's simulator of it. Import it here too."""
        return None

    def bundler(self) -> Bundler:
        """Give what adds the vendor's files to a deployment's folder. Import it here too."""
        from .bundle import Bundler

        return Bundler()

    @property
    def title(self) -> str:
        """What a sentence calls it."""
        return self.name

    def prepare(self, graph: Graph, optimize: bool) -> list[Blocker]:
        """Rewrite a graph before its rules apply. Its ends may gain or lose axes of size 1."""
        return []

    def rules(self, optimize: bool) -> Sequence[Rule]:
        """Give its own lowering rules, which are tried before the stock ones."""
        return ()

    def passes(self, optimize: bool) -> Sequence[Pass]:
        """Give its own passes, which run after the usual ones."""
        return ()

    def problems(self, node: Node) -> Iterable[str]:
        """Say why it would refuse or miscompute a node whose layer type it has."""
        return ()

    def graph_problems(self, graph: Graph) -> Iterable[tuple[Node, str]]:
        """Give the problems that depend on a node's neighbours."""
        return ()

    def cpu_nodes(self, graph: Graph) -> dict[Node, str] | None:
        """Find the nodes that fall to the CPU, with the reasons. None without an accelerator."""
        return None

    def runs_in_place(self, node: Node, writer: Node) -> bool:
        """Tell whether a node overwrites its first input, which ``writer`` made for it alone."""
        return usual_in_place(node, writer)

    def lowering(self, optimize: bool = False, substitutions: Sequence[Rule] = ()) -> Lowering:
        """Gather all the rules for this target, in the order that they are tried."""
        rules = [*substitutions, *self.rules(optimize), *stock_rules(self.layer_types)]
        return Lowering(self.layer_types, self.arithmetic, rules)
