"""What the chips' passes are made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...diagnostics import ExportError
from ...ir import Graph, Node
from ...passes.legalize import Arithmetic, Legalizer, Lowering, Rule
from ...passes.legalize.legalizer import Replacement


def rewrite(
    graph: Graph, replacements: Mapping[Node, Replacement], rules: Sequence[Rule] = ()
) -> None:
    """Put what each function builds in place of its node. None of them may refuse."""
    if replacements:
        legalizer = Legalizer(graph, Lowering((), Arithmetic.INT8, rules))
        legalizer.replace(replacements)
        if legalizer.blockers:
            raise ExportError.listing(legalizer.blockers)
