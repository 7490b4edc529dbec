"""What describes a target."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from caffe_proto import Schema

from ..backend.emit import NameRules, usual_in_place
from ..estimate import Speed
from ..ir import Graph, Node, Pass
from ..passes.legalize import Arithmetic, Rule
from . import fork_layers
from .forms import FORMS, Form, rules_around

if TYPE_CHECKING:
    from ..quantize.scheme import Scheme, Simulator
    from ..runtimes.tooling import Tooling
    from .bundle import Bundler


class Target:
    """A reader of Caffe files. A subclass says where it differs from Caffe 1.0."""

    name: str
    layer_types: frozenset[str]
    without: Sequence[str] = ()
    """The forms of those layers that it refuses or gets wrong, by their names in ``FORMS``."""
    arithmetic: Arithmetic
    needs_feature_maps: bool = False
    """Every blob must have four axes, whatever its rank in the model."""
    vendor: str | None = None
    """The folder whose ``tooling.py`` runs its nets."""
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
        from ..runtimes.tooling import tooling_of

        return tooling_of(self.vendor)

    def int8(self) -> Scheme | Simulator | None:
        """Give its INT8 arithmetic, or the vendor's simulator of it. Import it here too."""
        return None

    def bundler(self) -> Bundler:
        """Give what adds the vendor's files to a deployment's folder. Import it here too."""
        from .bundle import Bundler

        return Bundler()

    def why_not_caffe(self) -> str | None:
        """Tell why its tools take only a deployment's own files. None if they read an export."""
        return None

    def speed(self) -> Speed:
        """Give the time that its layers take."""
        return Speed()

    @property
    def title(self) -> str:
        """What a sentence calls it."""
        return self.name

    def rules(self, optimize: bool) -> Sequence[Rule]:
        """Give its own lowering rules, which are tried before the stock ones."""
        return ()

    def passes(self, optimize: bool) -> Sequence[Pass]:
        """Give its own passes for a legal graph. ``fitting.passes_for`` says when they run."""
        return ()

    def early_passes(self) -> Sequence[Pass]:
        """Give its own optimizations for a graph of feature maps that is not yet legal."""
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

    def all_rules(self, optimize: bool) -> list[Rule]:
        """Gather the rules for its forms, for its forks' layers, and its own, in that order."""
        forms = [name for name in self.without if name.partition(".")[0] in self.layer_types]
        return [
            *rules_around(forms),
            *fork_layers.rules_for(self.layer_types),
            *self.rules(optimize),
        ]

    def lacking_forms(self, node: Node) -> list[Form]:
        """Find the forms of a node that it lacks."""
        return [FORMS[name] for name in self.without if FORMS[name].is_in(node)]
